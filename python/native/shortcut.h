/* Plain dropout of a PyTorch tensor, forward and backward, with no Python code on the way. */
#ifndef ISODROP_PYTHON_SHORTCUT_H
#define ISODROP_PYTHON_SHORTCUT_H

#include "call.h"

/* Needed once, before any other function here. */
bool start_shortcut(void);

/* _native.is_plain and _native.shortcut, which _native.pyi describes. */
PyObject *tensor_is_plain(PyObject *module, PyObject *args);
PyObject *make_shortcut(PyObject *module, PyObject *args);

#endif
