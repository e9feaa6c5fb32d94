/* _native.walk, which set_batch calls in every step.
 *
 * Between two steps, a model's Python objects drop out of the processor's caches. So modules are
 * visited in groups, and the memory of a whole group is prefetched before any of it is read. */
#include "call.h"

enum { GROUP = 16 };

typedef struct {
    PyObject *modules;
    PyObject *unusual; /* the modules that lack a Site, or have a forward on the instance */
    PyObject *runs;    /* a dict, for its ordered keys */
    PyObject *seen;
} findings;

static bool add_child(findings *f, PyObject *child) {
    const Py_ssize_t before = PySet_Size(f->seen);
    if (child != Py_None && PySet_Add(f->seen, child) < 0)
        return false;
    return PySet_Size(f->seen) == before || PyList_Append(f->modules, child) == 0;
}

/* A scripted module's _modules is not a dict, and may be missing from the module's __dict__. */
static bool add_children(findings *f, PyObject *module, PyObject *attributes) {
    PyObject *table = Py_XNewRef(PyDict_GetItem(attributes, names.modules));
    if (!table && !(table = PyObject_GetAttr(module, names.modules)))
        return false;
    const bool is_leaf = PyDict_Check(table) && PyDict_Size(table) == 0;
    PyObject *children = is_leaf ? NULL : PyMapping_Values(table);
    bool done = is_leaf || children;
    for (Py_ssize_t i = 0; children && done && i < PyList_Size(children); i++)
        done = add_child(f, PyList_GetItem(children, i));
    Py_XDECREF(children);
    Py_DECREF(table);
    return done;
}

static bool note_site(findings *f, PyObject *module, PyObject *attributes) {
    PyObject *site = PyDict_GetItem(attributes, names.site);
    if (!site || site == Py_None)
        return PyList_Append(f->unusual, module) == 0;
    PyObject *run = PyObject_GetAttr(site, names.run);
    const bool noted = run && PyDict_SetItem(f->runs, run, Py_None) == 0;
    Py_XDECREF(run);
    const bool is_patched = noted && PyDict_GetItem(attributes, names.forward);
    return is_patched ? PyList_Append(f->unusual, module) == 0 : noted;
}

static bool visit_group(findings *f, Py_ssize_t first, Py_ssize_t count) {
    PyObject *attributes[GROUP] = {NULL};
    bool done = true;
    for (Py_ssize_t i = 0; done && i < count; i++) {
        attributes[i] = PyObject_GenericGetDict(PyList_GetItem(f->modules, first + i), NULL);
        done = attributes[i] != NULL;
    }
    for (Py_ssize_t i = 0; done && i < count; i++)
        __builtin_prefetch(PyDict_GetItem(attributes[i], names.modules));
    for (Py_ssize_t i = 0; done && i < count; i++)
        __builtin_prefetch(PyDict_GetItem(attributes[i], names.site));
    for (Py_ssize_t i = 0; done && i < count; i++)
        done = note_site(f, PyList_GetItem(f->modules, first + i), attributes[i]);
    for (Py_ssize_t i = 0; done && i < count; i++)
        done = add_children(f, PyList_GetItem(f->modules, first + i), attributes[i]);
    for (Py_ssize_t i = 0; i < count; i++)
        Py_XDECREF(attributes[i]);
    return done;
}

PyObject *walk(PyObject *Py_UNUSED(module), PyObject *model) {
    findings f = {PyList_New(0), PyList_New(0), PyDict_New(), PySet_New(NULL)};
    bool done = f.modules && f.unusual && f.runs && f.seen && add_child(&f, model);
    for (Py_ssize_t first = 0; done && first < PyList_Size(f.modules);) {
        const Py_ssize_t left = PyList_Size(f.modules) - first, count = left < GROUP ? left : GROUP;
        done = visit_group(&f, first, count);
        first += count;
    }
    PyObject *result =
        done ? Py_BuildValue("OON", f.modules, f.unusual, PyDict_Keys(f.runs)) : NULL;
    Py_XDECREF(f.modules);
    Py_XDECREF(f.unusual);
    Py_XDECREF(f.runs);
    Py_XDECREF(f.seen);
    return result;
}
