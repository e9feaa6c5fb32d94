#include "check.h"
#include "failure.h"

#include <Random123/philox.h>
#include <inttypes.h>
#include <math.h>

enum { SAMPLES = 64 };

typedef struct sample {
    int64_t index, at[ISODROP_MAX_RANK];
    double x, bias, residual, y, mask;
} sample;

static const struct {
    int fraction, lowest; /* bits after the point; the exponent of the smallest normal number */
} formats[] = {[ISODROP_F32] = {23, -126},
               [ISODROP_F64] = {52, -1022},
               [ISODROP_F16] = {10, -14},
               [ISODROP_BF16] = {7, -126}};

static double rounded(int type, double value) {
    if (value == 0)
        return value;
    const int exponent = ilogb(value) > formats[type].lowest ? ilogb(value) : formats[type].lowest;
    const int step = exponent - formats[type].fraction;
    return ldexp(nearbyint(ldexp(value, -step)), step);
}

/* A NaN comes out as a huge number or an infinity, which matches nothing either. */
static double decode_float(int type, uint64_t bits) {
    const int fraction = formats[type].fraction;
    const uint64_t sign = (uint64_t)1 << (type_bits(type) - 1), one = (uint64_t)1 << fraction;
    const int exponent = (int)((bits & ~sign) >> fraction);
    const uint64_t digits = (bits & (one - 1)) | (exponent ? one : 0);
    const int step = (exponent ? exponent - 1 : 0) + formats[type].lowest - fraction;
    return ldexp(bits & sign ? -(double)digits : (double)digits, step);
}

/* The tensor's axes are the last of the output's, as in broadcasting. */
static char *address_of(const call *c, const isodrop_tensor *t, const sample *s) {
    int64_t offset = 0;
    for (int axis = 0; axis < t->rank; axis++)
        offset += t->strides[axis] * s->at[c->y.rank - t->rank + axis];
    return (char *)t->data + offset * type_bits(t->dtype) / 8;
}

static size_t element_bytes(const isodrop_tensor *t) {
    return (type_bits(t->dtype) + 7) / 8;
}

static bool load(const call *c, const isodrop_tensor *t, const sample *s, double *value) {
    uint64_t bits = 0; /* little-endian, as every supported host is */
    if (!t->dtype)
        return true;
    if (!succeeded(isodrop_download(c->on->context, &bits, address_of(c, t, s), element_bytes(t))))
        return false;
    if (t->dtype == ISODROP_BIT)
        bits = bits >> s->index % 8 & 1;
    *value = FLOAT_TYPES >> t->dtype & 1 ? decode_float(t->dtype, bits) : (double)bits;
    return true;
}

/* Writes a NaN, an integer out of range, or a bit mask that drops everything. */
static bool spoil(const call *c, const isodrop_tensor *t, const sample *s) {
    const uint64_t bits = t->dtype == ISODROP_BIT ? 0 : UINT64_MAX;
    return !t->dtype ||
           succeeded(isodrop_upload(c->on->context, address_of(c, t, s), &bits, element_bytes(t)));
}

/* The first element, the last, and others strewn by the golden ratio. */
static sample choose_sample(const call *c, int i) {
    const double place = fmod(i * 0.6180339887498949, 1);
    sample s = {.index = i == 1 ? c->elements - 1 : (int64_t)(place * (double)c->elements)};
    int64_t rest = s.index;
    for (int axis = c->y.rank - 1; axis >= 0; axis--) {
        s.at[axis] = rest % c->y.shape[axis];
        rest /= c->y.shape[axis];
    }
    return s;
}

static uint64_t word_of(const call *c, const sample *s, uint64_t k) {
    const isodrop_key key = c->whole_key;
    const int64_t *shape = c->draw.global_shape[0] ? c->draw.global_shape : c->y.shape;
    uint64_t index = 0;
    for (int axis = 0; axis < c->y.rank; axis++)
        if (!(c->draw.shared_axes >> axis & 1))
            index = index * shape[axis] + c->draw.origin[axis] + s->at[axis];
    const uint64_t position = key.offset + index, block = position / 4 + (k << 62);
    const philox4x32_ctr_t counter = {{block, block >> 32, key.subsequence, key.subsequence >> 32}};
    const philox4x32_key_t seed = {{key.seed, key.seed >> 32}};
    return philox4x32(counter, seed).v[position % 4];
}

static double expected_uniform(const call *c, const sample *s) {
    const int type = c->y.dtype;
    if (type == ISODROP_F64)
        return ldexp((double)(word_of(c, s, 0) << 21 | word_of(c, s, 1) >> 11), -53);
    const double last = 1 - ldexp(1, -1 - formats[type].fraction);
    return rounded(type, fmin(ldexp((double)(word_of(c, s, 0) >> 8), -24), last));
}

static double expected_integer(const call *c, const sample *s) {
    const uint64_t span = integer_bound(c->y.dtype);
    __uint128_t product = 0;
    for (int k = span > (uint64_t)1 << 32 ? 3 : 1; k >= 0; k--)
        product = (product + (__uint128_t)word_of(c, s, k) * span) >> 32;
    return (double)product;
}

/* An operand that the call lacks is 0. */
static double scaled(const call *c, const sample *s, double scale) {
    if (c->y.dtype == ISODROP_F64)
        return fma(s->x + s->bias, scale, s->residual);
    return rounded(c->y.dtype, fmaf((float)(s->x + s->bias), (float)scale, (float)s->residual));
}

static double expected(const call *c, const sample *s, bool kept) {
    switch (c->what->operation) {
    case CLASSIC_TEST:
        return scaled(c, s, 1 - DROP_SHARE);
    case THRESHOLD:
        return s->x < CUT ? LOW : HIGH;
    case FILL:
        return HIGH;
    case UNIFORM:
        return expected_uniform(c, s);
    case UNIFORM_INT:
        return expected_integer(c, s);
    case BITS:
        return (double)word_of(c, s, 0);
    case MASK:
        return kept;
    default:
        return kept ? scaled(c, s, 1 / (1 - DROP_SHARE)) : s->residual;
    }
}

static bool is_exact(const call *c, const sample *s) {
    const bool kept = (double)(word_of(c, s, 0) >> 8) >= ldexp(DROP_SHARE, 24);
    if (s->y != expected(c, s, kept))
        return fail("element %" PRId64 " is %.17g, not %.17g", s->index, s->y,
                    expected(c, s, kept));
    if (c->mask.dtype && s->mask != kept)
        return fail("mask element %" PRId64 " is %g, not %d", s->index, s->mask, kept);
    return true;
}

static bool is_possible(const call *c, const sample *s) {
    const bool possible = c->what->operation == UNIFORM
                              ? s->y >= 0 && s->y <= 1
                              : s->y == 0 || fabs(s->y / expected(c, s, true) - 1) < 0.02;
    return possible || fail("element %" PRId64 " cannot be %.17g", s->index, s->y);
}

bool check(call *c, runner *run, bool own_numbers) {
    sample samples[SAMPLES];
    call_advance(c);
    for (int i = 0; i < SAMPLES; i++) {
        samples[i] = choose_sample(c, i);
        if (!spoil(c, &c->y, &samples[i]) ||
            (c->what->operation == TRAIN && !spoil(c, &c->mask, &samples[i])))
            return false;
    }
    if (!run(c))
        return false;
    int zeros = 0;
    for (sample *s = samples; s < samples + SAMPLES; s++) {
        if (!(load(c, &c->x, s, &s->x) && load(c, &c->bias, s, &s->bias) &&
              load(c, &c->residual, s, &s->residual) && load(c, &c->y, s, &s->y) &&
              load(c, &c->mask, s, &s->mask) && (own_numbers ? is_possible(c, s) : is_exact(c, s))))
            return false;
        zeros += s->y == 0;
    }
    return zeros < SAMPLES / 2 || fail("%d of %d samples are 0", zeros, SAMPLES);
}
