/* The functions of _native that take tensors of PyTorch, and draws of isodrop.torch. */
#include "arguments.h"

/* The arguments of _native.set_up, borrowed from `all`. */
static struct {
    PyObject *all, *plain_types, *empty_like, *raw_stream, *by_operator, *gradients;
    PyObject *forward_probes, *backward_probes;
} given;

/* The entries of a Draw's numbers. After ID_AXES come the global shape and the origin. */
enum { SEED, SUBSEQUENCE, OFFSET, COUNT, SHARED_AXES, ID_AXES, MOST = 6 + 2 * ISODROP_MAX_RANK };

enum { KEY_LENGTH = 3, MOST_FACTS = 256 };

/* Calls a method that returns an integer. -1 if it fails. */
static long long ask(PyObject *tensor, PyObject *method) {
    PyObject *result = PyObject_CallMethodObjArgs(tensor, method, NULL);
    const long long value = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return value;
}

/* Describes a plain tensor, as `layouts` in _native.pyi defines that. For any other it returns
 * NULL, and sets no exception. */
static const DLTensor *describe_plain(PyObject *tensor, DLTensor *room) {
    if (PySequence_Contains(given.plain_types, (PyObject *)Py_TYPE(tensor)) != 1)
        return NULL;
    const DLTensor *described = describe(tensor, room);
    if (!described) { /* sparse, nested, batched, or of a type or device that DLPack lacks */
        PyErr_Clear();
        return NULL;
    }
    /* A functionalized, lazily zeroed or freed tensor has no memory, and its address is just its
     * storage offset in bytes. An element has 16 bytes at most, so a real address is larger. */
    const uint64_t address = (uintptr_t)described->data + described->byte_offset;
    const long long offset = ask(tensor, names.storage_offset);
    const bool has_memory = offset >= 0 && address > 16 * (uint64_t)offset;
    return has_memory && ask(tensor, names.is_neg) == 0 ? described : NULL;
}

static bool is_plain(PyObject *tensor) {
    DLTensor room;
    return tensor == Py_None || describe_plain(tensor, &room);
}

static PyObject *layouts(PyObject *Py_UNUSED(module), PyObject *const *tensors, Py_ssize_t count) {
    int64_t facts[MOST_FACTS], *next = facts;
    for (Py_ssize_t i = 0; i < count; i++) {
        DLTensor room = {0};
        const DLTensor *t = tensors[i] == Py_None ? &room : describe_plain(tensors[i], &room);
        if (!t || t->ndim > ISODROP_MAX_RANK || 4 + 2 * t->ndim > facts + MOST_FACTS - next)
            return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
        *next++ = t->ndim;
        *next++ = t->dtype.code << 8 | t->dtype.bits;
        *next++ = (int64_t)t->device.device_type << 32 | (uint32_t)t->device.device_id;
        *next++ = ((uintptr_t)t->data + t->byte_offset) % 16 == 0;
        for (int axis = 0; axis < t->ndim; axis++) {
            *next++ = t->shape[axis];
            *next++ = t->strides[axis];
        }
    }
    return PyBytes_FromStringAndSize((char *)facts, (char *)next - (char *)facts);
}

/* Whether each of a tuple of probes, as _native.pyi describes them, has its usual result. */
static bool are_usual(PyObject *probes) {
    bool usual = true;
    for (Py_ssize_t i = 0; usual && i < PyTuple_Size(probes); i++) {
        PyObject *probe = PyTuple_GetItem(probes, i);
        PyObject *result = PyObject_CallNoArgs(PyTuple_GetItem(probe, 0));
        usual = result && PyObject_RichCompareBool(result, PyTuple_GetItem(probe, 1), Py_EQ) == 1;
        Py_XDECREF(result);
    }
    return usual;
}

static PyObject *all_usual(PyObject *Py_UNUSED(module), PyObject *probes) {
    const bool usual = are_usual(probes);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(usual);
}

/* ---- Reading a Draw */

/* The tensor that a draw was made for, and where the call's operands begin in it. */
typedef struct {
    int rank;
    int64_t shape[ISODROP_MAX_RANK], corner[ISODROP_MAX_RANK];
} extent;

static bool read_key_and_shard(call *c, PyObject *sequence, int rank, uint64_t *id_axes) {
    PyObject *tuple = PySequence_Tuple(sequence);
    if (!tuple)
        return false;
    const Py_ssize_t count = PyTuple_Size(tuple);
    const bool fits = count == ID_AXES || (count == ID_AXES + 1 + 2 * rank && count <= MOST);
    uint64_t numbers[MOST] = {0};
    for (Py_ssize_t i = 0; fits && i < count; i++)
        numbers[i] = PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(tuple, i));
    Py_DECREF(tuple);
    if (!fits)
        return refuse(c, PyExc_ValueError, "the draw was made for a tensor of another rank");
    c->given.draw = isodrop_at(numbers[SEED], numbers[SUBSEQUENCE], numbers[OFFSET]);
    c->given.draw.count = numbers[COUNT];
    c->given.draw.shared_axes = (uint32_t)numbers[SHARED_AXES]; /* the upper half is a label */
    *id_axes = numbers[ID_AXES];
    for (int axis = 0; count > ID_AXES && axis < rank; axis++) {
        c->given.draw.global_shape[axis] = (int64_t)numbers[ID_AXES + 1 + axis];
        c->given.draw.origin[axis] = (int64_t)numbers[ID_AXES + 1 + rank + axis];
    }
    return !PyErr_Occurred();
}

/* Reads Draw.state: the device key, if there is one, and then the ids of each axis that has ids. */
static bool read_state(call *c, PyObject *state, const extent *whole, uint64_t id_axes) {
    if (state == Py_None)
        return !id_axes || refuse(c, PyExc_ValueError, "the draw lacks its ids");
    isodrop_tensor values;
    if (!read_array(c, state, &values))
        return false;
    int64_t key_length = values.shape[0];
    for (int axis = 0; axis < whole->rank; axis++)
        key_length -= id_axes >> axis & 1 ? whole->shape[axis] : 0;
    if (!is_vector(&values, ISODROP_I64, values.shape[0]) ||
        (key_length != 0 && key_length != KEY_LENGTH))
        return refuse(c, PyExc_ValueError, "the draw's key and ids do not fit this tensor");
    c->given.draw.device_key = key_length ? values.data : NULL;
    int64_t start = key_length;
    for (int axis = 0; axis < whole->rank; axis++) {
        if (id_axes >> axis & 1 && whole->shape[axis]) {
            c->given.draw.ids[axis] = (const int64_t *)values.data + start;
            start += whole->shape[axis];
        }
    }
    return true;
}

/* Makes the draw describe the operands, which are the box of `whole` that begins at its corner. */
static void move_to_corner(isodrop_draw *draw, const extent *whole) {
    bool is_shard = false;
    for (int axis = 0; axis < whole->rank; axis++)
        is_shard |= draw->global_shape[axis] != 0;
    for (int axis = 0; axis < whole->rank; axis++) {
        if (!is_shard)
            draw->global_shape[axis] = whole->shape[axis];
        if (draw->ids[axis])
            draw->ids[axis] += whole->corner[axis];
        else
            draw->origin[axis] += whole->corner[axis];
    }
}

/* shape and corner are NULL unless the operands are only a box of what the draw was made for. */
static bool read_placed(call *c, PyObject *draw, PyObject *shape, PyObject *corner) {
    extent whole = {.rank = c->placed->rank};
    if (whole.rank > ISODROP_MAX_RANK)
        return refuse(c, PyExc_ValueError, "a tensor has a rank above 8");
    memcpy(whole.shape, c->placed->shape, sizeof whole.shape);
    PyObject *state = NULL, *numbers = NULL;
    uint64_t id_axes = 0;
    if ((corner && !(read_axes(c, shape, whole.shape) && read_axes(c, corner, whole.corner))) ||
        !PyArg_UnpackTuple(draw, "draw", 2, 2, &state, &numbers) ||
        !read_key_and_shard(c, numbers, whole.rank, &id_axes) ||
        !read_state(c, state, &whole, id_axes))
        return false;
    if (corner)
        move_to_corner(&c->given.draw, &whole);
    return true;
}

/* ---- Running it */

static bool perform_on_current_stream(const call *c) {
    void *stream = NULL;
    if (c->backend != ISODROP_CPU) {
        PyObject *handle = PyObject_CallFunction(given.raw_stream, "i", c->device);
        stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
        Py_XDECREF(handle);
    }
    return !PyErr_Occurred() && perform(c, stream);
}

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *args) {
    call c = {0};
    const char *name = NULL;
    PyObject *draw = NULL, *numbers = NULL, *operands = NULL, *shape = NULL, *corner = NULL;
    if (!PyArg_ParseTuple(args, "sO!OO!|OO", &name, &PyTuple_Type, &draw, &numbers, &PyList_Type,
                          &operands, &shape, &corner))
        return NULL;
    const bool done = read_function(&c, name) && read_operands(&c, operands) &&
                      read_placed(&c, draw, shape, corner) && read_numbers(&c, numbers) &&
                      perform_on_current_stream(&c);
    return done ? Py_NewRef(Py_None) : NULL;
}

/* The arguments of _native.dropout, and the fields of its `call`, a _Call of _ops.py. */
enum { X, BIAS, RESIDUAL, CALL };
enum { ITS_DRAW, P, DTYPE, TERMS };

static PyObject *new_result(PyObject *x, PyObject *dtype) {
    if (dtype == Py_None)
        return PyObject_CallFunctionObjArgs(given.empty_like, x, NULL);
    PyObject *args = PyTuple_Pack(1, x), *keywords = Py_BuildValue("{sO}", "dtype", dtype);
    PyObject *y = args && keywords ? PyObject_Call(given.empty_like, args, keywords) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(keywords);
    return y;
}

/* Launches dropout and returns its result. The caller has checked that all tensors are plain. */
static PyObject *dropped(PyObject *const *args) {
    const bool has_terms = args[BIAS] != Py_None || args[RESIDUAL] != Py_None;
    call c = {.tag = has_terms ? CALL_BIAS_DROPOUT_ADD : CALL_TRAIN,
              .given.p = PyFloat_AsDouble(PyTuple_GetItem(args[CALL], P)),
              .placed = &c.storage[AT_X]};
    PyObject *y = PyErr_Occurred() ? NULL : new_result(args[X], PyTuple_GetItem(args[CALL], DTYPE));
    const bool read = y && read_operand(&c, args[X], AT_X) &&
                      (args[BIAS] == Py_None || read_operand(&c, args[BIAS], AT_A)) &&
                      (args[RESIDUAL] == Py_None || read_operand(&c, args[RESIDUAL], AT_B)) &&
                      read_operand(&c, y, AT_OUT);
    if (read && read_placed(&c, PyTuple_GetItem(args[CALL], ITS_DRAW), NULL, NULL) &&
        perform_on_current_stream(&c))
        return y;
    Py_XDECREF(y);
    return NULL;
}

static bool takes(PyObject *probes, PyObject *const *args) {
    PyObject *state = PyTuple_GetItem(PyTuple_GetItem(args[CALL], ITS_DRAW), 0);
    return are_usual(probes) && is_plain(args[X]) && is_plain(args[BIAS]) &&
           is_plain(args[RESIDUAL]) && is_plain(state);
}

static bool has_count(Py_ssize_t count, Py_ssize_t wanted) {
    if (count != wanted)
        PyErr_Format(PyExc_TypeError, "%zd arguments were given in place of %zd", count, wanted);
    return count == wanted;
}

static PyObject *dropout(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (!has_count(count, CALL + 1))
        return NULL;
    if (takes(given.forward_probes, args))
        return dropped(args);
    return PyErr_Occurred() ? NULL
                            : PyObject_CallFunctionObjArgs(given.by_operator, args[X], args[BIAS],
                                                           args[RESIDUAL], args[CALL], NULL);
}

static PyObject *forward(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (!has_count(count, CALL + 2) || PyObject_SetAttr(args[0], names.call, args[1 + CALL]) < 0)
        return NULL;
    return dropout(module, args + 1, count - 1);
}

/* With no bias and no residual, backward is the same operation as forward. */
static PyObject *backward(PyObject *ctx, PyObject *dy) {
    PyObject *const args[] = {dy, Py_None, Py_None, PyObject_GetAttr(ctx, names.call)};
    PyObject *result = NULL;
    if (!args[CALL])
        return NULL;
    if (PyTuple_GetItem(args[CALL], TERMS) == Py_None && takes(given.backward_probes, args))
        result = Py_BuildValue("NOOO", dropped(args), Py_None, Py_None, Py_None);
    else if (!PyErr_Occurred())
        result = PyObject_CallFunctionObjArgs(given.gradients, ctx, dy, NULL);
    Py_DECREF(args[CALL]);
    return result;
}

static PyObject *set_up(PyObject *Py_UNUSED(module), PyObject *args) {
    static PyMethodDef method = {"backward", backward, METH_O, NULL};
    if (!PyArg_UnpackTuple(args, "set_up", 7, 7, &given.plain_types, &given.empty_like,
                           &given.raw_stream, &given.by_operator, &given.gradients,
                           &given.forward_probes, &given.backward_probes))
        return NULL;
    Py_XDECREF(given.all);
    given.all = Py_NewRef(args);
    return PyDescr_NewMethod(&PyBaseObject_Type, &method);
}

#define FAST(function)                                                                             \
    { #function, (PyCFunction)(void (*)(void))(function), METH_FASTCALL, NULL }

PyMethodDef pytorch_functions[] = {{"set_up", set_up, METH_VARARGS, NULL},
                                   {"all_usual", all_usual, METH_O, NULL},
                                   {"launch", launch, METH_VARARGS, NULL},
                                   {"walk", walk, METH_O, NULL},
                                   {"fetch", fetch, METH_VARARGS, NULL},
                                   FAST(layouts),
                                   FAST(dropout),
                                   FAST(forward),
                                   {NULL, NULL, 0, NULL}};
