/* Runs a plan's operation over one segment whose words are ready. */
#include "body.h"
#include "transfer.h"

#include "masks.h"

/* What a loop reads. All of it is contiguous, and 16-bit inputs have been widened. */
typedef struct arguments {
    size_t count;
    const void *inputs[TENSORS];
    const uint32_t *words[MOST_WORDS];
    uint32_t threshold;
} arguments;

typedef void loop(const plan *plan, const arguments *a, void *out);

/* Whether the formula takes x as it is stored, and not as a value. */
ALWAYS_INLINE bool reads_patterns(operation row) {
    return row.inputs && row.result == PATTERN && row.pairing == SAME;
}

/* The type of what a loop writes for an OUT of this type: 16-bit values are narrowed afterwards. */
ALWAYS_INLINE isodrop_dtype made_type(operation row, isodrop_dtype out) {
    return row.result != PATTERN && dtype_size(out) == 2 ? ISODROP_F32 : out;
}

ALWAYS_INLINE bool has_loop(operation row, isodrop_dtype made, size_t real_size) {
    const unsigned types = row.result == PATTERN ? row.types
                           : row.types & HALVES  ? (row.types & ~HALVES) | 1 << ISODROP_F32
                                                 : row.types;
    return row.result != NO_RESULT && types >> made & 1 &&
           (made == ISODROP_F64) == (real_size == 8);
}

/* clang-format off */
#define EVERY_TYPE(DO, name)                                                                       \
    DO(ISODROP_F32, name) DO(ISODROP_F64, name) DO(ISODROP_F16, name) DO(ISODROP_BF16, name)       \
    DO(ISODROP_I32, name) DO(ISODROP_I64, name) DO(ISODROP_U32, name) DO(ISODROP_U8, name)
/* clang-format on */

ALWAYS_INLINE uint64_t load_pattern(const void *from, size_t i, size_t size) {
    return size == 2   ? ((const uint16_t *)from)[i]
           : size == 4 ? ((const uint32_t *)from)[i]
                       : ((const uint64_t *)from)[i];
}

ALWAYS_INLINE void store_result(operation row, void *out, size_t i, isodrop_dtype dtype,
                                uint64_t pattern) {
    (void)row;
    if (dtype_size(dtype) == 1)
        ((uint8_t *)out)[i] = (uint8_t)pattern;
    else if (dtype_size(dtype) == 2)
        ((uint16_t *)out)[i] = (uint16_t)pattern;
    else if (dtype_size(dtype) == 4)
        ((uint32_t *)out)[i] = (uint32_t)pattern;
    else
        ((uint64_t *)out)[i] = pattern;
}

#define REAL float
#define REALS f32
#define NAMED(name) name##32
#include "loops.h"

#define REAL double
#define REALS f64
#define NAMED(name) name##64
#include "loops.h"

typedef struct workspace {
    buffer operands[TENSORS];
    buffer raw; /* 16-bit elements and masks, as they are stored */
} workspace;

/* Nothing else writes to the buffer of an absent operand, so once is enough. */
static void workspace_start(workspace *w, const plan *plan) {
    for (int operand = BIAS; operand <= RESIDUAL; operand++) {
        if (plan->data[operand] || !(operations[plan->op].inputs >> operand & 1))
            continue;
        const size_t n = least(plan->count, SEGMENT);
        if (plan->dtypes[OUT] == ISODROP_F64) {
            EACH(i, n) w->operands[operand].f64[i] = ELEMENT_ABSENT;
        } else {
            EACH(i, n) w->operands[operand].f32[i] = ELEMENT_ABSENT;
        }
    }
}

static void compute(const plan *plan, const segment *s, workspace *w, void *out) {
    const operation row = operations[plan->op];
    arguments a = {.count = s->count};
    a.threshold = row.source == STORED_KEEP ? STORED_THRESHOLD : plan->threshold;
    memcpy(a.words, s->words, sizeof a.words);
    for (int operand = X; operand <= RESIDUAL; operand++) {
        const size_t size = plan_element_size(plan, operand);
        buffer *own = &w->operands[operand];
        a.inputs[operand] = own;
        if (plan->data[operand] && size == 2 && !reads_patterns(row))
            widen(plan->dtypes[operand], own->f32, fetch(plan, s, operand, 2, &w->raw), s->count);
        else if (plan->data[operand])
            a.inputs[operand] = fetch(plan, s, operand, size, own);
    }
    const isodrop_dtype dtype = plan->dtypes[OUT];
    const bool narrows = made_type(row, dtype) != dtype;
    (dtype == ISODROP_F64 ? loops64 : loops32)[plan->op](plan, &a, narrows ? w->raw.f32 : out);
    if (narrows)
        narrow(dtype, out, w->raw.f32, s->count);
}

/* Every input is read before the mask is written, since either output may be an input. */
static void run_segment(const plan *plan, segment *s, workspace *w) {
    if (operations[plan->op].source == STORED_KEEP)
        s->words[0] = read_mask(plan, s, w->operands[MASK].u32, &w->raw);
    if (plan->data[OUT]) {
        const size_t size = plan_element_size(plan, OUT);
        void *out = destination(plan, s, OUT, size, &w->operands[OUT]);
        compute(plan, s, w, out);
        deliver(plan, s, OUT, size, out);
    }
    if (plan->data[MASK] && plan_writes_mask(plan))
        write_mask(plan, s, &w->operands[MASK]);
}
