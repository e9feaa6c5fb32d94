/* One call of the C library on DLPack arrays. A function that fails sets a Python exception.
 * Capsules are borrowed, never consumed, so each frees its array as usual. */
#ifndef ISODROP_PYTHON_CALL_H
#define ISODROP_PYTHON_CALL_H

#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include "dlpack_abi.h"
#include "functions.h"

#include <isodrop/dlpack.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    function_tag tag;
    isodrop_backend backend; /* ISODROP_AUTO until the first array is read */
    int device;
    arguments given;
    isodrop_tensor storage[PLACES];
    const isodrop_tensor *placed; /* the operand that the draw places */
    bool unknown_type;
} call;

/* The names of the Python attributes that the extension reads, interned at import. */
extern struct names {
    PyObject *exchange_api, *call, *is_neg, *storage_offset, *modules, *site, *run, *forward;
} names;

extern PyMethodDef pytorch_functions[];

PyObject *walk(PyObject *module, PyObject *model);
PyObject *fetch(PyObject *module, PyObject *args);

/* Raises `kind`, and returns false. */
bool refuse(const call *c, PyObject *kind, const char *cause);

/* What a capsule of DLPack 1 holds; NULL, with no exception, for any other object. */
const DLManagedTensorVersioned *versioned(PyObject *capsule);

/* Reads a DLPack capsule, or an array whose type offers DLPack's table of C functions, which is
 * faster. The result may point to `room`. On failure it is NULL. */
const DLTensor *describe(PyObject *array, DLTensor *room);

/* The first array chooses the call's device, and the others must be there too. */
bool read_array(call *c, PyObject *array, isodrop_tensor *tensor);

/* Reads an array into one of the call's PLACES. */
bool read_operand(call *c, PyObject *array, size_t place);

/* Calls the C library, with the GIL released. */
bool perform(const call *c, void *stream);

#endif
