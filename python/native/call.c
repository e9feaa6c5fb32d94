#include "call.h"

#define UNKNOWN_OPERATION ((isodrop_status)(-1))

bool refuse(const call *c, PyObject *kind, const char *cause) {
    PyErr_Format(kind, "isodrop_%s: %s", c->name, cause);
    return false;
}

/* ISODROP_AUTO if there is none. */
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

const DLManagedTensorVersioned *versioned(PyObject *capsule) {
    const char *name = "dltensor_versioned";
    const DLManagedTensorVersioned *managed =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    return managed && managed->major == 1 ? managed : NULL;
}

struct names names;

const DLTensor *describe(PyObject *array, DLTensor *room) {
    if (PyCapsule_CheckExact(array)) {
        const DLManagedTensorVersioned *managed = versioned(array);
        return managed ? &managed->dl_tensor : PyCapsule_GetPointer(array, "dltensor");
    }
    PyObject *table = PyObject_GetAttr((PyObject *)Py_TYPE(array), names.exchange_api);
    const DLPackExchangeAPI *api =
        table ? PyCapsule_GetPointer(table, "dlpack_exchange_api") : NULL;
    Py_XDECREF(table);
    if (api && api->major == 1 && api->describe && api->describe(array, room) == 0)
        return room;
    PyErr_Clear();
    PyErr_SetString(PyExc_TypeError, "DLPack 1 cannot describe this array's type or device");
    return NULL;
}

bool read_array(call *c, PyObject *array, isodrop_tensor *tensor) {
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
        return c->to_the_end
                   ? isodrop_uniform_int_inclusive(context, draw, c->integer[0], INT64_MAX, t[0])
                   : isodrop_uniform_int(context, draw, c->integer[0], c->integer[1], t[0]);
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
static isodrop_status open_and_dispatch(const call *c, void *stream) {
    isodrop_context *context = NULL;
    isodrop_status status = isodrop_open(c->backend, c->device, &context);
    if (status == ISODROP_OK)
        status = isodrop_set_stream(context, stream);
    if (status == ISODROP_OK)
        status = dispatch(context, c);
    isodrop_close(context);
    return status;
}

bool perform(const call *c, void *stream) {
    PyThreadState *thread = PyEval_SaveThread();
    const isodrop_status status = open_and_dispatch(c, stream);
    PyEval_RestoreThread(thread);
    if (status == ISODROP_OK)
        return true;
    if (status == UNKNOWN_OPERATION)
        return refuse(c, PyExc_ValueError, "there is no such operation");
    if (status != ISODROP_ERROR_ARGUMENT)
        PyErr_SetString(PyExc_RuntimeError, isodrop_last_error());
    else if (c->to_the_end) /* under the name of the function that the user called */
        refuse(c, PyExc_ValueError, strchr(isodrop_last_error(), ' ') + 1);
    else if (!c->unknown_type)
        PyErr_SetString(PyExc_ValueError, isodrop_last_error());
    else
        PyErr_Format(PyExc_TypeError,
                     "%s (isodrop has float16, bfloat16, float32, float64, int32, int64, "
                     "uint8, uint32 and bool; view a complex array as real pairs, and give "
                     "shared_axes=-1)",
                     isodrop_last_error());
    return false;
}
