/* Reads the parts of a call from Python's objects, in the forms that _native.run takes. A function
 * that fails sets a Python exception. */
#ifndef ISODROP_PYTHON_ARGUMENTS_H
#define ISODROP_PYTHON_ARGUMENTS_H

#include "call.h"

/* Whether its elements are adjacent, and it has this type and length. It sets no exception. */
bool is_vector(const isodrop_tensor *tensor, isodrop_dtype dtype, int64_t length);

bool read_axes(const call *c, PyObject *tuple, int64_t *axes);

/* Call these in this order: the operands depend on the function, and the draw on the operands. */
bool read_function(call *c, const char *name);
bool read_operands(call *c, PyObject *list);
bool read_draw(call *c, PyObject *tuple);
bool read_numbers(call *c, PyObject *tuple);

#endif
