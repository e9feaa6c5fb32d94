/* The device code that only AMD's GPUs take. cuda/intrinsics.h says what each must do. */
#ifndef ISODROP_HIP_INTRINSICS_H
#define ISODROP_HIP_INTRINSICS_H

#include <hip/hip_runtime.h>

#include "../core/element.h"

namespace vendor {

/* Hides where a value comes from. Otherwise clang folds a conversion and a product into v_fma_mix,
 * which loses the sign of a zero. */
__device__ __forceinline__ float opaque(float x) {
    asm("" : "+v"(x));
    return x;
}

__device__ __forceinline__ float widen_f16(uint16_t x) {
    return opaque(__builtin_bit_cast(_Float16, x));
}

__device__ __forceinline__ uint32_t narrow_f16x2(float low, float high) {
    const auto narrow = [](float x) -> uint32_t {
        return __builtin_isnan(x) ? 0x7fff
                                  : __builtin_bit_cast(uint16_t, static_cast<_Float16>(opaque(x)));
    };
    return narrow(low) | narrow(high) << 16;
}

__device__ __forceinline__ uint32_t narrow_bf16x2(float low, float high) {
    return isodrop_bf16_from_f32(low) | uint32_t(isodrop_bf16_from_f32(high)) << 16;
}

template <class T>
__device__ __forceinline__ void store(T *to, T value) {
    *to = value;
}

/* Callers stay within a group of four lanes, so wavefronts of 32 and 64 both do. */
__device__ __forceinline__ uint32_t from_lane_above(uint32_t value, int distance) {
    return __shfl_down(value, distance);
}

__device__ __forceinline__ void await_earlier_kernels() {}

} // namespace vendor

#endif
