/* Lays out each case's memory, fills it, and digests what the case leaves there. The digest covers
 * the whole block of memory, so a stray write to an input or to padding changes it too.
 * Little-endian hosts only. */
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

/* Makes room at the end of the block, with a guard after it, and returns where it starts. */
static size_t append(verify_case *c, size_t bytes) {
    const size_t start = c->bytes;
    c->bytes += (bytes / ALIGNMENT + 2) * ALIGNMENT;
    return start;
}

/* Unless the layout has full_bias, the bias is a vector along the axis that is fastest in
 * memory. */
static api_call call_for(const operation *op, int dtype, const walk *w) {
    call_layout layout = w->layout;
    layout.full_bias = true;
    api_call call = call_in_layout(&op->form, dtype, &layout);
    isodrop_tensor *bias = &call.tensor[ROLE_A];
    for (int axis = 0; axis < bias->rank && !w->layout.full_bias; axis++)
        if (llabs(bias->strides[axis]) != 1)
            bias->shape[axis] = 1;
    call.draw.key.offset = w->offset;
    return call;
}

static verify_case make_case(const operation *op, int dtype, const walk *w) {
    verify_case c = {call_for(op, dtype, w), w->device_key, .bytes = ALIGNMENT /* for the keys */};
    const isodrop_tensor *tensor = c.call.tensor;
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (!c.call.given[role])
            continue;
        const tensor_span span = tensor_span_of(&tensor[role]);
        const size_t shift = (size_t)w->layout.shift * type_size(tensor[role].dtype);
        c.start[role] = append(&c, shift + span.bytes) + shift + span.before;
    }
    const int input = tensor[ROLE_X].dtype == dtype ? ROLE_X : ROLE_B;
    if (w->in_place && c.call.given[input] && tensor[input].dtype == dtype)
        c.start[ROLE_OUT] = c.start[input];
    for (int axis = 0; axis < w->layout.rank; axis++)
        if (w->layout.id_axes >> axis & 1)
            c.ids_start[axis] = append(&c, (size_t)w->layout.shape[axis] * sizeof(int64_t));
    if (op->form.row_keys)
        c.keys_start = append(&c, (size_t)tensor_count(&tensor[ROLE_OUT]) * sizeof(isodrop_key));
    return c;
}

api_call call_in_block(const verify_case *c, void *block) {
    api_call call = c->call;
    for (int role = 0; role < ROLE_COUNT; role++)
        call.tensor[role].data = (char *)block + c->start[role];
    for (int axis = 0; axis < ISODROP_MAX_RANK; axis++)
        if (c->ids_start[axis])
            call.draw.ids[axis] = (const int64_t *)((char *)block + c->ids_start[axis]);
    if (c->keys_start)
        call.keys = (const isodrop_key *)((char *)block + c->keys_start);
    if (c->device_key)
        call.draw.device_key = &((device_keys *)block)->saved;
    return call;
}

static const int fractions[] = {
    [ISODROP_F32] = 23, [ISODROP_F64] = 52, [ISODROP_F16] = 10, [ISODROP_BF16] = 7};

/* Half of the floats are near 1, so that their sums must round. A quarter are zeros, which a mask
 * reads as dropped. The rest are the special values that a backend is most likely to get wrong. */
static uint64_t make_element(int dtype, uint64_t place) {
    const uint64_t random = mix(place);
    if (!(FLOAT_TYPES >> dtype & 1))
        return dtype == ISODROP_U8 && random % 4 == 0 ? 0 : random;
    const uint64_t sign = UINT64_C(1) << (type_bits(dtype) - 1);
    const uint64_t step = UINT64_C(1) << fractions[dtype];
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

/* What an input holds. SIZES are positive numbers: a shape, a rate, a number of trials or a
 * temperature. */
typedef enum content { ANYTHING, SIZES, CHANCES, LOGITS } content;

static content content_of(const verify_case *c, int role) {
    if (!call_is_sampler(c->call.op))
        return ANYTHING;
    const isodrop_tensor *placed = call_placed(&c->call);
    if (role == ROLE_X) /* in a longer row, a NaN or infinity would nearly always give -1 */
        return placed->shape[placed->rank - 1] < 8 ? ANYTHING : LOGITS;
    return c->call.op == OP_BINOMIAL && role == ROLE_B ? CHANCES : SIZES;
}

/* Most parameters are valid, and they lie on both sides of each value at which a sampler changes
 * its method. An eighth of the logits are minus infinity. */
static uint64_t make_input(content holds, int dtype, uint64_t place) {
    const uint64_t random = mix(place), choice = mix(~random);
    if (holds == ANYTHING || (holds != LOGITS && choice % 8 == 0))
        return make_element(dtype, place);
    if (!(FLOAT_TYPES >> dtype & 1))
        return random >> (choice % 8 == 1 ? 13 : 54 + choice / 8 % 6);
    const uint64_t sign = UINT64_C(1) << (type_bits(dtype) - 1);
    const uint64_t step = UINT64_C(1) << fractions[dtype], one = sign / 2 - step;
    const uint64_t digits = random & (step - 1), binade = choice / 8;
    if (holds == SIZES)
        return digits | (one - 4 * step + binade % 13 * step); /* from 1/16 to 512 */
    if (holds == CHANCES)
        return digits | (one - step - binade % 4 * step); /* from 1/16 to 1 */
    return choice % 8 == 0 ? sign | (sign - step)
                           : (random & sign) | digits | (one - 2 * step + binade % 4 * step);
}

/* The elements repeat, which saves most of the time. The period is a prime, so that it does not
 * line up with the rows. */
static void fill(unsigned char *memory, size_t bytes, content holds, int dtype, uint64_t seed) {
    enum { PERIOD = 2039 };
    const size_t size = type_size(dtype);
    size_t filled = 0;
    for (uint64_t place = 0; place < PERIOD && filled < bytes; place++, filled += size) {
        const uint64_t element = make_input(holds, dtype, seed * PERIOD + place);
        memcpy(memory + filled, &element, size);
    }
    for (; filled < bytes; filled *= 2)
        memcpy(memory + filled, memory, filled < bytes - filled ? filled : bytes - filled);
}

/* The keys and the ids are any 64-bit numbers. Only the ids along a row of logits are reduced to
 * lie within the global row. */
static void fill_block(const verify_case *c, unsigned char *block) {
    fill(block, c->bytes, ANYTHING, ISODROP_I64, ROLE_COUNT);
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (!c->call.given[role] || call_writes(&c->call, role))
            continue;
        const tensor_span span = tensor_span_of(&c->call.tensor[role]);
        fill(block + c->start[role] - span.before, span.bytes, content_of(c, role),
             c->call.tensor[role].dtype, (uint64_t)role);
    }
    const int last = call_placed(&c->call)->rank - 1;
    if (c->call.op != OP_CATEGORICAL || !c->ids_start[last])
        return;
    uint64_t *ids = (uint64_t *)(block + c->ids_start[last]);
    for (int64_t k = 0; k < c->call.tensor[ROLE_X].shape[last]; k++)
        ids[k] %= (uint64_t)(c->call.draw.global_shape[last] - c->call.draw.origin[last]);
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

static const char *run_case(const verify_case *c, case_runner *run, void *state, uint64_t *digest) {
    unsigned char *block = aligned_alloc(ALIGNMENT, c->bytes);
    if (!block)
        return "out of memory";
    fill_block(c, block);
    const char *error = run(c, block, state);
    *digest = digest_of(block, c->bytes);
    free(block);
    return error;
}

static bool runs_with(const walk *w, call_op op) {
    if (w->only)
        return w->only >> op & 1;
    return !call_is_sampler(op) && (call_has_draw(op) || !(w->device_key || w->layout.id_axes));
}

static fingerprint run_walks(const operation *op, int dtype, case_runner *run, void *state,
                             outcome *result) {
    static const char letters[] =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz+/";
    fingerprint print = {op->name, .dtype = dtype};
    for (const walk *w = walks; w->name && result->error[0] == '\0'; w++) {
        print.marks[w - walks] = '.';
        if (!runs_with(w, op->form.op))
            continue;
        const verify_case c = make_case(op, dtype, w);
        uint64_t digest = 0;
        const char *error = run_case(&c, run, state, &digest);
        if (error)
            snprintf(result->error, sizeof result->error, "%s, %s, %s: %s", op->name,
                     type_name(dtype), w->name, error);
        print.digest = mix(print.digest ^ digest);
        print.marks[w - walks] = letters[digest % 64];
        result->cases++;
    }
    return print;
}

outcome run_cases(case_runner *run, fingerprint_visitor *found, void *state) {
    outcome result = {0};
    for (const operation *op = operations; op->name; op++)
        for (int dtype = ISODROP_F32; dtype <= ISODROP_BIT; dtype++) {
            if (!form_has_type(&op->form, dtype))
                continue;
            const fingerprint print = run_walks(op, dtype, run, state, &result);
            if (result.error[0] != '\0')
                return result;
            found(op, &print, state);
        }
    return result;
}

const fingerprint *known_fingerprint(const operation *op, int dtype) {
    for (const fingerprint *known = known_fingerprints; known->operation; known++)
        if (known->dtype == dtype && strcmp(known->operation, op->name) == 0)
            return known;
    return NULL;
}
