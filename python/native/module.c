/* isodrop._native: turns DLPack arrays and tuples into one call of the C library.
 * Capsules are borrowed, never consumed, so each frees its array as usual. */
#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include "dlpack_abi.h"

#include <isodrop/dlpack.h>
#include <stdbool.h>
#include <string.h>

enum { MAX_OPERANDS = 5 };
#define UNKNOWN_OPERATION ((isodrop_status)(-1))

typedef struct {
    const char *name;
    isodrop_backend backend; /* ISODROP_AUTO until the first array is read */
    int device;
    isodrop_draw draw;
    double real[4];
    long long integer[2];
    unsigned flags;
    isodrop_tensor storage[MAX_OPERANDS];
    const isodrop_tensor *operand[MAX_OPERANDS];
    bool unknown_type;
} call;

static bool refuse(const call *c, PyObject *kind, const char *cause) {
    PyErr_Format(kind, "isodrop_%s: %s", c->name, cause);
    return false;
}

static bool named(const call *c, const char *name) {
    return strcmp(c->name, name) == 0;
}

static isodrop_backend backend_for(DLDevice device) {
    switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLROCMHost:
        return ISODROP_CPU;
    case kDLCUDA:
    case kDLCUDAManaged:
        return ISODROP_CUDA;
    case kDLROCM:
        return ISODROP_HIP;
    default:
        return ISODROP_AUTO;
    }
}

static const DLManagedTensorVersioned *versioned(PyObject *capsule) {
    const char *name = "dltensor_versioned";
    const DLManagedTensorVersioned *managed =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    return managed && managed->major == 1 ? managed : NULL;
}

static PyObject *exchange_attribute;

/* From a capsule, or from an array whose type has DLPack's table of C functions, which is faster.
 */
static const DLTensor *describe(PyObject *array, DLTensor *room) {
    if (PyCapsule_CheckExact(array)) {
        const DLManagedTensorVersioned *managed = versioned(array);
        return managed ? &managed->dl_tensor : PyCapsule_GetPointer(array, "dltensor");
    }
    PyObject *table = PyObject_GetAttr((PyObject *)Py_TYPE(array), exchange_attribute);
    const DLPackExchangeAPI *api =
        table ? PyCapsule_GetPointer(table, "dlpack_exchange_api") : NULL;
    Py_XDECREF(table);
    if (api && api->major == 1 && api->describe && api->describe(array, room) == 0)
        return room;
    PyErr_Clear();
    PyErr_SetString(PyExc_TypeError, "DLPack 1 cannot describe this array's type or device");
    return NULL;
}

static bool read_array(call *c, PyObject *array, isodrop_tensor *tensor) {
    DLTensor room;
    const DLTensor *from = describe(array, &room);
    if (!from)
        return false;
    const isodrop_backend backend = backend_for(from->device);
    const int device = backend == ISODROP_CPU ? 0 : from->device.device_id;
    if (backend == ISODROP_AUTO)
        return refuse(c, PyExc_RuntimeError, "no backend runs on this array's kind of device");
    if (c->backend != ISODROP_AUTO && (c->backend != backend || c->device != device))
        return refuse(c, PyExc_ValueError, "the arrays are on different devices");
    if (from->dtype.code == kDLBool && named(c, "uniform_int"))
        return refuse(c, PyExc_TypeError, "out: booleans are not integers");
    c->backend = backend;
    c->device = device;
    *tensor = isodrop_from_dlpack(from);
    c->unknown_type |= !tensor->dtype;
    /* CuPy divides a negative byte stride as an unsigned number. Multiplying back undoes that. */
    const int64_t size = tensor->dtype ? from->dtype.bits / 8 : 1;
    for (int axis = 0; axis < tensor->rank && axis < ISODROP_MAX_RANK; axis++)
        tensor->strides[axis] = (int64_t)((uint64_t)tensor->strides[axis] * size) / size;
    return true;
}

static bool is_vector(const isodrop_tensor *tensor, isodrop_dtype dtype, int64_t length) {
    return tensor->dtype == (int32_t)dtype && tensor->rank == 1 && tensor->shape[0] == length &&
           (length <= 1 || tensor->strides[0] == 1);
}

static bool is_key(const call *c, const isodrop_tensor *tensor) {
    return is_vector(tensor, ISODROP_I64, 3) ||
           refuse(c, PyExc_ValueError, "a key in an array must be 3 adjacent int64 values");
}

static bool read_axes(const call *c, PyObject *tuple, int64_t *axes) {
    const Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank > ISODROP_MAX_RANK)
        return refuse(c, PyExc_ValueError, "a shape or an origin has a rank above 8");
    for (Py_ssize_t axis = 0; axis < rank && !PyErr_Occurred(); axis++)
        axes[axis] = PyLong_AsLongLong(PyTuple_GetItem(tuple, axis));
    return !PyErr_Occurred();
}

/* (bytes, shape) or (int32 words, shape, first word) */
static bool read_bit_mask(call *c, PyObject *tuple, isodrop_tensor *mask) {
    PyObject *capsule = NULL, *lengths = NULL;
    int64_t shape[ISODROP_MAX_RANK] = {0};
    long long word = -1;
    if (!PyArg_ParseTuple(tuple, "OO|L", &capsule, &lengths, &word) ||
        !read_array(c, capsule, mask) || !read_axes(c, lengths, shape))
        return false;
    const int rank = (int)PyTuple_Size(lengths);
    int64_t bits = 1;
    bool overflow = false;
    for (int axis = 0; axis < rank; axis++)
        overflow |= __builtin_mul_overflow(bits, shape[axis], &bits);
    if (word >= 0) {
        if (overflow || !is_vector(mask, ISODROP_I32, mask->shape[0]) ||
            bits / 32 + (bits % 32 > 0) > mask->shape[0] - word)
            return refuse(c, PyExc_ValueError, "mask: the bits do not fit in these words");
        mask->data = (int32_t *)mask->data + word;
    } else if (overflow || !is_vector(mask, ISODROP_U8, bits / 8 + (bits % 8 > 0))) {
        return refuse(c, PyExc_ValueError, "mask: n bits need ceil(n / 8) adjacent uint8 values");
    }
    *mask = isodrop_dense(mask->data, ISODROP_BIT, rank, shape);
    return true;
}

static bool read_operands(call *c, PyObject *list) {
    for (Py_ssize_t i = 0; i < PyList_Size(list) && i < MAX_OPERANDS; i++) {
        PyObject *item = PyList_GetItem(list, i);
        if (item == Py_None)
            continue;
        if (!(PyTuple_Check(item) ? read_bit_mask : read_array)(c, item, &c->storage[i]))
            return false;
        c->operand[i] = &c->storage[i];
    }
    if (!c->operand[0])
        return refuse(c, PyExc_TypeError, "an array is missing");
    return !named(c, "advance") ||
           (is_key(c, c->operand[0]) && (!c->operand[1] || is_key(c, c->operand[1])));
}

/* A capsule or None for each axis of the first operand. */
static bool read_ids(call *c, PyObject *tuple) {
    for (Py_ssize_t axis = 0; axis < PyTuple_Size(tuple) && axis < ISODROP_MAX_RANK; axis++) {
        PyObject *item = PyTuple_GetItem(tuple, axis);
        isodrop_tensor ids;
        if (item == Py_None)
            continue;
        if (!read_array(c, item, &ids))
            return false;
        if (!is_vector(&ids, ISODROP_I64, c->operand[0]->shape[axis]))
            return refuse(c, PyExc_ValueError, "ids: an axis of length n needs n adjacent int64");
        c->draw.ids[axis] = ids.data;
    }
    return !PyErr_Occurred();
}

static bool read_draw(call *c, PyObject *tuple) {
    unsigned long long seed = 0, subsequence = 0, offset = 0, count = 0;
    unsigned shared_axes = 0;
    PyObject *device_key = Py_None, *global_shape = NULL, *origin = NULL, *ids = NULL;
    if (!PyArg_ParseTuple(tuple, "|KKKKIOOOO", &seed, &subsequence, &offset, &count, &shared_axes,
                          &device_key, &global_shape, &origin, &ids))
        return false;
    c->draw = isodrop_at(seed, subsequence, offset);
    c->draw.count = count;
    c->draw.shared_axes = shared_axes;
    if (device_key != Py_None) {
        isodrop_tensor key;
        if (!read_array(c, device_key, &key) || !is_key(c, &key))
            return false;
        c->draw.device_key = key.data;
    }
    return !ids || (read_axes(c, global_shape, c->draw.global_shape) &&
                    read_axes(c, origin, c->draw.origin) && read_ids(c, ids));
}

static bool read_numbers(call *c, PyObject *tuple) {
    if (named(c, "uniform_int"))
        return PyArg_ParseTuple(tuple, "LL", &c->integer[0], &c->integer[1]);
    return PyArg_ParseTuple(tuple, "|dddd", &c->real[0], &c->real[1], &c->real[2], &c->real[3]);
}

static isodrop_status dispatch(isodrop_context *context, const call *c) {
    const isodrop_draw *draw = &c->draw;
    const isodrop_tensor *const *t = c->operand;
    const double *real = c->real, p = real[0];
    if (named(c, "dropout_train"))
        return isodrop_dropout_train(context, draw, p, c->flags, t[0], t[1], t[2]);
    if (named(c, "bias_dropout_add"))
        return isodrop_bias_dropout_add(context, draw, p, c->flags, t[0], t[1], t[2], t[3], t[4]);
    if (named(c, "dropout_test"))
        return isodrop_dropout_test(context, p, c->flags, t[0], t[1]);
    if (named(c, "dropout_backward"))
        return isodrop_dropout_backward(context, draw, p, c->flags, t[0], t[1]);
    if (named(c, "dropout_backward_masked"))
        return isodrop_dropout_backward_masked(context, p, c->flags, t[0], t[1], t[2]);
    if (named(c, "bits"))
        return isodrop_bits(context, draw, t[0]);
    if (named(c, "uniform"))
        return isodrop_uniform(context, draw, real[0], real[1], t[0]);
    if (named(c, "uniform_int"))
        return isodrop_uniform_int(context, draw, c->integer[0], c->integer[1], t[0]);
    if (named(c, "normal"))
        return isodrop_normal(context, draw, real[0], real[1], t[0]);
    if (named(c, "log_normal"))
        return isodrop_log_normal(context, draw, real[0], real[1], t[0]);
    if (named(c, "exponential"))
        return isodrop_exponential(context, draw, real[0], t[0]);
    if (named(c, "truncated_normal"))
        return isodrop_truncated_normal(context, draw, real[0], real[1], real[2], real[3], t[0]);
    if (named(c, "stochastic_round"))
        return isodrop_stochastic_round(context, draw, t[0], t[1], t[2]);
    if (named(c, "mask"))
        return isodrop_mask(context, draw, p, t[0]);
    if (named(c, "threshold"))
        return isodrop_threshold(context, real[0], real[1], real[2], t[0], t[1]);
    if (named(c, "fill"))
        return isodrop_fill(context, real[0], t[0]);
    if (named(c, "advance"))
        return isodrop_advance(context, t[0]->data, draw->count, t[1] ? t[1]->data : NULL);
    if (named(c, "synchronize"))
        return isodrop_synchronize(context);
    return UNKNOWN_OPERATION;
}

/* A context for each call costs little, and leaves nothing for threads or forks to share. */
static isodrop_status perform(const call *c, void *stream) {
    isodrop_context *context = NULL;
    isodrop_status status = isodrop_open(c->backend, c->device, &context);
    if (status == ISODROP_OK)
        status = isodrop_set_stream(context, stream);
    if (status == ISODROP_OK)
        status = dispatch(context, c);
    isodrop_close(context);
    return status;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *args) {
    call c = {0};
    PyObject *stream = NULL, *draw = NULL, *numbers = NULL, *operands = NULL;
    if (!PyArg_ParseTuple(args, "sOOOIO!", &c.name, &stream, &draw, &numbers, &c.flags,
                          &PyList_Type, &operands))
        return NULL;
    void *handle = stream == Py_None ? NULL : PyLong_AsVoidPtr(stream);
    if (PyErr_Occurred() || !read_operands(&c, operands) || !read_draw(&c, draw) ||
        !read_numbers(&c, numbers)) {
        if (PyErr_ExceptionMatches(PyExc_OverflowError)) {
            PyErr_Clear();
            refuse(&c, PyExc_ValueError, "a number does not fit in 64 bits");
        }
        return NULL;
    }

    PyThreadState *thread = PyEval_SaveThread();
    const isodrop_status status = perform(&c, handle);
    PyEval_RestoreThread(thread);
    if (status == ISODROP_OK)
        Py_RETURN_NONE;
    if (status == UNKNOWN_OPERATION)
        return PyErr_Format(PyExc_ValueError, "isodrop_%s: there is no such operation", c.name);
    if (status != ISODROP_ERROR_ARGUMENT)
        return PyErr_Format(PyExc_RuntimeError, "%s", isodrop_last_error());
    if (!c.unknown_type)
        return PyErr_Format(PyExc_ValueError, "%s", isodrop_last_error());
    return PyErr_Format(PyExc_TypeError,
                        "%s (isodrop has float16, bfloat16, float32, float64, int32, int64, "
                        "uint8, uint32 and bool; view a complex array as real pairs, and give "
                        "shared_axes=-1)",
                        isodrop_last_error());
}

static PyObject *writable(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const DLManagedTensorVersioned *managed = versioned(capsule);
    return PyBool_FromLong(managed && !(managed->flags & (DLPACK_READ_ONLY | DLPACK_IS_COPIED)));
}

static PyObject *mark_bfloat16(PyObject *Py_UNUSED(module), PyObject *capsule) {
    DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed)
        return NULL;
    managed->dl_tensor.dtype.code = kDLBfloat;
    return Py_NewRef(capsule);
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyUnicode_FromString(isodrop_version());
}

static PyObject *device_count(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    for (isodrop_backend backend = ISODROP_CPU; backend <= ISODROP_HIP; backend++)
        if (strcmp(name, isodrop_backend_name(backend)) == 0)
            return PyLong_FromLong(isodrop_device_count(backend));
    return PyErr_Format(PyExc_ValueError, "backend: '%s' is not cpu, cuda or hip", name);
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {
        {"run", run, METH_VARARGS, NULL},
        {"writable", writable, METH_O, NULL},
        {"mark_bfloat16", mark_bfloat16, METH_O, NULL},
        {"version", version, METH_NOARGS, NULL},
        {"device_count", device_count, METH_VARARGS,
         "How many devices the backend 'cpu', 'cuda' or 'hip' has; 0 if it is missing."},
        {NULL, NULL, 0, NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "isodrop._native",
                                 .m_methods = methods};
    exchange_attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    return exchange_attribute ? PyModuleDef_Init(&module) : NULL;
}
