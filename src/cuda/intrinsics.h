/* The device code for NVIDIA's GPUs, under CUDA or HIP. */
#ifndef ISODROP_CUDA_INTRINSICS_H
#define ISODROP_CUDA_INTRINSICS_H

#include <isodrop/philox.h>

#define REGISTER_BOUND(threads, registers)                                                         \
    __launch_bounds__(threads, vendor::blocks_with(threads, registers))

namespace vendor {

/* How many thread blocks a multiprocessor holds, if each thread has this many registers. It returns
 * 0, which leaves the choice to the compiler, if `registers` is 0 or the multiprocessor cannot hold
 * that many threads. */
constexpr int blocks_with(int threads, int registers) {
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
    const int most_threads = 2048;
#else
    const int most_threads = 1024;
#endif
    return registers * most_threads < 65536 ? 0 : 65536 / registers / threads;
}

/* The conversions round to nearest even, keep subnormals, and turn every NaN into 0x7fff. */

__device__ __forceinline__ float widen_f16(uint16_t x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
    return wide;
}

__device__ __forceinline__ uint32_t narrow_f16x2(float low, float high) {
    uint32_t pair;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
    asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
        : "=r"(pair)
        : "f"(low), "f"(high));
#endif
    return pair;
}

__device__ __forceinline__ uint32_t narrow_bf16x2(float low, float high) {
#if __CUDA_ARCH__ >= 800
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
    return pair;
#else
    return isodrop_bf16_from_f32(low) | uint32_t(isodrop_bf16_from_f32(high)) << 16;
#endif
}

template <class T>
__device__ __forceinline__ void store(T *to, T value) {
    *to = value;
}

/* In assembly, since nvcc may split a plain assignment of a vector into 4-byte stores. */
__device__ __forceinline__ void store(uint2 *to, uint2 v) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(to), "r"(v.x), "r"(v.y) : "memory");
}

__device__ __forceinline__ void store(uint4 *to, uint4 v) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.x), "r"(v.y), "r"(v.z),
                 "r"(v.w)
                 : "memory");
}

/* Returns the value, but hides from the compiler how it was made. The compiler must then compute it
 * once, at this point. nvcc would otherwise repeat a load or some arithmetic at each later use. It
 * affects only speed. */
__device__ __forceinline__ uint32_t here(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

__device__ __forceinline__ uint64_t here(uint64_t value) {
    asm volatile("" : "+l"(value));
    return value;
}

/* 2^x, to a few ulps. It may give 0 for a subnormal result. */
__device__ __forceinline__ float estimate_exp2(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

/* 1 / x, to one ulp, for a normal x. */
__device__ __forceinline__ float estimate_inverse(float x) {
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    return inverse;
}

/* Prefetches the cache line that holds an address, and does not wait for it. */
__device__ __forceinline__ void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/* Whether the condition holds in every lane of the warp. All lanes must call it. */
__device__ __forceinline__ bool all(bool condition) {
    return __all_sync(0xffffffff, condition);
}

/* The `value` of the lane whose number is the caller's xor `bit`. All lanes must call it. */
__device__ __forceinline__ uint32_t exchange(uint32_t value, int bit) {
    return __shfl_xor_sync(0xffffffff, value, bit);
}

/* The `value` of that lane in the caller's group of 32. All lanes must call it. */
__device__ __forceinline__ uint32_t from_lane(uint32_t value, int lane) {
    return __shfl_sync(0xffffffff, value, lane);
}

/* Waits for the other threads of the thread block, and for their writes to shared memory. */
__device__ __forceinline__ void await_block() {
    __syncthreads();
}

/* Every kernel must call this before it touches memory, since it may have been started before the
 * previous kernel in the stream has ended (programmatic dependent launch). */
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

} // namespace vendor

#endif
