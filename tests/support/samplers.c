/* The samplers that reject: gamma, beta, Poisson and binomial. */
#include "streams.h"

#include "pieces.h"

#include <float.h>

static int compute_type(int dtype) {
    return dtype == ISODROP_F64 ? ISODROP_F64 : ISODROP_F32;
}

static double inverse(int dtype, double x) {
    const bool wide = dtype == ISODROP_F64;
    const uint64_t start = wide ? 0x7fde623800000000 : 0x7ef311c7;
    double y = ref_decode(compute_type(dtype), start - ref_encode(compute_type(dtype), x));
    for (int step = 0; step < 3 + wide; step++)
        y = ref_fused(dtype, y, ref_fused(dtype, -x, y, 1), y);
    return y;
}

static double inverse_root(int dtype, double x) {
    const bool wide = dtype == ISODROP_F64;
    const uint64_t start = wide ? 0x5fe6eb5000000000 : 0x5f375a86;
    double y = ref_decode(compute_type(dtype), start - ref_encode(compute_type(dtype), x) / 2);
    for (int step = 0; step < 3 + wide; step++)
        y = ref_fused(dtype, y, ref_fused(dtype, -times(dtype, x / 2, y), y, 0.5), y);
    return y;
}

/* ---- Gamma and beta ---- */

bool ref_is_shape(int dtype, double alpha) {
    const double rounded = ref_computed(dtype, alpha);
    return rounded > 0 && isfinite(rounded);
}

bool ref_is_scale(int dtype, double scale) {
    return ref_is_shape(dtype, scale) &&
           ref_computed(dtype, scale) >= (dtype == ISODROP_F64 ? DBL_MIN : FLT_MIN);
}

/* v * 2^y * c. The exponents are kept apart until the end. */
static double shrunk(int dtype, double v, double y, double c) {
    y = fmax(y, -4 * largest_exponent(dtype));
    const double k = rint(y);
    const parts scale = parts_of(c);
    int e;
    const double digits = times(dtype, frexp(v, &e), poly(dtype, EXP, y - k));
    return ref_computed(dtype, ldexp(times(dtype, digits, 1 + scale.f), e + (int)k + scale.e));
}

typedef struct offer {
    double z;
    uint64_t n;
} offer;

static void next_offers(int dtype, ref_stream *s, offer offers[2]) {
    double z[2];
    ref_next_normal_pair(dtype, s, z);
    for (int i = 0; i < 2; i++)
        offers[i] = (offer){z[i], ref_next_number(dtype, s)};
}

/* An accepted offer stands for g * 2^y. */
typedef struct verdict {
    bool accepted;
    double g, y;
} verdict;

static verdict judge(int dtype, offer o, double alpha) {
    const double third = ref_computed(dtype, 1.0 / 3);
    const bool small = alpha < 1;
    const double d = plus(dtype, alpha, small ? 2 * third : -third);
    const double t = times(dtype, times(dtype, inverse_root(dtype, d), third), o.z);
    const double s = plus(dtype, t, 1);
    const double cubic = times(dtype, t, ref_fused(dtype, t, plus(dtype, t, 3), 3));
    const double g = s < 0.5 ? times(dtype, times(dtype, d, s), times(dtype, s, s))
                             : ref_fused(dtype, d, cubic, d);
    const double zt = times(dtype, o.z, t);
    const double room = times(dtype, times(dtype, real(dtype, ~o.n), 12), fmin(s, 1));
    if (!small && room > times(dtype, zt, zt))
        return (verdict){true, g, 0};
    if (s <= 0)
        return (verdict){.accepted = false};
    const double series = times(dtype, t, ref_fused(dtype, t, ref_fused(dtype, t, third, -0.5), 1));
    const double gap = ref_fused(dtype, series, -LOG2_E, logarithm_near_1(dtype, s, t));
    const double excess = ref_fused(dtype, times(dtype, gap, 3), d, ref_depth(dtype, o.n));
    const double least = ldexp(1, 7 - largest_exponent(dtype));
    return (verdict){excess > 0, g,
                     small ? -times(dtype, excess, inverse(dtype, fmax(alpha, least))) : 0};
}

double ref_next_gamma(int dtype, ref_stream *s, double alpha, double scale) {
    if (!ref_is_shape(dtype, alpha) || !ref_is_scale(dtype, scale))
        return NAN;
    alpha = ref_computed(dtype, alpha);
    scale = ref_computed(dtype, scale);
    verdict v;
    do {
        offer offers[2];
        next_offers(dtype, s, offers);
        v = judge(dtype, offers[0], alpha);
        if (!v.accepted)
            v = judge(dtype, offers[1], alpha);
    } while (!v.accepted);
    const double x = alpha < 1 ? shrunk(dtype, v.g, v.y, scale) : times(dtype, v.g, scale);
    return fmax(x, ref_decode(dtype, 1));
}

double ref_next_beta(int dtype, ref_stream *s, double a, double b) {
    if (!ref_is_shape(dtype, a) || !ref_is_shape(dtype, b))
        return NAN;
    a = ref_computed(dtype, a);
    b = ref_computed(dtype, b);
    const int third = largest_exponent(dtype) / 3;
    if (fmax(a, b) < ldexp(1, -2 * third)) {
        a = ldexp(a, third);
        b = ldexp(b, third);
    }
    verdict first, second;
    do {
        offer offers[2];
        next_offers(dtype, s, offers);
        first = judge(dtype, offers[0], a);
        second = judge(dtype, offers[1], b);
    } while (!first.accepted || !second.accepted);
    const double c = fmax(a, b) < 0x1p64 ? 0x1p50 : 0x1p-8, lead = plus(dtype, first.y, -second.y);
    const double p = lead < 0 ? shrunk(dtype, first.g, lead, c) : times(dtype, first.g, c);
    const double q = lead < 0 ? times(dtype, second.g, c) : shrunk(dtype, second.g, -lead, c);
    const double r = inverse(dtype, plus(dtype, p, q));
    const double x = p < q ? times(dtype, p, r) : ref_fused(dtype, -q, r, 1);
    return fmin(fmax(x, ref_decode(dtype, 1)), ref_neighbour(dtype, 1, -1));
}

/* ---- Poisson and binomial ----
 *
 * Both are worked out in f64. A product that feeds a sum goes through `times`, so that no compiler
 * fuses the two. */

enum { F64 = ISODROP_F64, POISSON = -1 /* in the place of the trials */, REJECTED = -1 };

bool ref_is_rate(double rate) {
    return rate >= 0 && rate <= 0x1p51;
}

bool ref_is_trials(double trials) {
    return ref_is_rate(trials) && trials == floor(trials);
}

bool ref_is_chance(double p) {
    return p >= 0 && p <= 1;
}

static double power_of_2(double y) {
    const double k = rint(y);
    return ldexp(poly(F64, EXP, y - k), (int)k);
}

static double try_search(double trials, double m, double p, uint64_t n) {
    const double odds = p * inverse(F64, 1 - p);
    double rest = real(F64, n);
    double term =
        power_of_2(trials == POISSON ? times(F64, m, -LOG2_E)
                                     : times(F64, trials, logarithm_near_1(F64, 1 - p, -p)));
    for (int k = 0; k < 64; k++) {
        if (rest <= term)
            return k;
        rest = times(F64, rest - term, k + 1);
        term = times(F64, term, trials == POISSON ? m : (trials - k) * odds);
    }
    return REJECTED;
}

static double stirling(double r) {
    return times(F64, r, poly(F64, STIRLING, r * r));
}

static double height(double n, double m, double gap) {
    const double r = inverse(F64, n);
    return fma(n, logarithm_near_1(F64, m * r, -gap * r), (gap + stirling(r)) * LOG2_E);
}

double ref_count_height(double trials, double m, double k) {
    const double gap = (k + 0.5) - m, all = trials + 0.5, own = height(k + 0.5, m, gap);
    if (trials < 0)
        return own;
    return fma(stirling(inverse(F64, all)), -LOG2_E, own + height(all - k, all - m, 0.5 - gap));
}

ref_hat ref_hat_of(double m, double p) {
    const double variance = fma(-m, p, m), w = variance * inverse_root(F64, variance);
    return (ref_hat){.a = fma(w, 0.0628, -0.046),
                     .b = fma(w, 2.53, 1.25),
                     .shift = 0.37,
                     .top = fma(w, 2.83, 1.5),
                     .squeeze = fma(w, 2.59, -4.25),
                     .inner = 0.07};
}

static double try_hat(double trials, double m, double p, uint64_t n, uint64_t v) {
    const ref_hat hat = ref_hat_of(m, p);
    const double edge = real(F64, n & INT64_MAX), u = n >> 63 ? -(0.5 - edge) : 0.5 - edge;
    const double width = fma(2 * hat.a, inverse(F64, edge), hat.b);
    const double k = floor(m) + floor(fma(width, u, (m - floor(m)) + hat.shift));
    const double h = real(F64, v) * hat.top, square = edge * edge;
    if (edge >= hat.inner && h <= hat.squeeze)
        return k;
    if (k < 0 || (trials != POISSON && k > trials))
        return REJECTED;
    const double chance = power_of_2(fmax(ref_count_height(trials, m, k), -1000));
    return h * square <= chance * fma(hat.b, square, hat.a) ? k : REJECTED;
}

static int64_t next_count(ref_stream *s, double trials, double m, double p) {
    double k;
    do {
        const uint64_t n = ref_next_number(F64, s), v = ref_next_number(F64, s);
        k = m < 16 ? try_search(trials, m, p, n) : try_hat(trials, m, p, n, v);
    } while (k == REJECTED);
    return (int64_t)k;
}

int64_t ref_next_poisson(ref_stream *s, double rate) {
    return ref_is_rate(rate) ? next_count(s, POISSON, rate, 0) : -1;
}

int64_t ref_next_binomial(ref_stream *s, double trials, double p) {
    if (!ref_is_trials(trials) || !ref_is_chance(p))
        return -1;
    const double lesser = p > 0.5 ? 1 - p : p;
    const int64_t k = next_count(s, trials, times(F64, trials + 0.5, lesser), lesser);
    return p > 0.5 ? (int64_t)trials - k : k;
}
