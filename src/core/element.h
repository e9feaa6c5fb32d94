/* What each operation makes of one element, for every backend. The drawn values are in
 * <isodrop/philox.h>. These are macros so that one text serves float and double in C. */
#ifndef ISODROP_CORE_ELEMENT_H
#define ISODROP_CORE_ELEMENT_H

#include <isodrop/philox.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__NO_SIGNED_ZEROS__)
#error "isodrop's results need IEEE arithmetic: build it without -Ofast, -ffast-math and its parts"
#endif

#ifdef __cplusplus
#define ELEMENT_FMA(a, b, c) fma(a, b, c)
#else
#define ELEMENT_FMA(a, b, c) _Generic((a), float : fmaf, double : fma)(a, b, c)
#endif

/* What stands in for an absent bias or residual: adding it changes nothing, not even a zero. */
#define ELEMENT_ABSENT (-0.0F)

/* Callers pass a constant for `multiply`: one branch is cheaper than a selection an element. */
#define ELEMENT_DROPOUT(x, kept, scale, multiply)                                                  \
    ((multiply) ? (x) * ((kept) ? (scale) : 0) : (kept) ? (x) * (scale) : 0)

/* Adding this leaves a residual as it is, and turns an absent one into +0. */
#define ELEMENT_ZERO(has_residual) ((has_residual) ? -0.0F : 0.0F)

#define ELEMENT_FUSED(x, bias, residual, zero, kept, scale, multiply)                              \
    ((multiply) ? ELEMENT_FMA((x) + (bias), (kept) ? (scale) : 0, residual)                        \
     : (kept)   ? ELEMENT_FMA((x) + (bias), scale, residual)                                       \
                : (residual) + (zero))

#define ELEMENT_THRESHOLD(x, reals) ((x) < (reals).limit ? (reals).low : (reals).high)

/* Processors differ in which NaN they produce, so every result goes through these. */
ISODROP_INLINE float canonical32(float x) {
    return isodrop_f32_of_(x != x ? UINT32_MAX >> 1 : isodrop_f32_bits_(x));
}

ISODROP_INLINE double canonical64(double x) {
    return isodrop_f64_of_(x != x ? UINT64_MAX >> 1 : isodrop_f64_bits_(x));
}

/* isodrop_take, for a generator in the backend's memory. */
ISODROP_INLINE void advance_key(isodrop_key *generator, uint64_t count, isodrop_key *saved) {
    if (saved)
        *saved = *generator;
    generator->offset += count;
}

#endif
