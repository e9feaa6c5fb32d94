/* A run, and its elements in registers: how they are loaded, stored, widened and narrowed. */
#ifndef ISODROP_GPU_PACK_H
#define ISODROP_GPU_PACK_H

#include "vendor.h"

#include "../core/plan.h"

#include <type_traits>

#define DEVICE __device__ __forceinline__
/* For host code that the launches of many kernels call. A copy in each would slow the build. */
#define OUT_OF_LINE __attribute__((noinline))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): i is declared here */
#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#ifdef __clang__ /* clang would otherwise vectorise such a loop, to five times the code */
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable) interleave(disable)")
#else
#define ROLLED _Pragma("unroll 1")
#endif

/* Up to N neighbouring elements along one axis. Their places in the run are its *slots*, and only
 * the slots from `begin` to before `end` exist. For a Whole run, the host has made sure that either
 * all slots exist or none does, and that they are contiguous and aligned. Only X may then have a
 * step other than 1. */
template <int N, bool Whole>
struct Run {
    static constexpr int width = N;

    uint64_t at[OPERANDS];   /* each operand's offset of slot 0 */
    uint64_t step[OPERANDS]; /* each operand's distance from one slot to the next */
    int begin, end;

    DEVICE bool has(int slot) const { return ((1U << end) - 1) >> begin << begin >> slot & 1; }

    /* Moves along the axis. */
    template <class Number>
    DEVICE void advance(Number elements) {
        UNROLLED(operand, OPERANDS) at[operand] += elements * step[operand];
    }
};

/* A run at offset 0 that steps by 1 in every operand, and has no slots yet. */
template <int N, bool Whole>
DEVICE Run<N, Whole> unit_run() {
    Run<N, Whole> run = {};
    UNROLLED(operand, OPERANDS) run.step[operand] = 1;
    return run;
}

/* How many of `width` slots exist, with `left` elements from slot 0 to the end of the row. */
DEVICE int slots(int64_t left, int width) {
    return left >= width ? width : left > 0 ? int(left) : 0;
}

/* N unsigned integers. They stay packed in 32-bit words until they are used. Unpacking them right
 * after the load would make the thread wait for the load before Philox, and not after it. */
template <class T, int N>
struct Pack {
    static constexpr int bits = 8 * sizeof(T), bytes = N * sizeof(T);
    static constexpr int access = bytes < 16 ? bytes : 16;
    using Access = std::conditional_t<
        access == 16, uint4,
        std::conditional_t<access == 8, uint2,
                           std::conditional_t<access == 4, uint32_t,
                                              std::conditional_t<access == 2, uint16_t, uint8_t>>>>;
    uint32_t words[(bytes + 3) / 4];

    DEVICE T get(int i) const {
        if constexpr (bits == 64)
            return T(words[2 * i + 1]) << 32 | words[2 * i];
        else
            return T(words[i * bits / 32] >> i * bits % 32);
    }

    /* The slot must still be 0. */
    DEVICE void put(int i, T value) {
        words[i * bits / 32] |= uint32_t(value) << i * bits % 32;
        if constexpr (bits == 64)
            words[2 * i + 1] = uint32_t(value >> 32);
    }

    /* The pack of f(slot). */
    template <class Function>
    static DEVICE Pack of(Function f) {
        Pack pack = {};
        UNROLLED(i, N) pack.put(i, T(f(i)));
        return pack;
    }

    /* The pack with `one` in each slot whose bit is set, and 0 elsewhere. For elements of 8 or 16
     * bits, a multiplication spreads the bits to all the slots of a word at once. */
    static DEVICE Pack of_bits(uint32_t set, T one) {
        if constexpr (bits >= 32) {
            return of([&](int i) { return set >> i & 1 ? one : 0; });
        } else {
            constexpr int each = 32 / bits;
            constexpr uint32_t copies = bits == 8 ? 0x00204081 : 0x8001,
                               lowest = UINT32_MAX / T(-1);
            Pack pack;
            UNROLLED(i, (bytes + 3) / 4)
            pack.words[i] = ((set >> each * i) % (1U << each) * copies & lowest) * one;
            return pack;
        }
    }

    template <bool Whole>
    static DEVICE bool is_vector(const T *first, const Run<N, Whole> &run, int operand) {
        return run.step[operand] == 1 &&
               (Whole || (run.begin == 0 && run.end == N &&
                          reinterpret_cast<uintptr_t>(first) % access == 0));
    }

    template <bool Whole>
    static DEVICE Pack load(void *const data[], const Run<N, Whole> &run, int operand) {
        const T *from = static_cast<const T *>(data[operand]) + run.at[operand];
        Pack pack = {};
        if (Whole && run.step[operand] != 1) {
            /* To avoid a branch, a run that does not exist reads the tensor's first element. */
            from = run.end ? from : static_cast<const T *>(data[operand]);
            const uint64_t step = run.end ? run.step[operand] : 0;
            return of([&](int i) { return from[i * step]; });
        }
        if (Whole && run.end == 0)
            return pack;
        if (!is_vector(from, run, operand)) {
            UNROLLED(i, N) {
                if (run.has(i))
                    pack.put(i, *from);
                from += run.step[operand];
            }
        } else {
            UNROLLED(a, bytes / access) {
                const Access part = reinterpret_cast<const Access *>(from)[a];
                __builtin_memcpy(pack.words + 4 * a, &part, access);
            }
        }
        return pack;
    }

    /* A run of 32 bytes takes two 16-byte stores, and each store of a warp would write only half of
     * every 32-byte memory sector. So for Whole runs of 32 bytes, lanes 2k and 2k + 1 first
     * exchange halves, and each store then fills whole sectors. Those two lanes must hold
     * neighbouring runs. */
    template <bool Whole>
    DEVICE void store(void *const data[], const Run<N, Whole> &run, int operand) const {
        T *to = static_cast<T *>(data[operand]) + run.at[operand];
        Access *first = reinterpret_cast<Access *>(to);
        Pack out = *this;
        int apart = 1;
        if constexpr (Whole && bytes == 32) {
            const bool odd = threadIdx.x % 2;
            UNROLLED(i, 4) {
                const uint32_t low = words[i], high = words[4 + i];
                const uint32_t got = vendor::exchange(odd ? low : high, 1);
                out.words[i] = odd ? got : low;
                out.words[4 + i] = odd ? high : got;
            }
            first -= odd;
            apart = 2;
        }
        if (Whole && run.end == 0)
            return;
        if (is_vector(to, run, operand)) {
            UNROLLED(a, bytes / access) {
                Access part;
                __builtin_memcpy(&part, out.words + 4 * a, access);
                vendor::store(first + a * apart, part);
            }
            return;
        }
        UNROLLED(i, N) {
            if (run.has(i))
                *to = get(i);
            to += run.step[operand];
        }
    }
};

/* A type of element. A float type widens one stored element to its compute type, and narrows the
 * values f(slot) to a pack. */
template <isodrop_dtype Dtype>
struct Type {
    static constexpr size_t size = dtype_size(Dtype);
    using Bits = std::conditional_t<
        size == 8, uint64_t,
        std::conditional_t<size == 4, uint32_t, std::conditional_t<size == 2, uint16_t, uint8_t>>>;
    using Real = std::conditional_t<Dtype == ISODROP_F64, double, float>;

    static DEVICE Real widen(Bits x) {
        if constexpr (Dtype == ISODROP_F64)
            return isodrop_f64_of_(x);
        else if constexpr (Dtype == ISODROP_F32)
            return isodrop_f32_of_(x);
        else
            return Dtype == ISODROP_BF16 ? isodrop_f32_from_bf16(x) : vendor::widen_f16(x);
    }

    /* NeverNan saves making NaNs canonical. The 16-bit conversions do that anyway. */
    template <int N, bool NeverNan, class Function>
    static DEVICE Pack<Bits, N> narrow(Function f) {
        if constexpr (Dtype == ISODROP_F64) {
            return Pack<Bits, N>::of(
                [&](int i) { return isodrop_f64_bits_(NeverNan ? f(i) : canonical64(f(i))); });
        } else if constexpr (Dtype == ISODROP_F32) {
            return Pack<Bits, N>::of(
                [&](int i) { return isodrop_f32_bits_(NeverNan ? f(i) : canonical32(f(i))); });
        } else {
            Pack<Bits, N> pack;
            UNROLLED(i, (N + 1) / 2) {
                const float low = f(2 * i), high = N > 1 ? f(2 * i + 1) : 0;
                pack.words[i] = Dtype == ISODROP_BF16 ? vendor::narrow_bf16x2(low, high)
                                                      : vendor::narrow_f16x2(low, high);
            }
            return pack;
        }
    }
};

#endif
