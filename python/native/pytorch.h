/* The one entry of isodrop.torch in eager mode. Nothing here links to PyTorch: its tensors come
 * through DLPack, and its functions are Python objects. */
#ifndef ISODROP_PYTHON_PYTORCH_H
#define ISODROP_PYTHON_PYTORCH_H

#include "call.h"

/* Those that _native.pyi lists for PyTorch. */
bool add_pytorch_functions(PyObject *module);

#endif
