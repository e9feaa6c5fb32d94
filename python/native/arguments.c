#include "arguments.h"

static PyObject *beyond_int64; /* 2^63 */

bool start_arguments(void) {
    beyond_int64 = PyLong_FromUnsignedLongLong(1ULL << 63);
    return beyond_int64 != NULL;
}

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
    for (Py_ssize_t axis = 0; axis < rank && !PyErr_Occurred(); axis++)
        axes[axis] = PyLong_AsLongLong(PyTuple_GetItem(tuple, axis));
    return !PyErr_Occurred();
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

/* What an operation calls its numbers, and what to do in place of giving an array for one. */
typedef struct {
    const char *operation, *names[4], *remedy;
} parameters;

static parameters parameters_of(const call *c) {
    static const char *const in_parts = "make a call for each part that shares a value, with "
                                        "global_shape and origin or ids";
    const parameters known[] = {
        {"uniform", {"lo", "hi"}, "draw in [0, 1), then scale and shift the result"},
        {"uniform_int", {"lo", "hi"}, in_parts},
        {"normal", {"mean", "std"}, "draw with mean 0 and std 1, then scale and shift the result"},
        {"log_normal", {"mean", "std"}, "draw normal values, scale and shift them, and take exp"},
        {"exponential", {"mean"}, "draw with mean 1, then scale the result"},
        {"truncated_normal", {"mean", "std", "lo", "hi"}, in_parts},
        {"threshold", {"threshold", "low", "high"}, "use where(x < threshold, low, high)"},
        {"fill", {"value"}, "assign the array to the output"}};
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++)
        if (named(c, known[i].operation))
            return known[i];
    return (parameters){c->name, {"p"}, "make a mask with uniform(key, shape) >= p, and apply it"};
}

/* Replaces the exception of a failed conversion with one that names the parameter, unless the
 * value is a single number that has its own reason, as a tensor with no data has. */
static bool refuse_number(const call *c, Py_ssize_t index, PyObject *value) {
    PyObject *kind = NULL, *error = NULL, *traceback = NULL;
    const bool wrong_type = PyErr_ExceptionMatches(PyExc_TypeError);
    PyErr_Fetch(&kind, &error, &traceback);
    const bool is_array = PyObject_Length(value) >= 0 && !PyUnicode_Check(value);
    PyErr_Restore(kind, error, traceback);
    const parameters known = parameters_of(c);
    if (is_array)
        PyErr_Format(
            PyExc_TypeError,
            "isodrop_%s: %s: must be one number, not an array; for a value that varies, %s",
            c->name, known.names[index], known.remedy);
    else if (wrong_type)
        PyErr_Format(PyExc_TypeError, "isodrop_%s: %s: must be %s, not %R", c->name,
                     known.names[index], named(c, "uniform_int") ? "an integer" : "a real number",
                     (PyObject *)Py_TYPE(value));
    return false;
}

/* For Python's own integers. */
static bool read_range(call *c, PyObject *lo, PyObject *hi) {
    int lo_overflows = 0, hi_overflows = 0;
    c->integer[0] = PyLong_AsLongLongAndOverflow(lo, &lo_overflows);
    c->integer[1] = PyLong_AsLongLongAndOverflow(hi, &hi_overflows);
    c->to_the_end = hi_overflows && PyObject_RichCompareBool(hi, beyond_int64, Py_EQ) == 1;
    const char *fault = NULL;
    if (lo_overflows || (hi_overflows && !c->to_the_end))
        fault = PyObject_RichCompareBool(lo, hi, Py_GE) == 1
                    ? "is empty"
                    : "does not fit in 64 bits, which hold [-2**63, 2**63)";
    else if (c->to_the_end && c->operand[0]->dtype != ISODROP_I64)
        fault = "needs the dtype int64";
    if (fault)
        PyErr_Format(PyExc_ValueError, "isodrop_%s: lo, hi: the range [%S, %S) %s", c->name, lo, hi,
                     fault);
    return !fault;
}

static bool read_integers(call *c, PyObject *tuple) {
    PyObject *given[2] = {NULL}, *ends[2] = {NULL};
    bool read = PyArg_ParseTuple(tuple, "OO", &given[0], &given[1]);
    for (int i = 0; i < 2 && read; i++) {
        ends[i] = PyNumber_Index(given[i]);
        read = ends[i] || refuse_number(c, i, given[i]);
    }
    read = read && read_range(c, ends[0], ends[1]);
    Py_XDECREF(ends[0]);
    Py_XDECREF(ends[1]);
    return read;
}

static bool read_reals(call *c, PyObject *tuple) {
    const Py_ssize_t count = PyTuple_Size(tuple), most = sizeof c->real / sizeof c->real[0];
    for (Py_ssize_t i = 0; i < count && i < most; i++) {
        PyObject *value = PyTuple_GetItem(tuple, i);
        c->real[i] = PyFloat_AsDouble(value);
        if (c->real[i] == -1 && PyErr_Occurred())
            return refuse_number(c, i, value);
    }
    return count >= 0;
}

bool read_numbers(call *c, PyObject *tuple) {
    return (named(c, "uniform_int") ? read_integers : read_reals)(c, tuple);
}

PyObject *unreadable(const call *c) {
    if (PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_Clear();
        refuse(c, PyExc_ValueError, "a number does not fit in 64 bits");
    }
    return NULL;
}
