/* The walk of isodrop_categorical. A thread takes whole rows, and each row in chunks. A vector loop
 * puts a group of entries through the sieve (see scores.h). Only if some of them pass is the group
 * examined one entry at a time. */
#include "../core/scores.h"
#include "body.h"

enum { CHUNK = SEGMENT, GROUP = 64 };

typedef struct chooser {
    const plan *plan;
    const plan_axis *along; /* the last axis */
    generator generator;
    /* For the current row. */
    uint64_t at[OPERANDS];
    double factor;
    winner best;
    float slope, offset;
    /* For the current chunk. */
    _Alignas(LINE) float logits[CHUNK];
    _Alignas(LINE) uint32_t words[CHUNK + 4 * LANES + 4];
} chooser;

/* An estimate of 2^y that is up to 7% too high, made by reading y as a float's bit pattern. That
 * interpolates linearly between the powers of two. y is capped at 1, where every entry already
 * passes the sieve. A NaN also becomes 1, and so passes. */
ALWAYS_INLINE float power_bound(float y) {
    const float lowered = y < 1 ? y : 1, held = lowered > -100 ? lowered : -100;
    return isodrop_f32_of_((uint32_t)(int32_t)(held * 0x1p23F + 127 * 0x1p23F));
}

ALWAYS_INLINE bool passes(float logit, uint32_t w0, float slope, float offset) {
    return passes_sieve(power_bound(logit * slope + offset), w0) & (logit != -INFINITY);
}

static inline double real_at(const plan *plan, int operand, uint64_t at) {
    const uint64_t pattern =
        load_pattern(plan->data[operand], (ptrdiff_t)at, plan_element_size(plan, operand));
    return real64_of(pattern, plan->dtypes[operand]);
}

/* Converts logits to float for the sieve. A finite F64 logit below float's range is clamped, since
 * as minus infinity it would never be chosen. */
ALWAYS_INLINE void narrow_logits(float *to, const void *from, uint64_t step, size_t count,
                                 isodrop_dtype dtype) {
    EACH(i, count) {
        const uint64_t pattern = load_pattern(from, (ptrdiff_t)(i * step), dtype_size(dtype));
        const double wide = isodrop_f64_of_(pattern);
        const bool is_vast = (dtype == ISODROP_F64) & (wide < -0x1p127) & (wide > -INFINITY);
        to[i] = is_vast ? -0x1p127F : real32_of(pattern, dtype);
    }
}

static const float *fetch_logits(chooser *c, uint64_t first, size_t count) {
    const isodrop_dtype dtype = c->plan->dtypes[X];
    const uint64_t step = c->along->strides[X];
    const void *from =
        (const char *)c->plan->data[X] + (ptrdiff_t)((c->at[X] + first * step) * dtype_size(dtype));
    if (step != 1)
        WITH_TYPE(dtype, narrow_logits, c->logits, from, step, count);
    else if (dtype == ISODROP_F32)
        return from;
    else if (dtype == ISODROP_F16)
        widen(c->logits, from, count);
    else
        WITH_TYPE(dtype, narrow_logits, c->logits, from, 1, count);
    return c->logits;
}

static const uint32_t *draw_chunk(chooser *c, uint64_t first, size_t count) {
    const isodrop_key key = c->generator.key;
    if (c->along->ids) {
        for (size_t i = 0; i < count; i++)
            c->words[i] = isodrop_word(key, c->at[INDEX] + (uint64_t)c->along->ids[first + i], 0);
        return c->words;
    }
    const uint64_t index = c->at[INDEX] + first;
    const size_t phase = (key.offset + index) % 4;
    errands none = {0};
    blocks_along(&c->generator, index, divide_up(phase + count, 4), 0, c->words, &none);
    return c->words + phase;
}

static void consider(chooser *c, uint64_t k, uint32_t w0) {
    const double logit = real_at(c->plan, X, c->at[X] + k * c->along->strides[X]);
    const winner entry = entry_of((int64_t)k, logit, c->factor, w0);
    if (!beats(entry, c->best, c->plan->constants.rows.origin, c->along->ids))
        return;
    c->best = entry;
    c->offset = sieve_offset(c->factor, entry.score);
}

static void sieve_chunk(chooser *c, uint64_t first, size_t count) {
    const float *logits = fetch_logits(c, first, count);
    const uint32_t *words = draw_chunk(c, first, count);
    for (size_t begin = 0; begin < count; begin += GROUP) {
        const size_t end = least(begin + GROUP, count);
        const float slope = c->slope, offset = c->offset;
        int any = 0;
#pragma omp simd reduction(| : any)
        for (size_t i = begin; i < end; i++)
            any |= passes(logits[i], words[i], slope, offset);
        for (size_t i = begin; any && i < end; i++)
            if (passes(logits[i], words[i], slope, c->offset))
                consider(c, first + i, words[i]);
    }
}

static void start_row(chooser *c, uint64_t row) {
    const plan *plan = c->plan;
    memset(c->at, 0, sizeof c->at);
    for (const plan_axis *axis = c->along; axis-- > plan->axes; row /= axis->length) {
        const uint64_t point = row % axis->length;
        for (int operand = 0; operand < OPERANDS; operand++)
            c->at[operand] += point * axis->strides[operand];
        c->at[INDEX] += axis->ids ? (uint64_t)axis->ids[point] * axis->id_stride : 0;
    }
    const isodrop_key *keys = plan->data[B];
    if (keys)
        generator_start(&c->generator, c->generator.loops,
                        isodrop_key_add(plan->key, keys[c->at[B]]));
    c->factor =
        factor_of(plan->data[A] ? real_at(plan, A, c->at[A]) : plan->constants.rows.temperature);
    c->best = no_winner(c->factor);
    c->slope = sieve_slope(c->factor);
    c->offset = INFINITY;
}

NO_INLINE static void choose_in_rows(const philox_loops *loops, const plan *plan,
                                     uint64_t first_row, uint64_t end_row) {
    chooser c; /* not cleared: it is mostly buffers */
    c.plan = plan;
    c.along = &plan->axes[plan->rank - 1];
    generator_start(&c.generator, loops, plan->key);
    for (uint64_t row = first_row; row < end_row; row++) {
        start_row(&c, row);
        for (uint64_t first = 0; first < c.along->length && !isnan(c.best.score); first += CHUNK)
            sieve_chunk(&c, first, least(CHUNK, c.along->length - first));
        store_pattern(plan->data[OUT], (ptrdiff_t)c.at[OUT], plan_element_size(plan, OUT),
                      (uint64_t)choice_of(c.best, plan->constants.rows.origin, c.along->ids));
        if (plan->data[MASK])
            ((double *)plan->data[MASK])[(ptrdiff_t)c.at[MASK]] = canonical64(c.best.score);
    }
}
