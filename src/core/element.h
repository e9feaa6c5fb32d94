/* The arithmetic that every backend shares: the formulas in both compute types. */
#ifndef ISODROP_CORE_ELEMENT_H
#define ISODROP_CORE_ELEMENT_H

#include <isodrop/isodrop.h>
#include <isodrop/streams.h>

#include <stdbool.h>

/* The Makefile turns fast math off. This check is for builds that bypass the Makefile. */
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__NO_SIGNED_ZEROS__)
#error "isodrop's results need IEEE arithmetic: put -fno-fast-math after the other flags"
#endif

#define ELEMENT_UNUSED __attribute__((unused))
#ifdef __cplusplus
#define ELEMENT_INLINE ISODROP_INLINE ELEMENT_UNUSED
#else
#define ELEMENT_INLINE ISODROP_INLINE __attribute__((always_inline))
#endif

/* The value of an absent bias, residual or addend. x + -0 is x for every x, even for -0. */
#define ELEMENT_ABSENT (-0.0F)

#define REAL float
#define NAMED(name) name##32
#define PIECE(name) isodrop_##name##32_
#define NUMBER_OF(e) (e).w0
#include "formulas.h"

#define REAL double
#define NAMED(name) name##64
#define PIECE(name) isodrop_##name##64_
#define NUMBER_OF(e) (e).w0, (e).w1
#include "formulas.h"

/* Processors differ in which NaN they produce, so every ANY_REAL result goes through these. */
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
