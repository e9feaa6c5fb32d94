#include "arguments.h"

bool is_vector(const isodrop_tensor *tensor, isodrop_dtype dtype, int64_t length) {
    return tensor->dtype == (int32_t)dtype && tensor->rank == 1 && tensor->shape[0] == length &&
           (length <= 1 || tensor->strides[0] == 1);
}

static bool is_key(const call *c, const isodrop_tensor *tensor) {
    return is_vector(tensor, ISODROP_I64, 3) ||
           refuse(c, PyExc_ValueError, "a key in an array must be 3 adjacent int64 values");
}

bool read_axes(const call *c, PyObject *tuple, int64_t *axes) {
    const Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank > ISODROP_MAX_RANK)
        return refuse(c, PyExc_ValueError, "a shape or an origin has a rank above 8");
    int overflow = 0;
    for (Py_ssize_t axis = 0; axis < rank && !overflow && !PyErr_Occurred(); axis++)
        axes[axis] = PyLong_AsLongLongAndOverflow(PyTuple_GetItem(tuple, axis), &overflow);
    return overflow ? refuse(c, PyExc_ValueError, "a number does not fit in 64 bits")
                    : !PyErr_Occurred();
}

/* (bytes, shape) or (int32 words, shape, first word) */
static bool read_bit_mask(call *c, PyObject *tuple, size_t place) {
    isodrop_tensor *mask = &c->storage[place];
    PyObject *capsule = NULL, *lengths = NULL;
    int64_t shape[ISODROP_MAX_RANK] = {0};
    long long word = -1;
    if (!PyArg_ParseTuple(tuple, "OO|L", &capsule, &lengths, &word) ||
        !read_operand(c, capsule, place) || !read_axes(c, lengths, shape))
        return false;
    const int rank = (int)PyTuple_Size(lengths);
    int64_t bits = 1;
    bool overflow = false;
    for (int axis = 0; axis < rank; axis++)
        overflow |= __builtin_mul_overflow(bits, shape[axis], &bits);
    if (word >= 0) {
        if (overflow || !is_vector(mask, ISODROP_I32, mask->shape[0]) ||
            bits / 32 + (bits % 32 > 0) > mask->shape[0] - word)
            return refuse(c, PyExc_ValueError, "mask: the bits do not fit in these words");
        mask->data = (int32_t *)mask->data + word;
    } else if (overflow || !is_vector(mask, ISODROP_U8, bits / 8 + (bits % 8 > 0))) {
        return refuse(c, PyExc_ValueError, "mask: n bits need ceil(n / 8) adjacent uint8 values");
    }
    *mask = isodrop_dense(mask->data, ISODROP_BIT, rank, shape);
    return true;
}

bool read_function(call *c, const char *name) {
    for (c->tag = 0; c->tag < FUNCTIONS; c->tag++)
        if (strcmp(name, functions[c->tag].name) == 0)
            return true;
    PyErr_Format(PyExc_ValueError, "isodrop_%s: there is no such operation", name);
    return false;
}

/* Checks the shape of row_keys. The library gets only their address, and so cannot. */
static bool is_key_for_each_row(const call *c, const isodrop_tensor *keys) {
    const int last = c->placed->rank - 1;
    for (int axis = 0; axis < last && axis < ISODROP_MAX_RANK; axis++)
        if (c->placed->shape[axis] == 0)
            return true; /* with no row, no key is read */
    bool fits = keys->dtype == ISODROP_I64 && keys->rank == last + 1 && last < ISODROP_MAX_RANK;
    uint64_t stride = 1;
    for (int axis = last; fits && axis >= 0; stride *= (uint64_t)keys->shape[axis--])
        fits = keys->shape[axis] == (axis == last ? 3 : c->placed->shape[axis]) &&
               (keys->shape[axis] == 1 || (uint64_t)keys->strides[axis] == stride);
    return fits ||
           refuse(c, PyExc_ValueError, "row_keys: must be contiguous int64, of shape rows + (3,)");
}

bool read_operands(call *c, PyObject *list) {
    const isodrop_tensor **operand = c->given.operand;
    const parameter *const parameters = functions[c->tag].parameters, *first_needed = parameters;
    while (first_needed->kind < READS)
        first_needed++;
    c->placed = &c->storage[first_needed->place];
    Py_ssize_t next = 0;
    for (const parameter *p = parameters; p->kind != END; p++) {
        if (p->kind < KEYS)
            continue;
        PyObject *item = next < PyList_Size(list) ? PyList_GetItem(list, next++) : Py_None;
        if (item == Py_None && p->kind >= READS)
            return refuse(c, PyExc_TypeError, "an array is missing");
        if (item == Py_None)
            continue;
        if (!(PyTuple_Check(item) ? read_bit_mask : read_operand)(c, item, p->place))
            return false;
    }
    if (c->tag == CALL_ADVANCE)
        return is_key(c, operand[AT_X]) && (!operand[AT_OUT] || is_key(c, operand[AT_OUT]));
    return !operand[AT_KEYS] || is_key_for_each_row(c, operand[AT_KEYS]);
}

/* The tuple has the ids, or None, for each axis of c->placed. */
static bool read_ids(call *c, PyObject *tuple) {
    for (Py_ssize_t axis = 0; axis < PyTuple_Size(tuple) && axis < ISODROP_MAX_RANK; axis++) {
        PyObject *item = PyTuple_GetItem(tuple, axis);
        isodrop_tensor ids;
        if (item == Py_None)
            continue;
        if (!read_array(c, item, &ids))
            return false;
        const int64_t length = c->placed->shape[axis];
        if (length == 0 && ids.rank == 1 && ids.shape[0] == 0)
            continue; /* of any type, since an array made from an empty list holds floats */
        if (!is_vector(&ids, ISODROP_I64, length))
            return refuse(c, PyExc_ValueError, "ids: an axis of length n needs n adjacent int64");
        c->given.draw.ids[axis] = ids.data;
    }
    return !PyErr_Occurred();
}

bool read_draw(call *c, PyObject *tuple) {
    unsigned long long seed = 0, subsequence = 0, offset = 0, count = 0;
    unsigned shared_axes = 0;
    PyObject *device_key = Py_None, *global_shape = NULL, *origin = NULL, *ids = NULL;
    if (!PyArg_ParseTuple(tuple, "|KKKKIOOOO", &seed, &subsequence, &offset, &count, &shared_axes,
                          &device_key, &global_shape, &origin, &ids))
        return false;
    c->given.draw = isodrop_at(seed, subsequence, offset);
    c->given.draw.count = count;
    c->given.draw.shared_axes = shared_axes;
    if (device_key != Py_None) {
        isodrop_tensor key;
        if (!read_array(c, device_key, &key) || !is_key(c, &key))
            return false;
        c->given.draw.device_key = key.data;
    }
    return !ids || (read_axes(c, global_shape, c->given.draw.global_shape) &&
                    read_axes(c, origin, c->given.draw.origin) && read_ids(c, ids));
}

static bool read_number(call *c, const parameter *p, PyObject *number) {
    void *field = (char *)&c->given + p->place;
    int overflow = 0;
    if (p->kind == REAL)
        *(double *)field = PyFloat_AsDouble(number);
    else
        *(int64_t *)field = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow)
        PyErr_Format(PyExc_ValueError, "isodrop_%s: %s: it does not fit in 64 bits",
                     functions[c->tag].name, p->name);
    return !PyErr_Occurred();
}

bool read_numbers(call *c, PyObject *tuple) {
    Py_ssize_t next = 0;
    for (const parameter *p = functions[c->tag].parameters; p->kind != END; p++) {
        if (p->kind != REAL && p->kind != INTEGER)
            continue;
        PyObject *number = PyTuple_GetItem(tuple, next++);
        if (!number || !read_number(c, p, number))
            return false;
    }
    return true;
}
