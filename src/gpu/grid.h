/* Which elements a thread takes: its number, read as digits of mixed radix, gives each operand's
 * offset. The host chooses the digits, and so which way neighbouring threads move. */
#ifndef ISODROP_GPU_GRID_H
#define ISODROP_GPU_GRID_H

#include "pack.h"

/* Divides numbers below `small` by a multiplication, and wider ones plainly. */
struct Divisor {
    static constexpr uint64_t small = uint64_t(1) << 31;

    uint64_t value;
    uint32_t magic, shift;

    static Divisor of(uint64_t value) {
        if (value == 1 || value >= small)
            return {value, 0, value == 1 ? 0U : 31U};
        const uint32_t shift = 64 - __builtin_clzll(value - 1);
        return {value, uint32_t((((uint64_t(1) << shift) - value) << 32) / value + 1), shift};
    }

    DEVICE uint32_t divide(uint32_t n) const { return (__umulhi(n, magic) + n) >> shift; }
    DEVICE uint64_t divide(uint64_t n) const { return n / value; }

    /* Leaves the quotient in n, and returns the remainder. */
    template <class Number>
    DEVICE Number take(Number &n) const {
        const Number whole = n;
        n = divide(whole);
        return whole - n * Number(value);
    }
};

struct Digit {
    Divisor radix;
    uint64_t strides[OPERANDS];
    uint32_t columns; /* its stride in runs along the run axis */
};

struct Grid {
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
        digit = {Divisor::of(radix), {}, columns};
        for (int operand = 0; operand < OPERANDS; operand++)
            digit.strides[operand] = axis.strides[operand] * elements;
        threads *= radix;
    }

    /* One digit for each of the plan's first `count` axes. */
    void add_outer(const plan &plan, int count) {
        for (int axis = count - 1; axis >= 0; axis--)
            add(plan.axes[axis], plan.axes[axis].length, 1);
    }

    /* Whether locate<rank> may be used. */
    bool has_narrow_strides() const {
        bool narrow = true;
        for (int d = 0; d < rank - 1; d++)
            for (const uint64_t stride : digits[d].strides)
                narrow &= stride <= UINT32_MAX;
        return narrow;
    }

    /* Sets the offsets and steps of a thread's run, and returns its column. A Rank above 0 says
     * that there are so many digits, and that the strides of all but the last fit 32 bits. A Width
     * says that the first digit steps through every tensor by so many elements. */
    template <int Rank = 0, int Width = 0, class Number, class R>
    DEVICE Number locate(Number number, R &found) const {
        const int last = (Rank ? Rank : rank) - 1;
        Number column = 0;
        const auto move = [&](int d, Number steps, bool narrow) {
            UNROLLED(operand, OPERANDS) {
                const uint64_t stride = digits[d].strides[operand];
                uint64_t &at = found.at[operand];
                if (Width && d == 0 && operand != INDEX)
                    at = uint64_t(steps) * Width;
                else
                    at = narrow ? vendor::multiply_add(uint32_t(steps), uint32_t(stride), at)
                                : at + steps * stride;
            }
            column += steps * digits[d].columns;
        };
        UNROLLED(operand, OPERANDS) {
            found.at[operand] = 0;
            found.step[operand] = run.strides[operand];
        }
#pragma unroll Rank + 1
        for (int d = 0; d < last; d++)
            move(d, digits[d].radix.take(number), Rank > 0);
        move(last, number, false);
        return column;
    }
};

#endif
