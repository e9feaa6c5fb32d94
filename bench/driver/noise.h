/* Input data for host and device. */
#ifndef BENCH_NOISE_H
#define BENCH_NOISE_H

#include <stdint.h>

/* SplitMix64's mixer, with the top exponent bits of every 16 bits fixed. The same buffer then holds
 * values between -2 and 2 in all four float types, and none is zero or subnormal. */
#if defined(__CUDACC__) || defined(__HIP__)
__device__
#endif
    static inline uint64_t
    noise(uint64_t index) {
    uint64_t z = index * 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return ((z ^ z >> 31) & 0x87ff87ff87ff87ffU) | 0x3800380038003800U;
}

#endif
