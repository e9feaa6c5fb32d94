/* The conversions that every backend makes around a sampler of <isodrop/streams.h>: they read
 * parameters of any type, and store the result in any type. Elements go in and out as bit
 * patterns. */
#ifndef ISODROP_CORE_SAMPLED_H
#define ISODROP_CORE_SAMPLED_H

#include "element.h"

/* The value of an element of any float type. */
ELEMENT_INLINE float real32_of(uint64_t pattern, isodrop_dtype dtype) {
    return dtype == ISODROP_F32    ? isodrop_f32_of_((uint32_t)pattern)
           : dtype == ISODROP_BF16 ? isodrop_f32_from_bf16((uint16_t)pattern)
           : dtype == ISODROP_F16  ? isodrop_f32_from_f16((uint16_t)pattern)
                                   : (float)isodrop_f64_of_(pattern);
}

/* The value of an element of a float type, I32 or I64. An integer that rounds here is above 2^53,
 * and so is too large for a count before and after rounding. */
ELEMENT_INLINE double real64_of(uint64_t pattern, isodrop_dtype dtype) {
    return dtype == ISODROP_F64   ? isodrop_f64_of_(pattern)
           : dtype == ISODROP_I32 ? (double)(int32_t)pattern
           : dtype == ISODROP_I64 ? (double)(int64_t)pattern
                                  : (double)real32_of(pattern, dtype);
}

/* For F32, F16 and BF16. If the value is a NaN, it must be the canonical one. */
ELEMENT_INLINE uint32_t pattern_of_real32(float value, isodrop_dtype dtype) {
    return dtype == ISODROP_F32    ? isodrop_f32_bits_(value)
           : dtype == ISODROP_BF16 ? isodrop_bf16_from_f32(value)
                                   : isodrop_f16_from_f32(value);
}

/* A count is whole and below 2^52, or -1 for bad parameters. */
ELEMENT_INLINE uint64_t pattern_of_count(double count, isodrop_dtype dtype) {
    if (dtype == ISODROP_F32)
        return count < 0 ? UINT32_MAX >> 1 : isodrop_f32_bits_((float)fabs(count));
    if (dtype == ISODROP_F64)
        return count < 0 ? UINT64_MAX >> 1 : isodrop_f64_bits_(fabs(count));
    /* Few vector units convert to a 64-bit integer, so add 2^52: the low bits of that double
     * then hold the count. */
    const uint64_t whole = isodrop_f64_bits_(count + 0x1p52) - isodrop_f64_bits_(0x1p52);
    return count < 0 || (dtype == ISODROP_I32 && count > INT32_MAX) ? UINT64_MAX : whole;
}

#endif
