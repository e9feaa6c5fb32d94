/* The device code for AMD's GPUs. cuda/intrinsics.h says what each function must do. */
#ifndef ISODROP_HIP_INTRINSICS_H
#define ISODROP_HIP_INTRINSICS_H

#include <hip/hip_runtime.h>

#include "../core/element.h"

/* The limit on registers is ignored, since it would cause spills on some GPUs. */
#define REGISTER_BOUND(threads, registers) __launch_bounds__(threads)

namespace vendor {

/* Hides where a value comes from. Otherwise clang folds a conversion and a product into v_fma_mix,
 * which loses the sign of a zero. */
__device__ __forceinline__ float opaque(float x) {
    asm("" : "+v"(x));
    return x;
}

__device__ __forceinline__ float widen_f16(uint16_t x) {
    return opaque(static_cast<float>(__builtin_bit_cast(_Float16, x)));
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

template <class T>
__device__ __forceinline__ T here(T value) {
    return value;
}

__device__ __forceinline__ float estimate_exp2(float x) {
    return __builtin_exp2f(x);
}

__device__ __forceinline__ float estimate_inverse(float x) {
    return __builtin_amdgcn_rcpf(x);
}

__device__ __forceinline__ void prefetch(const void *) {}

__device__ __forceinline__ bool all(bool condition) {
    return __all(condition);
}

/* In ROCm 7 uint4 is a plain struct, whose assignment clang may split into 4-byte stores. */
__device__ __forceinline__ void store(uint4 *to, uint4 v) {
    using Vector = uint32_t __attribute__((ext_vector_type(4)));
    *reinterpret_cast<Vector *>(to) = Vector{v.x, v.y, v.z, v.w};
}

/* Callers stay within a group of 32 lanes, so these work on wavefronts of 32 and of 64. */
__device__ __forceinline__ uint32_t exchange(uint32_t value, int bit) {
    return __shfl_xor(value, bit);
}

__device__ __forceinline__ uint32_t from_lane(uint32_t value, int lane) {
    return __shfl(value, lane, 32);
}

/* This avoids __syncthreads, which in ROCm 5 calls a function that later device libraries lack. */
__device__ __forceinline__ void await_block() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__device__ __forceinline__ void await_earlier_kernels() {}

} // namespace vendor

#endif
