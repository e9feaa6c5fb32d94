/* Asking PyTorch about its state. Nothing here links to PyTorch: its functions are Python objects.
 * Where a function fails, it sets a Python exception and returns -1 or false. */
#ifndef ISODROP_PYTHON_PROBES_H
#define ISODROP_PYTHON_PROBES_H

#include "call.h"

/* Takes over the result of a call, which may be NULL. */
static inline long long integer(PyObject *result) {
    const long long value = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return value;
}

/* Whether each of a tuple of probes, as _native.pyi describes them, has its usual result. */
static inline bool all_usual(PyObject *probes) {
    bool usual = true;
    for (Py_ssize_t i = 0; usual && i < PyTuple_Size(probes); i++) {
        PyObject *probe = PyTuple_GetItem(probes, i);
        PyObject *result = PyObject_CallNoArgs(PyTuple_GetItem(probe, 0));
        usual = result && PyObject_RichCompareBool(result, PyTuple_GetItem(probe, 1), Py_EQ) == 1;
        Py_XDECREF(result);
    }
    return usual;
}

#endif
