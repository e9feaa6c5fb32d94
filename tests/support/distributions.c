/* Values of the compute type are held in doubles, and each step rounds through ref_fused. */
#include "distributions.h"

#include "polynomials.h"

#include <math.h>

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

static const double LN_2 = 0x1.62e42fefa39efp-1, LOG2_E = 0x1.71547652b82fep+0;
#define TWO_TO(n) ((int128)1 << (n))

static double times(int dtype, double a, double b) {
    return ref_fused(dtype, a, b, -0.0);
}

static double poly(int dtype, const polynomial both[2], double v) {
    const polynomial *p = &both[dtype == ISODROP_F64];
    double sum = p->coefficient[p->terms - 1];
    for (int i = p->terms - 2; i >= 0; i--)
        sum = ref_fused(dtype, sum, v, p->coefficient[i]);
    return sum;
}

uint64_t ref_number(int dtype, uint64_t words) {
    return dtype == ISODROP_F64 ? words : words >> 32 << 32 | 0x80000000;
}

/* About (n + 1/2) / 2^64. */
static double real(int dtype, int128 n) {
    const double high = ref_computed(dtype, (double)(int64_t)(n >> 32));
    const double low = ref_computed(dtype, (uint32_t)n);
    return ref_fused(dtype, high, 0x1p-32, ref_fused(dtype, low, 0x1p-64, 0x1p-65));
}

/* t is (1 + f) * 2^e. */
typedef struct parts {
    int e;
    double f;
} parts;

static parts parts_of(double t) {
    int e;
    const double m = frexp(t, &e);
    return m >= 181.0 / 256 ? (parts){e, m - 1} : (parts){e - 1, 2 * m - 1};
}

static double logarithm(int dtype, parts t) {
    return ref_fused(dtype, t.f, poly(dtype, LOG, t.f), t.e);
}

double ref_depth(int dtype, uint64_t number) {
    parts t = parts_of(real(dtype, number));
    if (t.e == 0)
        t.f = real(dtype, number - TWO_TO(64));
    return -logarithm(dtype, t);
}

double ref_pair(int dtype, uint64_t a, uint64_t b, int entry) {
    const double size = ref_computed(dtype, sqrt(ref_depth(dtype, a))), r = b >> 63 ? -size : size;
    const double t = real(dtype, (int64_t)(b << 1)), s = times(dtype, t, t);
    return entry == 0 ? times(dtype, times(dtype, r, t), poly(dtype, SIN, s))
                      : times(dtype, r, poly(dtype, COS, s));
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
