/* The walk for channels-last and transposed data: memory is contiguous along the cross axis, and
 * the random stream along the run axis. A thread takes TILE_ROWS by width elements. It draws by
 * columns and moves data by rows. */
#ifndef ISODROP_GPU_TILES_H
#define ISODROP_GPU_TILES_H

#include "alignment.h"
#include "grid.h"
#include "operation.h"

constexpr int TILE_ROWS = 8; /* so that a column is one byte of a bit mask */

template <class Op>
__global__ void __launch_bounds__(THREADS)
    tiles(const Job job, const Grid grid, const plan_axis cross) {
    vendor::await_earlier_kernels();
    const uint32_t number = run_number<uint32_t, 1>(0);
    if (number >= grid.threads)
        return;
    const Key key = job.full_key();
    Run<false> corner;
    const uint64_t first_row = uint64_t(grid.locate(number, corner)) * TILE_ROWS;
    corner.begin = 0;
    corner.end = slots(int64_t(grid.run.length - first_row), TILE_ROWS);
    const auto row = [&](int r) {
        Run<true> run = {};
        UNROLLED(operand, TENSORS) run.at[operand] = corner.at[operand] + r * corner.step[operand];
        run.end = Op::width;
        return run;
    };

    constexpr int depth = Op::tile_depth;
    decltype(Op::load(job, row(0))) inputs[depth] = {};
    UNROLLED(r, depth) {
        if (r < corner.end)
            inputs[r] = Op::load(job, row(r));
    }

    uint32_t kept[TILE_ROWS / 4] = {}; /* a byte for each row */
    Run<false> column = corner;
#pragma unroll 2
    for (int c = 0; c < Op::width; c++) {
        /* NOLINTBEGIN(misc-redundant-expression): the two differ in N */
        const uint32_t bits = corner.end > 4 ? Op::template keeps<TILE_ROWS>(job, key, column)
                                             : Op::template keeps<4>(job, key, column);
        /* NOLINTEND(misc-redundant-expression) */
        if (Op::mask_written(job) == MASK_BIT)
            job.mask_byte(column.at[MASK]) = uint8_t(bits);
        UNROLLED(four, TILE_ROWS / 4) kept[four] |= spread_bits(bits >> 4 * four) << c;
        UNROLLED(operand, OPERANDS) column.at[operand] += cross.strides[operand];
    }

    UNROLLED(r, TILE_ROWS) {
        if (r < corner.end)
            Op::finish(job, key, row(r), inputs[r % depth], kept[r / 4] >> r % 4 * 8);
        if (r + depth < TILE_ROWS && r + depth < corner.end)
            inputs[r % depth] = Op::load(job, row(r + depth));
    }
}

template <class Op>
Attempt try_tiles(const target &target, const plan &plan) {
    if constexpr (Op::tile_depth > 0) {
        if (plan.walk != WALK_TILES || !is_whole_along(plan, plan.rank - 2, Op::width))
            return {};
        const plan_axis &cross = plan.axes[plan.rank - 2];
        Grid grid(plan);
        grid.add(cross, cross.length / Op::width, Op::width);
        grid.add(grid.run, divide_up(grid.run.length, TILE_ROWS), TILE_ROWS, 1);
        grid.add_outer(plan, plan.rank - 2);
        if (grid.threads < Divisor::small)
            return launch(target, tiles<Op>, divide_up(grid.threads, THREADS), Job(plan), grid,
                          cross);
    }
    return {};
}

#endif
