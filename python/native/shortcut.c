#include "shortcut.h"

/* The arguments of _native.shortcut, borrowed from `all`. */
static struct {
    PyObject *all, *kinds, *empty_like, *raw_stream, *forward_probes, *backward_probes, *otherwise;
} given;

static struct {
    PyObject *call, *is_neg, *storage_offset;
} names;

bool start_shortcut(void) {
    names.call = PyUnicode_InternFromString("call");
    names.is_neg = PyUnicode_InternFromString("is_neg");
    names.storage_offset = PyUnicode_InternFromString("storage_offset");
    return names.call && names.is_neg && names.storage_offset;
}

/* Takes over a call's result. If that is NULL, or no integer, an exception is set. */
static long long integer(PyObject *result) {
    const long long value = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return value;
}

/* This and the next function may also be false because an exception is set. */
static bool is_plain(PyObject *kinds, PyObject *tensor, int max_rank) {
    if (PySequence_Contains(kinds, (PyObject *)Py_TYPE(tensor)) != 1)
        return false;
    DLTensor room;
    const DLTensor *memory = describe(tensor, &room);
    if (!memory) { /* sparse, nested, batched or on the meta device */
        PyErr_Clear();
        return false;
    }
    if (memory->ndim > max_rank || integer(PyObject_CallMethodObjArgs(tensor, names.is_neg, NULL)))
        return false;
    /* The address of a functionalized, lazily zeroed or freed tensor is just its offset, in
     * elements of 16 bytes at most. */
    const long long offset =
        integer(PyObject_CallMethodObjArgs(tensor, names.storage_offset, NULL));
    return offset >= 0 && (uintptr_t)memory->data + memory->byte_offset > 16 * (uint64_t)offset;
}

static bool is_usual(PyObject *probes, PyObject *tensor) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(probes); i++) {
        PyObject *probe = PyTuple_GetItem(probes, i);
        const long long result = integer(PyObject_CallNoArgs(PyTuple_GetItem(probe, 0)));
        if (PyErr_Occurred() || result != PyLong_AsLongLong(PyTuple_GetItem(probe, 1)))
            return false;
    }
    return is_plain(given.kinds, tensor, ISODROP_MAX_RANK);
}

static PyObject *boolean(bool value) {
    return PyErr_Occurred() ? NULL : PyBool_FromLong(value);
}

PyObject *tensor_is_plain(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kinds = NULL, *tensor = NULL;
    return boolean(PyArg_ParseTuple(args, "OO", &kinds, &tensor) &&
                   is_plain(kinds, tensor, INT_MAX));
}

static bool read_stream(const call *c, void **stream) {
    if (c->backend == ISODROP_CPU)
        return true;
    PyObject *handle = PyObject_CallFunction(given.raw_stream, "i", c->device);
    *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}

/* Backward without a mask is the same operation as forward. */
static PyObject *dropped(PyObject *x, PyObject *key_and_p) {
    call c = {.name = "dropout_train", .operand = {&c.storage[0], &c.storage[1]}};
    unsigned long long seed = 0, subsequence = 0, offset = 0;
    if (!PyArg_ParseTuple(key_and_p, "(KKK)d", &seed, &subsequence, &offset, &c.real[0]))
        return NULL;
    c.draw = isodrop_at(seed, subsequence, offset);
    PyObject *y = PyObject_CallFunctionObjArgs(given.empty_like, x, NULL);
    void *stream = NULL;
    if (y && read_array(&c, x, &c.storage[0]) && read_array(&c, y, &c.storage[1]) &&
        read_stream(&c, &stream) && perform(&c, stream))
        return y;
    Py_XDECREF(y);
    return NULL;
}

static PyObject *takes(PyObject *Py_UNUSED(self), PyObject *x) {
    return boolean(is_usual(given.forward_probes, x));
}

static PyObject *forward(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *ctx = NULL, *x = NULL, *key_and_p = NULL;
    if (!PyArg_UnpackTuple(args, "forward", 3, 3, &ctx, &x, &key_and_p) ||
        PyObject_SetAttr(ctx, names.call, key_and_p) < 0)
        return NULL;
    return dropped(x, key_and_p);
}

static PyObject *backward(PyObject *ctx, PyObject *dy) {
    if (!is_usual(given.backward_probes, dy))
        return PyErr_Occurred() ? NULL
                                : PyObject_CallFunctionObjArgs(given.otherwise, ctx, dy, NULL);
    PyObject *key_and_p = PyObject_GetAttr(ctx, names.call);
    PyObject *dx = key_and_p ? dropped(dy, key_and_p) : NULL;
    Py_XDECREF(key_and_p);
    return Py_BuildValue("NO", dx, Py_None);
}

PyObject *make_shortcut(PyObject *Py_UNUSED(module), PyObject *args) {
    static PyMethodDef functions[] = {{"takes", takes, METH_O, NULL},
                                      {"forward", forward, METH_VARARGS, NULL},
                                      {"backward", backward, METH_O, NULL}};
    if (!PyArg_UnpackTuple(args, "shortcut", 6, 6, &given.kinds, &given.empty_like,
                           &given.raw_stream, &given.forward_probes, &given.backward_probes,
                           &given.otherwise))
        return NULL;
    Py_XDECREF(given.all);
    given.all = Py_NewRef(args);
    return Py_BuildValue("NNN", PyCFunction_New(&functions[0], NULL),
                         PyCFunction_New(&functions[1], NULL),
                         PyDescr_NewMethod(&PyBaseObject_Type, &functions[2]));
}
