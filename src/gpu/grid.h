/* From a thread's number to its place in the tensors. The number is read as digits of mixed radix,
 * one for each axis. Neighbouring threads are neighbours along the axis of the fastest digit. */
#ifndef ISODROP_GPU_GRID_H
#define ISODROP_GPU_GRID_H

#include "pack.h"

/* Divides by a fixed value, using a multiplication. The top bit of the dividend must be clear, and
 * a 32-bit dividend needs a divisor of at most 2^31. */
struct Divisor {
    uint64_t value, magic64;
    uint32_t magic32, shift;

    static Divisor of(uint64_t value) {
        if (value == 1)
            return {1, 0, 0, 0};
        const uint32_t shift = 64 - __builtin_clzll(value - 1);
        const uint64_t fraction =
            uint64_t((__uint128_t((uint64_t(1) << shift) - value) << 64) / value);
        return {value, fraction + 1, uint32_t(fraction >> 32) + 1, shift};
    }

    DEVICE uint32_t divide(uint32_t n) const { return (__umulhi(n, magic32) + n) >> shift; }
    DEVICE uint64_t divide(uint64_t n) const { return (__umul64hi(n, magic64) + n) >> shift; }

    /* Leaves the quotient in n, and returns the remainder. */
    template <class Number>
    DEVICE Number take(Number &n) const {
        const Number whole = n;
        n = divide(whole);
        return whole - n * Number(value);
    }
};

/* One axis as a digit. */
struct Digit {
    Divisor radix;
    uint64_t strides[OPERANDS];
    const int64_t *ids;

    /* One step of the digit moves this many `elements` along the axis. That must be 1 if the axis
     * has ids. */
    OUT_OF_LINE static Digit of(const plan_axis &axis, uint64_t elements = 1) {
        Digit digit = {Divisor::of(axis.length / elements), {}, axis.ids};
        for (int operand = 0; operand < OPERANDS; operand++)
            digit.strides[operand] = axis.strides[operand] * elements;
        digit.strides[INDEX] += axis.id_stride;
        return digit;
    }

    template <class Number>
    DEVICE void move(Number steps, uint64_t (&at)[OPERANDS]) const {
        UNROLLED(operand, TENSORS) at[operand] += steps * strides[operand];
        at[INDEX] += (ids ? uint64_t(ids[steps]) : steps) * strides[INDEX];
    }
};

/* A plan's first `rank` axes, which together number its rows or planes. */
struct Outer {
    uint64_t count = 1;
    int rank;
    Digit digits[PLAN_MAX_RANK]; /* fastest first */

    OUT_OF_LINE Outer(const plan &plan, int rank) : rank(rank), digits{} {
        for (int d = 0; d < rank; d++) {
            digits[d] = Digit::of(plan.axes[rank - 1 - d]);
            count *= digits[d].radix.value;
        }
    }

    /* Adds to `at` the offsets of the row or plane with this number, which must be less than
     * `count`. */
    template <class Number>
    DEVICE void locate(Number number, uint64_t (&at)[OPERANDS]) const {
        if (rank == 1) /* the common case, which needs no loop and no division */
            return digits[0].move(number, at);
        ROLLED for (int d = 0; d < rank; d++) digits[d].move(digits[d].radix.take(number), at);
    }
};

/* A run along a row, with all offsets 0 and no slots yet. */
template <int N, bool Whole>
DEVICE Run<N, Whole> run_along(const plan_axis &row) {
    Run<N, Whole> run = {};
    UNROLLED(operand, OPERANDS)
    run.step[operand] = Whole && operand != INDEX && operand != X ? 1 : row.strides[operand];
    return run;
}

#endif
