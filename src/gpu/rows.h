/* The walk over rows of any stride: pitched, broadcast, reversed, or of differing layouts. */
#ifndef ISODROP_GPU_ROWS_H
#define ISODROP_GPU_ROWS_H

#include "alignment.h"
#include "grid.h"
#include "operation.h"

#include <algorithm>

/* With `align` set to width - 1, runs start where the lead operand's memory is aligned. `skew` is
 * that operand's address, in elements. */
template <class Op>
__global__ void __launch_bounds__(THREADS)
    rows(const Job job, const Grid grid, const uint32_t skew, const uint32_t align) {
    vendor::await_earlier_kernels();
    do_runs<Op, 1>(job, job.full_key(), [&](int r) {
        const uint32_t number = run_number<uint32_t, 1>(r);
        Run<false> run;
        const uint32_t column = grid.locate(number, run);
        uint32_t head = 0;
        if (align) { /* then every step is 0 or 1 */
            head = (skew + uint32_t(run.at[Op::lead])) & align;
            UNROLLED(operand, OPERANDS) run.at[operand] -= uint32_t(head * run.step[operand]);
        }
        const int64_t left = int64_t(grid.run.length + head - uint64_t(column) * Op::width);
        run.begin = column == 0 ? int(head) : 0;
        run.end = number < uint32_t(grid.threads) ? slots(left, Op::width) : 0;
        return run;
    });
}

/* The same where every run is Whole, and the grid suits locate<Rank, width>. */
template <class Op, int Rank>
__global__ void REGISTER_BOUND(THREADS) whole_rows(const Job job, const Grid grid) {
    vendor::await_earlier_kernels();
    do_runs<Op, Op::row_runs>(job, job.full_key(), [&](int r) {
        const uint32_t number = run_number<uint32_t, Op::row_runs>(r);
        Run<true> run;
        grid.locate<Rank, Op::width>(number, run);
        run.begin = 0;
        run.end = number < uint32_t(grid.threads) ? Op::width : 0;
        return run;
    });
}

/* Neighbouring threads follow a row. Where memory runs across the rows they soon turn that way:
 * after 32 bytes if some operand follows the row, and after a whole byte of a bit mask. */
inline Grid grid_of_rows(const plan &plan, uint64_t width, uint64_t head) {
    Grid grid(plan);
    const uint64_t runs = divide_up(grid.run.length + head, width);
    if (plan.walk == WALK_ROWS) {
        grid.add(grid.run, runs, width, 1);
        grid.add_outer(plan, plan.rank - 1);
        return grid;
    }
    const bool followed = grid.run.strides[OUT] == 1 || grid.run.strides[X] == 1;
    const uint64_t along =
        std::max<uint64_t>(followed ? 2 : 1, plan_writes_bits(&plan) ? 8 / width : 1);
    const plan_axis &cross = plan.axes[plan.rank - 2];
    grid.add(grid.run, along, width, 1);
    grid.add(cross, cross.length, 1);
    grid.add(grid.run, divide_up(runs, along), along * width, uint32_t(along));
    grid.add_outer(plan, plan.rank - 2);
    return grid;
}

template <class Op>
Attempt try_rows(const target &target, const plan &plan) {
    if (plan.walk == WALK_FLAT)
        return {};
    const uint64_t width = Op::width, head = most_head(plan, width);
    const Grid grid = grid_of_rows(plan, width, head);
    if (grid.threads >= Divisor::small)
        return {};
    if constexpr (Op::draws) {
        if (plan.walk == WALK_ROWS && (grid.rank == 2 || grid.rank == 3) &&
            grid.has_narrow_strides() && grid.run.length > width &&
            is_whole_along(plan, plan.rank - 1, width) &&
            (!Op::paired || grid.run.length % (2 * width) == 0))
            return launch(target, grid.rank == 2 ? whole_rows<Op, 2> : whole_rows<Op, 3>,
                          divide_up(grid.threads, uint64_t(THREADS) * Op::row_runs), Job(plan),
                          grid);
    }
    return launch(target, rows<Op>, divide_up(grid.threads, THREADS), Job(plan), grid,
                  uint32_t(skew_of(plan, Op::lead)), uint32_t(head ? width - 1 : 0));
}

#endif
