/* _native.fetch, Loader's loop over its items.
 *
 * It is in C for speed: fetching a small image takes some 40 microseconds, and seeding the
 * generators from Python would add an eighth to that. */
#include "call.h"

/* An item's words: the states of three Mersenne Twisters, and then torch.initial_seed(). */
enum { STATE = 624, TORCH = 0, NUMPY = STATE, PYTHON = 2 * STATE, SEED = 3 * STATE };
enum { WORDS = SEED + 4 };

/* The items whose words are drawn in one call of the library. */
enum { GROUP = 16 };

typedef struct {
    isodrop_context *context;
    unsigned long long seed, subsequence;
    Py_buffer torch_seed, torch_words, numpy, python;
    unsigned position;
    PyObject *then;
    uint32_t (*words)[WORDS]; /* for a group */
} seeding;

static void write_states(const seeding *s, const uint32_t words[WORDS]) {
    uint64_t *torch = s->torch_words.buf;
    uint32_t *numpy = s->numpy.buf, *python = s->python.buf;
    memcpy(s->torch_seed.buf, words + SEED, sizeof(uint64_t));
    for (int i = 0; i < STATE; i++)
        torch[i] = words[TORCH + i];
    memcpy(numpy, words + NUMPY, STATE * sizeof *words);
    memcpy(python + 1, words + PYTHON, STATE * sizeof *words);
    numpy[STATE] = python[0] = s->position;
}

/* Draws the words of up to GROUP items, from indices[first] on. */
static bool draw_group(const seeding *s, PyObject *indices, Py_ssize_t first) {
    int64_t ids[GROUP], rows = 0;
    isodrop_draw draw = isodrop_at(s->seed, s->subsequence, 0);
    for (; rows < GROUP && first + rows < PyTuple_Size(indices); rows++) {
        ids[rows] = PyLong_AsLongLong(PyTuple_GetItem(indices, first + rows));
        if (PyErr_Occurred())
            return false;
        if (ids[rows] >= draw.global_shape[0]) /* an index is below a length, so the sum fits */
            draw.global_shape[0] = ids[rows] + 1;
    }
    draw.global_shape[1] = WORDS;
    draw.ids[0] = ids;
    const isodrop_tensor words = isodrop_matrix(s->words, ISODROP_U32, rows, WORDS, WORDS);
    if (isodrop_bits(s->context, &draw, &words) == ISODROP_OK)
        return true;
    PyErr_SetString(PyExc_ValueError, isodrop_last_error());
    return false;
}

static bool seed_from(const seeding *s, const uint32_t words[WORDS]) {
    write_states(s, words);
    for (Py_ssize_t i = 0; i < PyTuple_Size(s->then); i++) {
        PyObject *result = PyObject_CallNoArgs(PyTuple_GetItem(s->then, i));
        if (!result)
            return false;
        Py_DECREF(result);
    }
    return true;
}

static PyObject *items_of(const seeding *s, PyObject *dataset, PyObject *indices) {
    PyObject *items = PyList_New(0);
    for (Py_ssize_t i = 0; items && i < PyTuple_Size(indices); i++) {
        const bool is_seeded =
            (i % GROUP > 0 || draw_group(s, indices, i)) && seed_from(s, s->words[i % GROUP]);
        PyObject *item = is_seeded ? PyObject_GetItem(dataset, PyTuple_GetItem(indices, i)) : NULL;
        if (!item || PyList_Append(items, item) < 0)
            Py_CLEAR(items);
        Py_XDECREF(item);
    }
    return items;
}

PyObject *fetch(PyObject *Py_UNUSED(module), PyObject *args) {
    seeding s = {0};
    PyObject *dataset = NULL, *indices = NULL, *items = NULL;
    if (!PyArg_ParseTuple(args, "OO!KK(w*w*w*w*)IO!", &dataset, &PyTuple_Type, &indices, &s.seed,
                          &s.subsequence, &s.torch_seed, &s.torch_words, &s.numpy, &s.python,
                          &s.position, &PyTuple_Type, &s.then))
        return NULL;
    const Py_ssize_t narrow = (STATE + 1) * sizeof(uint32_t), wide = sizeof(uint64_t);
    if (s.torch_seed.len != wide || s.torch_words.len != STATE * wide || s.numpy.len != narrow ||
        s.python.len != narrow)
        PyErr_SetString(PyExc_ValueError, "the memory of a generator has the wrong size");
    else if (!(s.words = PyMem_Malloc(GROUP * sizeof *s.words)))
        PyErr_NoMemory();
    else if (isodrop_open(ISODROP_CPU, 0, &s.context) != ISODROP_OK ||
             isodrop_set_threads(s.context, 1) != ISODROP_OK)
        PyErr_SetString(PyExc_RuntimeError, isodrop_last_error());
    else
        items = items_of(&s, dataset, indices);
    isodrop_close(s.context);
    PyMem_Free(s.words);
    PyBuffer_Release(&s.torch_seed);
    PyBuffer_Release(&s.torch_words);
    PyBuffer_Release(&s.numpy);
    PyBuffer_Release(&s.python);
    return items;
}
