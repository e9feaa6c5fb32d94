/* Which elements a thread takes: its number, read as digits of mixed radix, gives each operand's
 * offset. The host chooses the digits, and so which way neighbouring threads move. */
#ifndef ISODROP_GPU_GRID_H
#define ISODROP_GPU_GRID_H

#include "pack.h"

struct Digit {
    uint64_t radix;
    uint32_t magic, shift; /* a number below 2^31, divided by the radix */
    uint64_t strides[OPERANDS];
    uint32_t columns; /* its stride in runs along the run axis */

    DEVICE uint32_t divide(uint32_t n) const { return (__umulhi(n, magic) + n) >> shift; }
    DEVICE uint64_t divide(uint64_t n) const { return n / radix; }
};

struct Grid {
    static constexpr uint64_t small = uint64_t(1) << 31;

    uint64_t threads = 1;
    plan_axis run;
    int rank = 0;
    Digit digits[PLAN_MAX_RANK + 1]; /* fastest first; the run axis may take two */

    explicit Grid(const plan &plan) : run(plan.axes[plan.rank - 1]) {}

    /* A digit that counts to `radix`, each step being `elements` along an axis. */
    void add(const plan_axis &axis, uint64_t radix, uint64_t elements, uint32_t columns = 0) {
        if (radix == 1 && rank > 0)
            return;
        if (rank == 1 && threads == 1)
            rank = 0;
        Digit &digit = digits[rank++];
        digit = {radix, 0, 0, {}, columns};
        for (int operand = 0; operand < OPERANDS; operand++)
            digit.strides[operand] = axis.strides[operand] * elements;
        if (radix < small) {
            while (uint64_t(1) << digit.shift < radix)
                digit.shift++;
            digit.magic = uint32_t((((uint64_t(1) << digit.shift) - radix) << 32) / radix + 1);
        }
        threads *= radix;
    }

    /* One digit for each of the plan's first `count` axes. */
    void add_outer(const plan &plan, int count) {
        for (int axis = count - 1; axis >= 0; axis--)
            add(plan.axes[axis], plan.axes[axis].length, 1);
    }

    /* Sets the offsets and steps of a thread's run, and returns its column. */
    template <class Number>
    DEVICE Number locate(Number number, Run<false> &found) const {
        Number column = 0;
        const auto move = [&](const Digit &digit, Number steps) {
            UNROLLED(operand, OPERANDS) found.at[operand] += steps * digit.strides[operand];
            column += steps * digit.columns;
        };
        UNROLLED(operand, OPERANDS) {
            found.at[operand] = 0;
            found.step[operand] = run.strides[operand];
        }
#pragma unroll 1
        for (int d = 0; d < rank - 1; d++) {
            const Number rest = digits[d].divide(number);
            move(digits[d], number - rest * Number(digits[d].radix));
            number = rest;
        }
        move(digits[rank - 1], number);
        return column;
    }
};

#endif
