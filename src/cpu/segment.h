/* Runs a plan's operation over one segment whose words are ready. */
#include "body.h"
#include "transfer.h"

#include "masks.h"

#define REAL float
#define REALS f32
#define NAMED(name) name##32
#define RANGED(range, w0, w1) isodrop_ranged32(range, w0)
#include "reals.h"

#define REAL double
#define REALS f64
#define NAMED(name) name##64
#define RANGED(range, w0, w1) isodrop_ranged64(range, w0, w1)
#include "reals.h"

typedef struct workspace {
    buffer operands[TENSORS];
    buffer raw; /* 16-bit elements and masks, as they are stored */
} workspace;

/* Nothing else writes to the buffer of an absent operand, so once is enough. */
static void workspace_start(workspace *w, const plan *plan) {
    for (int operand = BIAS; plan->op == OP_FUSED && operand <= RESIDUAL; operand++) {
        const size_t n = plan->data[operand] ? 0 : least(plan->count, SEGMENT);
        if (plan->dtype == ISODROP_F64) {
            EACH(i, n) w->operands[operand].f64[i] = ELEMENT_ABSENT;
        } else {
            EACH(i, n) w->operands[operand].f32[i] = ELEMENT_ABSENT;
        }
    }
}

static void compute_floats(const plan *plan, const segment *s, workspace *w, size_t size, void *y) {
    const void *inputs[TENSORS];
    for (int operand = X; operand <= RESIDUAL; operand++) {
        buffer *own = &w->operands[operand];
        inputs[operand] = own;
        if (plan->data[operand] && size == 2)
            widen(plan->dtype, own->f32, fetch(plan, s, operand, size, &w->raw), s->count);
        else if (plan->data[operand])
            inputs[operand] = fetch(plan, s, operand, size, own);
    }
    if (size == 8) {
        compute64(plan, s, inputs, y);
    } else if (size == 4) {
        compute32(plan, s, inputs, y);
    } else {
        compute32(plan, s, inputs, w->raw.f32);
        narrow(plan->dtype, y, w->raw.f32, s->count);
    }
}

static void compute_integers(const plan *plan, const segment *s, size_t size, void *y) {
    const uint32_t *w0 = s->words[0], *w1 = s->words[1], *w2 = s->words[2], *w3 = s->words[3];
    const uint64_t lo = plan->values.lo, span = plan->values.span;
    const size_t n = s->count;
    uint64_t *y64 = y;
    uint32_t *y32 = y;
    uint8_t *y8 = y;
    if (plan->words == 4) {
        EACH(i, n) y64[i] = lo + isodrop_below64(span, w0[i], w1[i], w2[i], w3[i]);
    } else if (size == 8) {
        EACH(i, n) y64[i] = lo + isodrop_below32(span, w0[i], w1[i]);
    } else if (size == 4) {
        EACH(i, n) y32[i] = (uint32_t)(lo + isodrop_below32(span, w0[i], w1[i]));
    } else {
        EACH(i, n) y8[i] = (uint8_t)(lo + isodrop_below32(span, w0[i], w1[i]));
    }
}

/* Returns where the output's elements now are. */
static inline const void *compute(const plan *plan, const segment *s, workspace *w, size_t size) {
    if (plan->op == OP_BITS)
        return s->words[0];
    if (plan->op == OP_COPY)
        return fetch(plan, s, X, size, &w->operands[X]);
    void *y = destination(plan, s, OUT, size, &w->operands[OUT]);
    if (plan->op == OP_INTEGER)
        compute_integers(plan, s, size, y);
    else
        compute_floats(plan, s, w, size, y);
    return y;
}

/* Every input is read before the mask is written, since either output may be an input. */
static void run_segment(const plan *plan, segment *s, workspace *w) {
    const size_t size = dtype_size(plan->dtype);
    if (plan->op == OP_MASKED)
        s->words[0] = read_mask(plan, s, w->operands[MASK].u32, &w->raw);
    if (plan->op != OP_MASK)
        deliver(plan, s, OUT, size, compute(plan, s, w, size));
    if (plan->mask != MASK_NONE && plan->op != OP_MASKED)
        write_mask(plan, s, &w->operands[MASK]);
}
