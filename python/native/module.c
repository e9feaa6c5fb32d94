/* isodrop._native: reads a call of the C library from Python's tuples, as _native.pyi describes. */
#include "call.h"
#include "keys.h"
#include "shortcut.h"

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
    return perform(&c, handle) ? Py_NewRef(Py_None) : NULL;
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
        {"is_plain", tensor_is_plain, METH_VARARGS, NULL},
        {"key_source", make_key_source, METH_VARARGS, NULL},
        {"shortcut", make_shortcut, METH_VARARGS, NULL},
        {"version", version, METH_NOARGS, NULL},
        {"device_count", device_count, METH_VARARGS,
         "How many devices the backend 'cpu', 'cuda' or 'hip' has; 0 if it is missing."},
        {NULL, NULL, 0, NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "isodrop._native",
                                 .m_methods = methods};
    return start_calls() && start_shortcut() ? PyModuleDef_Init(&module) : NULL;
}
