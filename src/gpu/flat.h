/* The walk for anything, at any size. A thread takes 8 consecutive elements, whatever rows they lie
 * in, and so a whole byte of a bit mask. */
#ifndef ISODROP_GPU_FLAT_H
#define ISODROP_GPU_FLAT_H

#include "grid.h"
#include "operation.h"

#include <algorithm>

/* This grid numbers elements, not threads. */
template <class Op>
__global__ void __launch_bounds__(THREADS) flat(const Job job, const Grid grid) {
    vendor::await_earlier_kernels();
    const Key key = job.full_key();
    const uint64_t stride = uint64_t(gridDim.x) * THREADS * 8;
    for (uint64_t first = run_number<uint64_t, 1>(0) * 8; first < grid.threads; first += stride) {
        const int count = slots(int64_t(grid.threads - first), 8);
        uint32_t byte = 0;
        Run<false> run = {};
        for (int done = 0; done < count; done += run.end) {
            const uint64_t column = grid.locate(first + done, run);
            run.end = slots(int64_t(grid.run.length - column), slots(count - done, Op::width));
            const auto inputs = Op::load(job, run);
            const uint32_t kept = Op::template keeps<Op::width>(job, key, run);
            Op::finish(job, key, run, inputs, kept);
            byte |= bits_below(kept, run.end) << done;
        }
        if (Op::mask_written(job) == MASK_BIT)
            job.mask_byte(run.at[MASK]) = uint8_t(byte);
    }
}

template <class Op>
vendor::Error launch_flat(const target &target, const plan &plan) {
    Grid grid(plan);
    grid.add(grid.run, grid.run.length, 1, 1);
    grid.add_outer(plan, plan.rank - 1);
    const uint64_t threads = std::min(divide_up(plan.count, 8), Divisor::small);
    return launch(target, flat<Op>, divide_up(threads, THREADS), Job(plan), grid);
}

#endif
