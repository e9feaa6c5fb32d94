#include "distributions.h"

#include "pieces.h"

uint64_t ref_number(int dtype, uint64_t words) {
    return dtype == ISODROP_F64 ? words : words >> 32 << 32 | 0x80000000;
}

double ref_depth(int dtype, uint64_t number) {
    return -logarithm_near_1(dtype, real(dtype, number), real(dtype, number - TWO_TO(64)));
}

double ref_pair(int dtype, uint64_t a, uint64_t b, int entry) {
    return turn(dtype, ref_computed(dtype, sqrt(ref_depth(dtype, a))), b, entry);
}

double ref_quantile(int dtype, uint64_t number) {
    const double product = times(dtype, real(dtype, number), real(dtype, ~number));
    const double l = logarithm(dtype, parts_of(64 * product));
    const double q =
        l >= -7 ? poly(dtype, CENTRE, l)
                : poly(dtype, TAIL, logarithm(dtype, parts_of(ref_fused(dtype, l, -1, 4) / 32)));
    return times(dtype, 2 * real(dtype, number - TWO_TO(63)), q);
}

static uint64_t last_below(double bound) {
    uint64_t number = 0;
    for (uint64_t bit = (uint64_t)1 << 63; bit; bit >>= 1)
        if (ref_quantile(ISODROP_F64, number | bit) < bound)
            number |= bit;
    return number;
}

ref_distribution ref_normal_of(int dtype, double mean, double std) {
    ref_distribution d = {dtype, .centre = ref_computed(dtype, mean),
                          .spread = ref_computed(dtype, std)};
    d.valid = std >= 0 && isfinite(d.centre) && isfinite(d.spread);
    return d;
}

ref_distribution ref_log_normal_of(int dtype, double mean, double std) {
    return ref_normal_of(dtype, mean * LOG2_E, std * LOG2_E);
}

ref_distribution ref_exponential_of(int dtype, double mean) {
    ref_distribution d = ref_normal_of(dtype, 0, mean * LN_2);
    d.valid = d.valid && mean > 0;
    return d;
}

static double nearest_finite(int dtype, double value) {
    const double top = ref_decode(dtype, ref_encode(dtype, INFINITY) - 1);
    return fmin(fmax(ref_rounded(dtype, value), -top), top);
}

ref_distribution ref_truncated_normal_of(int dtype, double mean, double std, double lo, double hi) {
    ref_distribution d = ref_normal_of(dtype, mean, std);
    d.valid = d.valid && std > 0 && lo < hi;
    if (!d.valid)
        return d;
    d.a = last_below((lo - mean) / std);
    d.b = last_below((hi - mean) / std);
    d.first = nearest_finite(dtype, lo);
    d.last = nearest_finite(dtype, hi);
    d.first = (d.first < lo ? ref_neighbour(dtype, d.first, 1) : d.first) + 0.0;
    d.last = (d.last >= hi ? ref_neighbour(dtype, d.last, -1) : d.last) + 0.0;
    d.valid = (int128)d.b - d.a >= TWO_TO(32) && d.first <= d.last;
    return d;
}

static uint64_t number_at(int dtype, isodrop_key key, uint64_t i, int k) {
    return ref_number(dtype, ref_word_pair(key, i, k));
}

static double scaled_normal(isodrop_key key, uint64_t i, const ref_distribution *d) {
    const int entry = (int)((key.offset + i) % 2);
    const uint64_t even = i - (uint64_t)entry;
    const double z = ref_pair(d->dtype, number_at(d->dtype, key, even, 2),
                              number_at(d->dtype, key, even + 1, 2), entry);
    return ref_fused(d->dtype, z, d->spread, d->centre);
}

uint64_t ref_normal(isodrop_key key, uint64_t i, const ref_distribution *d) {
    return ref_encode(d->dtype, scaled_normal(key, i, d));
}

uint64_t ref_log_normal(isodrop_key key, uint64_t i, const ref_distribution *d) {
    /* The bounds keep k within an int, and lie where the result is 0 or infinite anyway. */
    const double y = fmin(fmax(scaled_normal(key, i, d), -2000), 2000), k = rint(y);
    return ref_fill(d->dtype, ldexp(poly(d->dtype, EXP, y - k), (int)k));
}

uint64_t ref_exponential(isodrop_key key, uint64_t i, const ref_distribution *d) {
    const double depth = ref_depth(d->dtype, number_at(d->dtype, key, i, 0));
    return ref_encode(d->dtype, fmax(times(d->dtype, depth, d->spread), ref_decode(d->dtype, 1)));
}

uint64_t ref_truncated_normal(isodrop_key key, uint64_t i, const ref_distribution *d) {
    const uint128 choices = (uint128)(d->b - d->a) + 1;
    const uint64_t chosen = d->a + (uint64_t)(number_at(d->dtype, key, i, 0) * choices >> 64);
    const double r = ref_fused(d->dtype, ref_quantile(d->dtype, chosen), d->spread, d->centre);
    return ref_encode(d->dtype, r < d->first ? d->first : r > d->last ? d->last : r);
}
