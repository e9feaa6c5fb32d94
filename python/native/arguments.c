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
static bool read_bit_mask(call *c, PyObject *tuple, isodrop_tensor *mask) {
    PyObject *capsule = NULL, *lengths = NULL;
    int64_t shape[ISODROP_MAX_RANK] = {0};
    long long word = -1;
    if (!PyArg_ParseTuple(tuple, "OO|L", &capsule, &lengths, &word) ||
        !read_array(c, capsule, mask) || !read_axes(c, lengths, shape))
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

bool read_operands(call *c, PyObject *list) {
    for (Py_ssize_t i = 0; i < PyList_Size(list) && i < MAX_OPERANDS; i++) {
        PyObject *item = PyList_GetItem(list, i);
        if (item == Py_None)
            continue;
        if (!(PyTuple_Check(item) ? read_bit_mask : read_array)(c, item, &c->storage[i]))
            return false;
        c->operand[i] = &c->storage[i];
    }
    if (!c->operand[0])
        return refuse(c, PyExc_TypeError, "an array is missing");
    return !named(c, "advance") ||
           (is_key(c, c->operand[0]) && (!c->operand[1] || is_key(c, c->operand[1])));
}

/* A capsule or None for each axis of the first operand. */
static bool read_ids(call *c, PyObject *tuple) {
    for (Py_ssize_t axis = 0; axis < PyTuple_Size(tuple) && axis < ISODROP_MAX_RANK; axis++) {
        PyObject *item = PyTuple_GetItem(tuple, axis);
        isodrop_tensor ids;
        if (item == Py_None)
            continue;
        if (!read_array(c, item, &ids))
            return false;
        const int64_t length = c->operand[0]->shape[axis];
        if (length == 0 && ids.rank == 1 && ids.shape[0] == 0)
            continue; /* of any type, since an array made from an empty list holds floats */
        if (!is_vector(&ids, ISODROP_I64, length))
            return refuse(c, PyExc_ValueError, "ids: an axis of length n needs n adjacent int64");
        c->draw.ids[axis] = ids.data;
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
    c->draw = isodrop_at(seed, subsequence, offset);
    c->draw.count = count;
    c->draw.shared_axes = shared_axes;
    if (device_key != Py_None) {
        isodrop_tensor key;
        if (!read_array(c, device_key, &key) || !is_key(c, &key))
            return false;
        c->draw.device_key = key.data;
    }
    return !ids || (read_axes(c, global_shape, c->draw.global_shape) &&
                    read_axes(c, origin, c->draw.origin) && read_ids(c, ids));
}

bool read_numbers(call *c, PyObject *tuple) {
    int to_the_end = 0;
    double *real = c->real;
    if (!named(c, "uniform_int"))
        return PyArg_ParseTuple(tuple, "|dddd", &real[0], &real[1], &real[2], &real[3]);
    if (!PyArg_ParseTuple(tuple, "LLp", &c->integer[0], &c->integer[1], &to_the_end))
        return false;
    c->to_the_end = to_the_end;
    if (!to_the_end || c->operand[0]->dtype == ISODROP_I64)
        return true;
    PyErr_Format(PyExc_ValueError,
                 "isodrop_%s: lo, hi: the range [%lld, %llu) needs the dtype int64", c->name,
                 c->integer[0], 1ULL << 63);
    return false;
}
