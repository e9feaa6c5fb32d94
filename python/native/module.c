/* isodrop._native, which _native.pyi describes. */
#include "arguments.h"

#include <isodrop/streams.h>

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *args) {
    call c = {0};
    const char *name = NULL;
    PyObject *stream = NULL, *draw = NULL, *numbers = NULL, *operands = NULL;
    if (!PyArg_ParseTuple(args, "sOOOIO!", &name, &stream, &draw, &numbers, &c.given.flags,
                          &PyList_Type, &operands))
        return NULL;
    void *handle = stream == Py_None ? NULL : PyLong_AsVoidPtr(stream);
    const bool done = !PyErr_Occurred() && read_function(&c, name) && read_operands(&c, operands) &&
                      read_draw(&c, draw) && read_numbers(&c, numbers) && perform(&c, handle);
    return done ? Py_NewRef(Py_None) : NULL;
}

/* Sets dict[name] = value, and releases the caller's reference to value, which may be NULL. */
static bool put(PyObject *dict, const char *name, PyObject *value) {
    const bool done = value && PyDict_SetItemString(dict, name, value) == 0;
    Py_XDECREF(value);
    return done;
}

/* An array may replace a number if the next parameter is a tensor that broadcasts, as `rates`
 * follows `rate` in isodrop_poisson. */
static PyObject *number_kinds_of(const function *f) {
    PyObject *kinds = PyDict_New();
    for (const parameter *p = f->parameters; kinds && p->kind != END; p++)
        if ((p->kind == REAL || p->kind == INTEGER) &&
            !put(kinds, p->name,
                 Py_BuildValue("NN", PyBool_FromLong(p->kind == INTEGER),
                               PyBool_FromLong(p[1].kind == BROADCASTS))))
            Py_CLEAR(kinds);
    return kinds;
}

static PyObject *number_kinds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *all = PyDict_New();
    for (const function *f = functions; all && f < functions + FUNCTIONS; f++)
        if (!put(all, f->name, number_kinds_of(f)))
            Py_CLEAR(all);
    return all;
}

static PyObject *child(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long seed = 0, subsequence = 0, offset = 0, index = 0;
    if (!PyArg_ParseTuple(args, "KKKK", &seed, &subsequence, &offset, &index))
        return NULL;
    const isodrop_key key = isodrop_child((isodrop_key){seed, subsequence, offset}, index);
    return Py_BuildValue("KKK", (unsigned long long)key.seed, (unsigned long long)key.subsequence,
                         (unsigned long long)key.offset);
}

static PyObject *writable(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const DLManagedTensorVersioned *managed = versioned(capsule);
    return PyBool_FromLong(managed && !(managed->flags & (DLPACK_READ_ONLY | DLPACK_IS_COPIED)));
}

static PyObject *mark_bfloat16(PyObject *Py_UNUSED(module), PyObject *capsule) {
    DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed)
        return NULL;
    managed->dl_tensor.dtype.code = kDLBfloat;
    return Py_NewRef(capsule);
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyUnicode_FromString(isodrop_version());
}

static PyObject *device_count(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    for (isodrop_backend backend = ISODROP_CPU; backend <= ISODROP_HIP; backend++)
        if (strcmp(name, isodrop_backend_name(backend)) == 0)
            return PyLong_FromLong(isodrop_device_count(backend));
    return PyErr_Format(PyExc_ValueError, "backend: '%s' is not cpu, cuda or hip", name);
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {
        {"run", run, METH_VARARGS, NULL},
        {"number_kinds", number_kinds, METH_NOARGS, NULL},
        {"child", child, METH_VARARGS, NULL},
        {"writable", writable, METH_O, NULL},
        {"mark_bfloat16", mark_bfloat16, METH_O, NULL},
        {"version", version, METH_NOARGS, NULL},
        {"device_count", device_count, METH_VARARGS,
         "How many devices the backend 'cpu', 'cuda' or 'hip' has; 0 if it is missing."},
        {NULL, NULL, 0, NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "isodrop._native", .m_size = -1,
                                 .m_methods = methods};
    if (!(names.exchange_api = PyUnicode_InternFromString("__dlpack_c_exchange_api__")) ||
        !(names.call = PyUnicode_InternFromString("call")) ||
        !(names.is_neg = PyUnicode_InternFromString("is_neg")) ||
        !(names.storage_offset = PyUnicode_InternFromString("storage_offset")) ||
        !(names.modules = PyUnicode_InternFromString("_modules")) ||
        !(names.site = PyUnicode_InternFromString("_isodrop")) ||
        !(names.run = PyUnicode_InternFromString("run")) ||
        !(names.forward = PyUnicode_InternFromString("forward")))
        return NULL;
    PyObject *made = PyModule_Create(&module);
    if (made && PyModule_AddFunctions(made, pytorch_functions) != 0)
        Py_CLEAR(made);
    return made;
}
