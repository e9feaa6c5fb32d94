/* Lays out each case's memory, fills it, and digests what the case leaves there. The whole block
 * counts, so a write to an input or to padding is a difference too. Little-endian hosts only. */
#include "cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

/* SplitMix64's step, which is a bijection: one wrong word always changes a case's digest. */
static uint64_t mix(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static const element_type *type_of(int dtype) {
    return &types[dtype - ISODROP_F32];
}

static int rank_of(const walk *w) {
    int rank = 0;
    while (rank < WALK_RANK && w->shape[rank] != 0)
        rank++;
    return rank;
}

/* The axis that is nth from the fastest in memory. */
static int nth_axis(layout order, int rank, int n) {
    static const int channels_last[WALK_RANK] = {1, 3, 2, 0};
    return order == CHANNELS_LAST ? channels_last[n] : order == TRANSPOSED ? n : rank - 1 - n;
}

/* Appends an operand to the block, with a guard after it. */
static void add_operand(verify_case *c, int operand, int dtype, const walk *w, layout order) {
    const int rank = rank_of(w);
    const size_t bits = (size_t)type_of(dtype)->bits, size = (bits + 7) / 8;
    isodrop_tensor *tensor = &c->tensor[operand];
    *tensor = isodrop_dense(NULL, (isodrop_dtype)dtype, rank, w->shape);
    if (dtype == ISODROP_BIT)
        order = DENSE;

    int64_t span = 1;
    for (int n = 0; n < rank; n++) {
        const int axis = nth_axis(order, rank, n);
        if (operand == BIAS && n > 0)
            tensor->shape[axis] = 1;
        tensor->strides[axis] = order == REVERSED ? -span : span;
        span *= tensor->shape[axis] + (order == PITCHED && n == 0 ? w->padding : 0);
    }
    const size_t first = (order == REVERSED ? (size_t)span - 1 : 0) + w->misaligned;
    c->start[operand] = c->bytes + first * size;
    c->bytes += ((size_t)span * bits / 8 / ALIGNMENT + 2) * ALIGNMENT;
}

static verify_case make_case(const operation *op, int dtype, const walk *w) {
    verify_case c = {.operation = op, .p = 0.3, .threshold = 0.7, .device_key = w->device_key};
    c.draw = isodrop_at(0x243f6a8885a308d3, 0x13198a2e03707344, w->offset);
    c.draw.shared_axes = w->shared_axes;
    memcpy(c.draw.global_shape, w->global_shape, sizeof w->global_shape);
    memcpy(c.draw.origin, w->origin, sizeof w->origin);
    c.bytes = ALIGNMENT; /* for the device_keys */

    add_operand(&c, OUT, dtype, w, w->outputs);
    if (op->function >= CALL_THRESHOLD) {
        add_operand(&c, X, dtype, w, w->inputs);
        if (w->in_place)
            c.start[OUT] = c.start[X];
    }
    if (op->bias)
        add_operand(&c, BIAS, dtype, w, w->inputs);
    if (op->residual)
        add_operand(&c, RESIDUAL, dtype, w, w->inputs);
    if (op->mask != NO_MASK) {
        const int mask_types[] = {
            [BIT_MASK] = ISODROP_BIT, [U8_MASK] = ISODROP_U8, [FLOAT_MASK] = dtype};
        add_operand(&c, MASK, mask_types[op->mask], w, w->outputs);
    }
    return c;
}

/* Most floats are near 1, so that sums round. A quarter are zeros, which a mask drops, and the rest
 * are what a backend gets wrong first. */
static uint64_t make_element(const element_type *type, uint64_t place) {
    const uint64_t random = mix(place);
    if (type->fraction == 0)
        return random;
    const uint64_t sign = UINT64_C(1) << (type->bits - 1), step = UINT64_C(1) << type->fraction;
    const uint64_t infinity = sign - step, one = sign / 2 - step;
    const uint64_t digits = random & (sign | (step - 1));
    const uint64_t kind = mix(random) % 16;
    if (kind < 4)
        return random & sign;
    if (kind == 4)
        return digits; /* subnormal */
    if (kind == 5)
        return digits | infinity; /* NaN */
    if (kind == 6)
        return (random & sign) | infinity;
    if (kind == 7)
        return digits | (infinity - step); /* may overflow when scaled */
    return digits | (one + kind * step - 12 * step);
}

/* The elements repeat, which saves most of the time. A prime period falls in step with no row. */
static void fill_block(unsigned char *block, size_t bytes, const element_type *type) {
    enum { PERIOD = 2039 };
    const size_t size = ((size_t)type->bits + 7) / 8;
    size_t filled = 0;
    for (uint64_t place = 0; place < PERIOD && filled < bytes; place++, filled += size) {
        const uint64_t element = make_element(type, place);
        memcpy(block + filled, &element, size);
    }
    for (; filled < bytes; filled *= 2)
        memcpy(block + filled, block, filled < bytes - filled ? filled : bytes - filled);
}

static uint64_t digest_of(const unsigned char *block, size_t bytes) {
    uint64_t digest = 0;
    for (size_t at = 0; at < bytes; at += sizeof digest) {
        uint64_t word;
        memcpy(&word, block + at, sizeof word);
        digest = mix(digest ^ word);
    }
    return digest;
}

static void run_case(int o, int t, int w, case_runner *run, void *state, outcome *result) {
    const verify_case c = make_case(&operations[o], types[t].dtype, &walks[w]);
    unsigned char *block = aligned_alloc(ALIGNMENT, c.bytes);
    const char *error = "out of memory";
    if (block) {
        fill_block(block, c.bytes, &types[t]);
        error = run(&c, block, state);
    }
    if (error) {
        snprintf(result->error, sizeof result->error, "%s, %s, %s: %s", operations[o].known.name,
                 types[t].known.name, walks[w].known.name, error);
    } else {
        const uint64_t digest = digest_of(block, c.bytes);
        const int joins[] = {o, OPERATIONS + t, OPERATIONS + TYPES + w};
        for (int i = 0; i < 3; i++)
            result->digests[joins[i]] = mix(result->digests[joins[i]] ^ digest);
        result->cases++;
    }
    free(block);
}

outcome run_cases(case_runner *run, void *state) {
    outcome result = {0};
    for (int o = 0; o < OPERATIONS; o++)
        for (int t = 0; t < TYPES; t++)
            for (int w = 0; w < WALKS && result.error[0] == '\0'; w++)
                if (operations[o].types >> types[t].dtype & 1)
                    run_case(o, t, w, run, state, &result);
    return result;
}
