#include "shortcut.h"

#include "probes.h"

/* The arguments of _native.shortcut, borrowed from `all`. */
static struct {
    PyObject *all, *kinds, *empty_like, *raw_stream, *draw_key;
    PyObject *forward_probes, *backward_probes, *on_any_stream, *any_backward;
} given;

static struct { PyObject *call, *is_neg, *storage_offset; } names;

bool start_shortcut(void) {
    names.call = PyUnicode_InternFromString("call");
    names.is_neg = PyUnicode_InternFromString("is_neg");
    names.storage_offset = PyUnicode_InternFromString("storage_offset");
    return names.call && names.is_neg && names.storage_offset;
}

/* The address of a functionalized, lazily zeroed or freed tensor is just its offset, in elements of
 * 16 bytes at most. */
static bool has_memory(PyObject *tensor, const DLTensor *described) {
    const uint64_t address = (uintptr_t)described->data + described->byte_offset;
    const long long offset =
        integer(PyObject_CallMethodObjArgs(tensor, names.storage_offset, NULL));
    return offset >= 0 && address > 16 * (uint64_t)offset;
}

/* NULL if the tensor is not plain, or if an exception is set. */
static const DLTensor *describe_plain(PyObject *kinds, PyObject *tensor, DLTensor *room) {
    if (PySequence_Contains(kinds, (PyObject *)Py_TYPE(tensor)) != 1)
        return NULL;
    const DLTensor *described = describe(tensor, room);
    if (!described) { /* sparse, nested, batched, or of a type or device that DLPack lacks */
        PyErr_Clear();
        return NULL;
    }
    const bool plain = integer(PyObject_CallMethodObjArgs(tensor, names.is_neg, NULL)) == 0 &&
                       has_memory(tensor, described);
    return plain ? described : NULL;
}

PyObject *tensor_is_plain(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kinds = NULL, *tensor = NULL;
    DLTensor room;
    const bool plain =
        PyArg_ParseTuple(args, "OO", &kinds, &tensor) && describe_plain(kinds, tensor, &room);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(plain);
}

/* Likewise NULL if the tensor is not taken. */
static const DLTensor *describe_taken(PyObject *probes, PyObject *tensor, DLTensor *room) {
    const DLTensor *plain = all_usual(probes) ? describe_plain(given.kinds, tensor, room) : NULL;
    return plain && plain->ndim <= ISODROP_MAX_RANK ? plain : NULL;
}

/* NULL for the default stream, for a device that has none, and if an exception is set. */
static void *current_stream(isodrop_backend backend, int device) {
    if (backend != ISODROP_CUDA && backend != ISODROP_HIP)
        return NULL;
    PyObject *handle = PyObject_CallFunction(given.raw_stream, "i", device);
    void *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    return stream;
}

/* Backward without a mask is the same operation as forward. */
static PyObject *dropped(PyObject *x, PyObject *key_and_p) {
    call c = {.name = "dropout_train", .operand = {&c.storage[0], &c.storage[1]}};
    unsigned long long seed = 0, subsequence = 0, offset = 0;
    if (!PyArg_ParseTuple(key_and_p, "(KKK)d", &seed, &subsequence, &offset, &c.real[0]))
        return NULL;
    c.draw = isodrop_at(seed, subsequence, offset);
    PyObject *y = PyObject_CallFunctionObjArgs(given.empty_like, x, NULL);
    if (y && read_array(&c, x, &c.storage[0]) && read_array(&c, y, &c.storage[1])) {
        void *stream = current_stream(c.backend, c.device);
        if (!PyErr_Occurred() && perform(&c, stream))
            return y;
    }
    Py_XDECREF(y);
    return NULL;
}

static PyObject *dropout(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *record = NULL, *x = NULL, *p = NULL;
    if (!PyArg_UnpackTuple(args, "dropout", 3, 3, &record, &x, &p))
        return NULL;
    DLTensor room;
    const DLTensor *taken = describe_taken(given.forward_probes, x, &room);
    const void *stream =
        taken ? current_stream(backend_for(taken->device), taken->device.device_id) : NULL;
    if (PyErr_Occurred())
        return NULL;
    if (!taken)
        return Py_NewRef(Py_None);
    if (stream) /* only the default stream is never captured */
        return PyObject_CallFunctionObjArgs(given.on_any_stream, x, p, NULL);
    PyObject *key = PyObject_CallFunctionObjArgs(given.draw_key, p, NULL);
    return PyObject_CallFunction(record, "O(NO)", x, key, p);
}

static PyObject *forward(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *ctx = NULL, *x = NULL, *key_and_p = NULL;
    if (!PyArg_UnpackTuple(args, "forward", 3, 3, &ctx, &x, &key_and_p) ||
        PyObject_SetAttr(ctx, names.call, key_and_p) < 0)
        return NULL;
    return dropped(x, key_and_p);
}

static PyObject *backward(PyObject *ctx, PyObject *dy) {
    DLTensor room;
    if (!describe_taken(given.backward_probes, dy, &room))
        return PyErr_Occurred() ? NULL
                                : PyObject_CallFunctionObjArgs(given.any_backward, ctx, dy, NULL);
    PyObject *key_and_p = PyObject_GetAttr(ctx, names.call);
    PyObject *dx = key_and_p ? dropped(dy, key_and_p) : NULL;
    Py_XDECREF(key_and_p);
    return Py_BuildValue("NO", dx, Py_None);
}

PyObject *make_shortcut(PyObject *Py_UNUSED(module), PyObject *args) {
    static PyMethodDef functions[] = {{"dropout", dropout, METH_VARARGS, NULL},
                                      {"forward", forward, METH_VARARGS, NULL},
                                      {"backward", backward, METH_O, NULL}};
    if (!PyArg_UnpackTuple(args, "shortcut", 8, 8, &given.kinds, &given.empty_like,
                           &given.raw_stream, &given.draw_key, &given.forward_probes,
                           &given.backward_probes, &given.on_any_stream, &given.any_backward))
        return NULL;
    Py_XDECREF(given.all);
    given.all = Py_NewRef(args);
    /* Backward becomes a method of the node's class, so it must bind the node as its self. */
    return Py_BuildValue("NNN", PyCFunction_New(&functions[0], NULL),
                         PyCFunction_New(&functions[1], NULL),
                         PyDescr_NewMethod(&PyBaseObject_Type, &functions[2]));
}
