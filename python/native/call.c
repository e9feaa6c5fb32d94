#include "call.h"

bool refuse(const call *c, PyObject *kind, const char *cause) {
    PyErr_Format(kind, "isodrop_%s: %s", functions[c->tag].name, cause);
    return false;
}

/* ISODROP_AUTO if no backend runs on this kind of device. */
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
    /* The library treats booleans as U8. A call with no input, such as uniform_int, would write
     * values other than 0 and 1 to them. */
    if (from->dtype.code == kDLBool && tensor == &c->storage[AT_OUT] && !c->given.operand[AT_X])
        return refuse(c, PyExc_TypeError, "out: booleans suit only a mask");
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

bool read_operand(call *c, PyObject *array, size_t place) {
    c->given.operand[place] = &c->storage[place];
    return read_array(c, array, &c->storage[place]);
}

/* A context for each call costs little, and leaves nothing for threads or forks to share. */
static isodrop_status open_and_invoke(const call *c, void *stream) {
    isodrop_context *context = NULL;
    isodrop_status status = isodrop_open(c->backend, c->device, &context);
    if (status == ISODROP_OK)
        status = isodrop_set_stream(context, stream);
    if (status == ISODROP_OK)
        status = invoke(c->tag, context, &c->given);
    isodrop_close(context);
    return status;
}

bool perform(const call *c, void *stream) {
    PyThreadState *thread = PyEval_SaveThread();
    const isodrop_status status = open_and_invoke(c, stream);
    PyEval_RestoreThread(thread);
    if (status == ISODROP_OK)
        return true;
    if (status != ISODROP_ERROR_ARGUMENT)
        PyErr_SetString(PyExc_RuntimeError, isodrop_last_error());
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
