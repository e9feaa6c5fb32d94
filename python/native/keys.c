#include "keys.h"

#include "probes.h"

/* The arguments of _native.key_source. */
enum { SCRATCH, CHECKPOINT_PROBES, CHECK, NEXT_NODE_NUMBER, NOTE };

static PyObject *parts_attribute;
static _Thread_local long long previous_draw = -1; /* as the next node number */

static bool succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result != NULL;
}

static bool draw_fields(PyObject *scratch, long long fields[2]) {
    PyObject *parts = PyObject_GetAttr(scratch, parts_attribute);
    const bool drawn = parts && succeeded(PyObject_CallNoArgs(PyTuple_GetItem(parts, 1)));
    if (drawn)
        memcpy(fields, PyByteArray_AsString(PyTuple_GetItem(parts, 0)), 2 * sizeof *fields);
    Py_XDECREF(parts);
    return drawn;
}

static PyObject *draw(PyObject *given, PyObject *share) {
    const double p = PyFloat_AsDouble(share);
    long long fields[2], signature;
    if (PyErr_Occurred() || !draw_fields(PyTuple_GetItem(given, SCRATCH), fields))
        return NULL;
    memcpy(&signature, &p, sizeof signature);
    signature ^= fields[0];
    if (!all_usual(PyTuple_GetItem(given, CHECKPOINT_PROBES)) &&
        (PyErr_Occurred() ||
         !succeeded(PyObject_CallFunction(PyTuple_GetItem(given, CHECK), "L", signature))))
        return NULL;
    const long long start = previous_draw;
    previous_draw = integer(PyObject_CallNoArgs(PyTuple_GetItem(given, NEXT_NODE_NUMBER)));
    if (PyErr_Occurred() ||
        !succeeded(PyObject_CallFunction(PyTuple_GetItem(given, NOTE), "((LLL))", signature, start,
                                         previous_draw)))
        return NULL;
    return Py_BuildValue("LLi", fields[0], fields[1], 0);
}

PyObject *make_key_source(PyObject *Py_UNUSED(module), PyObject *args) {
    static PyMethodDef function = {"draw", draw, METH_O, NULL};
    parts_attribute = PyUnicode_InternFromString("parts");
    return parts_attribute ? PyCFunction_New(&function, args) : NULL;
}
