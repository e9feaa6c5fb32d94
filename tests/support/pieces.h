/* The small pieces of docs/numbers.md, for the reference's own files. Values of the compute type
 * are held in doubles, and each step rounds through ref_fused. */
#ifndef TESTS_SUPPORT_PIECES_H
#define TESTS_SUPPORT_PIECES_H

#include "polynomials.h"
#include "reference.h"

#include <math.h>

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

#define LN_2 0x1.62e42fefa39efp-1
#define LOG2_E 0x1.71547652b82fep+0
#define TWO_TO(n) ((int128)1 << (n))

static inline int largest_exponent(int dtype) {
    return dtype == ISODROP_F64 ? 1023 : 127;
}

static inline double times(int dtype, double a, double b) {
    return ref_fused(dtype, a, b, -0.0);
}

static inline double plus(int dtype, double a, double b) {
    return ref_fused(dtype, a, 1, b);
}

static inline double poly(int dtype, const polynomial both[2], double v) {
    const polynomial *p = &both[dtype == ISODROP_F64];
    double sum = p->coefficient[p->terms - 1];
    for (int i = p->terms - 2; i >= 0; i--)
        sum = ref_fused(dtype, sum, v, p->coefficient[i]);
    return sum;
}

/* About (n + 1/2) / 2^64. */
static inline double real(int dtype, int128 n) {
    const double high = ref_computed(dtype, (double)(int64_t)(n >> 32));
    const double low = ref_computed(dtype, (uint32_t)n);
    return ref_fused(dtype, high, 0x1p-32, ref_fused(dtype, low, 0x1p-64, 0x1p-65));
}

/* t is (1 + f) * 2^e. */
typedef struct parts {
    int e;
    double f;
} parts;

static inline parts parts_of(double t) {
    int e;
    const double m = frexp(t, &e);
    return m >= 181.0 / 256 ? (parts){e, m - 1} : (parts){e - 1, 2 * m - 1};
}

static inline double logarithm(int dtype, parts t) {
    return ref_fused(dtype, t.f, poly(dtype, LOG, t.f), t.e);
}

/* log2 of t, where f is t - 1 with the digits that t has lost. */
static inline double logarithm_near_1(int dtype, double t, double f) {
    const parts own = parts_of(t);
    return logarithm(dtype, own.e == 0 ? (parts){0, f} : own);
}

/* One coordinate of the point at the angle b, on a circle whose radius goes with `size`. */
static inline double turn(int dtype, double size, uint64_t b, int entry) {
    const double r = b >> 63 ? -size : size;
    const double t = real(dtype, (int64_t)(b << 1)), s = times(dtype, t, t);
    return entry == 0 ? times(dtype, times(dtype, r, t), poly(dtype, SIN, s))
                      : times(dtype, r, poly(dtype, COS, s));
}

#endif
