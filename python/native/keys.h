/* A layer's key from PyTorch's generator, with no Python code on the way. */
#ifndef ISODROP_PYTHON_KEYS_H
#define ISODROP_PYTHON_KEYS_H

#include "call.h"

/* _native.key_source, which _native.pyi describes. */
PyObject *make_key_source(PyObject *module, PyObject *args);

#endif
