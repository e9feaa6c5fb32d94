#include "reference.h"

#include <Random123/philox.h>
#include <math.h>
#include <string.h>

__extension__ typedef unsigned __int128 uint128;

/* For memory of any declared type and alignment. */
typedef uint16_t any16 __attribute__((may_alias, aligned(1)));
typedef uint32_t any32 __attribute__((may_alias, aligned(1)));
typedef uint64_t any64 __attribute__((may_alias, aligned(1)));

bool ref_is_float(int dtype) {
    return dtype >= ISODROP_F32 && dtype <= ISODROP_BF16;
}

size_t ref_size(int dtype) {
    static const uint8_t sizes[] = {[ISODROP_F32] = 4,  [ISODROP_F64] = 8, [ISODROP_F16] = 2,
                                    [ISODROP_BF16] = 2, [ISODROP_I32] = 4, [ISODROP_I64] = 8,
                                    [ISODROP_U32] = 4,  [ISODROP_U8] = 1,  [ISODROP_BIT] = 1};
    return sizes[dtype];
}

uint64_t ref_load(int dtype, const void *data, int64_t place) {
    if (dtype == ISODROP_BIT)
        return ((const uint8_t *)data)[place / 8] >> place % 8 & 1;
    switch (ref_size(dtype)) {
    case 1:
        return ((const uint8_t *)data)[place];
    case 2:
        return ((const any16 *)data)[place];
    case 4:
        return ((const any32 *)data)[place];
    default:
        return ((const any64 *)data)[place];
    }
}

void ref_store(int dtype, void *data, int64_t place, uint64_t bits) {
    if (dtype == ISODROP_BIT) {
        uint8_t *byte = (uint8_t *)data + place / 8;
        *byte = (uint8_t)((*byte & ~(1U << place % 8)) | (bits & 1) << place % 8);
        return;
    }
    switch (ref_size(dtype)) {
    case 1:
        ((uint8_t *)data)[place] = (uint8_t)bits;
        break;
    case 2:
        ((any16 *)data)[place] = (uint16_t)bits;
        break;
    case 4:
        ((any32 *)data)[place] = (uint32_t)bits;
        break;
    default:
        ((any64 *)data)[place] = bits;
    }
}

/* ---- Float formats ---- */

typedef struct half_format {
    int fraction, lowest; /* bits after the point; the exponent of the smallest normal number */
    uint64_t infinity;
} half_format;

static half_format half_format_of(int dtype) {
    return dtype == ISODROP_F16 ? (half_format){10, -14, 0x7c00} : (half_format){7, -126, 0x7f80};
}

/* These two do for normal doubles what ldexp and ilogb do, several times as fast. */
static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static int exponent_of(double value) {
    return (int)(ref_load(ISODROP_F64, &value, 0) >> 52 & 0x7ff) - 1023;
}

static uint64_t encode_half(half_format format, double value) {
    const uint64_t sign = signbit(value) ? 0x8000 : 0;
    if (value == 0 || isinf(value))
        return sign | (value == 0 ? 0 : format.infinity);
    const int exponent = exponent_of(value),
              power = exponent > format.lowest ? exponent : format.lowest;
    const double steps = rint(fabs(value) * power_of_two(format.fraction - power));
    const uint64_t bits = ((uint64_t)(power - format.lowest) << format.fraction) + (uint64_t)steps;
    return sign | (bits < format.infinity ? bits : format.infinity);
}

static double decode_half(half_format format, uint64_t bits) {
    const uint64_t size = bits & 0x7fff;
    if (size > format.infinity)
        return NAN;
    const int field = (int)(size >> format.fraction), binades = field > 0 ? field - 1 : 0;
    const uint64_t steps = size - ((uint64_t)binades << format.fraction);
    const double value =
        size == format.infinity
            ? INFINITY
            : (double)steps * power_of_two(format.lowest + binades - format.fraction);
    return bits & 0x8000 ? -value : value;
}

uint64_t ref_encode(int dtype, double value) {
    if (isnan(value))
        return ((uint64_t)1 << (8 * ref_size(dtype) - 1)) - 1;
    if (dtype == ISODROP_F64) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    if (dtype == ISODROP_F32) {
        const float narrow = (float)value;
        uint32_t bits;
        memcpy(&bits, &narrow, sizeof bits);
        return bits;
    }
    return encode_half(half_format_of(dtype), value);
}

double ref_decode(int dtype, uint64_t bits) {
    if (dtype == ISODROP_F64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (dtype == ISODROP_F32) {
        const uint32_t low = (uint32_t)bits;
        float value;
        memcpy(&value, &low, sizeof value);
        return value;
    }
    return decode_half(half_format_of(dtype), bits);
}

double ref_rounded(int dtype, double value) {
    return ref_decode(dtype, ref_encode(dtype, value));
}

double ref_computed(int dtype, double value) {
    const volatile float narrow = (float)value; /* gcc 12 can drop a rounding that is widened */
    return dtype == ISODROP_F64 ? value : narrow;
}

double ref_fused(int dtype, double a, double b, double c) {
    return dtype == ISODROP_F64 ? fma(a, b, c) : fmaf((float)a, (float)b, (float)c);
}

double ref_neighbour(int dtype, double x, int direction) {
    if (x == 0)
        return direction * ref_decode(dtype, 1);
    const uint64_t bits = ref_encode(dtype, x);
    return ref_decode(dtype, (x > 0) == (direction > 0) ? bits + 1 : bits - 1);
}

/* ---- Random numbers ---- */

uint32_t ref_word(isodrop_key key, uint64_t i, int k) {
    /* Neighbours share a block, and the suite asks for some 10^9 words. */
    static _Thread_local struct {
        bool filled;
        uint64_t seed, subsequence, block;
        philox4x32_ctr_t words;
    } latest[4];
    const uint64_t position = key.offset + i, block = position / 4 + ((uint64_t)k << 62);
    if (!latest[k].filled || latest[k].seed != key.seed ||
        latest[k].subsequence != key.subsequence || latest[k].block != block) {
        const philox4x32_ctr_t counter = {{(uint32_t)block, (uint32_t)(block >> 32),
                                           (uint32_t)key.subsequence,
                                           (uint32_t)(key.subsequence >> 32)}};
        const philox4x32_key_t seed = {{(uint32_t)key.seed, (uint32_t)(key.seed >> 32)}};
        latest[k].filled = true;
        latest[k].seed = key.seed;
        latest[k].subsequence = key.subsequence;
        latest[k].block = block;
        latest[k].words = philox4x32_R(10, counter, seed);
    }
    return latest[k].words.v[position % 4];
}

uint64_t ref_word_pair(isodrop_key key, uint64_t i, int k) {
    return (uint64_t)ref_word(key, i, k) << 32 | ref_word(key, i, k + 1);
}

/* Runs Philox backwards, which gives the counter of any four words under seed 0. */
static philox4x32_ctr_t counter_of(philox4x32_ctr_t state) {
    /* The inverses of the two multipliers, modulo 2^32. */
    const uint32_t inverse0 = 0x991a7cdb, inverse1 = 0x6d7cae67;
    for (uint32_t round = 10; round-- > 0;) {
        const uint32_t v0 = state.v[3] * inverse0, v2 = state.v[1] * inverse1;
        const uint32_t high0 = (uint32_t)((uint64_t)v0 * PHILOX_M4x32_0 >> 32);
        const uint32_t high1 = (uint32_t)((uint64_t)v2 * PHILOX_M4x32_1 >> 32);
        state = (philox4x32_ctr_t){{v0, state.v[0] ^ high1 ^ round * PHILOX_W32_0, v2,
                                    state.v[2] ^ high0 ^ round * PHILOX_W32_1}};
    }
    return state;
}

void ref_counter_of(const uint32_t words[4], uint32_t counter[4]) {
    const philox4x32_ctr_t found =
        counter_of((philox4x32_ctr_t){{words[0], words[1], words[2], words[3]}});
    memcpy(counter, found.v, sizeof found.v);
}

isodrop_key ref_key_with(int k, uint32_t first, uint32_t second) {
    for (uint32_t spare = 0;; spare++) { /* one counter in four lies among word k's blocks */
        const philox4x32_ctr_t c = counter_of((philox4x32_ctr_t){{first, second, spare, 0}});
        if (c.v[1] >> 30 == (uint32_t)k)
            return (isodrop_key){0, (uint64_t)c.v[3] << 32 | c.v[2],
                                 ((uint64_t)c.v[1] << 32 | c.v[0]) << 2};
    }
}

static double unit32(isodrop_key key, uint64_t i) {
    return (ref_word(key, i, 0) >> 8) * 0x1p-24;
}

bool ref_keep(isodrop_key key, uint64_t i, double p) {
    return unit32(key, i) >= p;
}

uint64_t ref_mask_value(int dtype, bool kept) {
    return kept && ref_is_float(dtype) ? ref_encode(dtype, 1) : kept;
}

bool ref_mask_keeps(int dtype, uint64_t bits) {
    return ref_is_float(dtype) ? ref_decode(dtype, bits) != 0 : bits != 0;
}

ref_range ref_range_of(int dtype, double lo, double hi) {
    ref_range range = {.dtype = dtype,
                       .is_fill = lo == hi,
                       .lo = ref_computed(dtype, lo),
                       .span = ref_computed(dtype, hi - lo),
                       .first = ref_rounded(dtype, lo),
                       .last = ref_rounded(dtype, hi)};
    range.valid = lo <= hi && isfinite(range.span) && isfinite(range.first) && isfinite(range.last);
    if (range.valid && !range.is_fill) {
        range.first = (range.first < lo ? ref_neighbour(dtype, range.first, 1) : range.first) + 0.0;
        range.last = (range.last >= hi ? ref_neighbour(dtype, range.last, -1) : range.last) + 0.0;
        range.valid = range.first <= range.last;
    }
    return range;
}

uint64_t ref_uniform(isodrop_key key, uint64_t i, const ref_range *range) {
    const int dtype = range->dtype;
    if (range->is_fill)
        return ref_encode(dtype, range->lo);
    const double unit =
        dtype == ISODROP_F64 ? (double)(ref_word_pair(key, i, 0) >> 11) * 0x1p-53 : unit32(key, i);
    const double r = ref_fused(dtype, unit, range->span, range->lo);
    if (r < range->first)
        return ref_encode(dtype, range->first);
    return ref_encode(dtype, r > range->last ? range->last : r);
}

int64_t ref_uniform_int_inclusive(isodrop_key key, uint64_t i, int64_t first, int64_t last) {
    const uint128 span = (uint128)((uint64_t)last - (uint64_t)first) + 1;
    uint128 product = ref_word_pair(key, i, 0) * span;
    if (span > (uint64_t)1 << 32)
        product += ref_word_pair(key, i, 2) * span >> 64;
    return (int64_t)((uint64_t)first + (uint64_t)(product >> 64));
}

int64_t ref_uniform_int(isodrop_key key, uint64_t i, int64_t lo, int64_t hi) {
    return ref_uniform_int_inclusive(key, i, lo, hi - 1);
}

void ref_int_limits(int dtype, int64_t *lo, int64_t *hi) {
    if (dtype == ISODROP_I64) {
        *lo = INT64_MIN;
        *hi = INT64_MAX;
        return;
    }
    *lo = dtype == ISODROP_I32 ? INT32_MIN : 0;
    *hi = *lo + ((int64_t)1 << 8 * ref_size(dtype));
}

/* ---- Arithmetic ---- */

uint64_t ref_fill(int dtype, double value) {
    return ref_encode(dtype, ref_computed(dtype, value));
}

uint64_t ref_threshold(int dtype, double threshold, double low, double high, uint64_t x) {
    return ref_fill(dtype, ref_decode(dtype, x) < threshold ? low : high);
}

uint64_t ref_train(int dtype, bool kept, double p, uint32_t flags, double x, const uint64_t *bias,
                   const uint64_t *residual) {
    const double addend = residual ? ref_decode(dtype, *residual) : -0.0;
    double scale = 0;
    if (kept && p < 1)
        scale = flags & ISODROP_CLASSIC ? 1 : ref_computed(dtype, 1 / (1 - p));
    else if (!(flags & ISODROP_MULTIPLY))
        return residual ? ref_encode(dtype, addend) : 0;
    const double term = bias ? ref_fused(dtype, x, 1, ref_decode(dtype, *bias)) : x;
    return ref_encode(dtype, ref_fused(dtype, term, scale, addend));
}

uint64_t ref_test(int dtype, double p, uint32_t flags, uint64_t x) {
    if (!(flags & ISODROP_CLASSIC))
        return x;
    return ref_encode(dtype,
                      ref_fused(dtype, ref_decode(dtype, x), ref_computed(dtype, 1 - p), -0.0));
}

uint64_t ref_stochastic_round(int dtype, uint32_t word, double x, const uint64_t *addend) {
    const double t = addend ? ref_fused(dtype, x, 1, ref_decode(dtype, *addend)) : x;
    if (!isfinite(t))
        return ref_encode(dtype, t);
    uint64_t bits = ref_encode(dtype, fabs(t));
    bits -= ref_decode(dtype, bits) > fabs(t);
    const double down = ref_decode(dtype, bits), up = ref_decode(dtype, bits + 1);
    const double gap = isinf(up) ? down - ref_decode(dtype, bits - 1) : up - down;
    bits += word < floor((fabs(t) - down) / gap * 0x1p32);
    return bits | (signbit(t) ? 0x8000 : 0);
}
