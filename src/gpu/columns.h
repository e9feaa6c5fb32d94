/* The walk that draws keep bits for channels-last or transposed data, where the cross axis is long
 * and holds no whole runs.
 *
 * A thread takes part of a column, which follows the random stream. It draws that part's keep bits
 * into a register, and then moves the elements one by one. Its neighbours have the next columns, so
 * together they still follow memory. */
#ifndef ISODROP_GPU_COLUMNS_H
#define ISODROP_GPU_COLUMNS_H

#include "rows.h"

/* `Rows` cuts the columns into parts, which it measures in units of so many points. */
constexpr uint32_t COLUMN_UNIT = 8;

template <class Op>
__global__ void __launch_bounds__(THREADS) columns(const Job job, const Rows walk) {
    constexpr int size = Tuning<Op>::column_batch;
    vendor::await_earlier_kernels();
    const Key key = job.full_key();
    auto run = run_along<size, false>(walk.row);
    UNROLLED(operand, TENSORS) { /* which spares the code for vector accesses */
        const bool is_apart = run.step[operand] != 1;
        __builtin_assume(is_apart);
    }
    bool exists;
    const uint32_t first =
        COLUMN_UNIT * walk.locate(blockIdx.x * THREADS + threadIdx.x, run.at, exists);
    if (!exists)
        return;
    run.advance(first);
    int left = int(min(uint32_t(walk.row.length) - first, COLUMN_UNIT * walk.each));

    const uint32_t phase = key.phase(run.at[INDEX]), blocks = (phase + left + 3) / 4;
    uint64_t kept = UINT64_MAX;
    int drawn = 0;
    each_word_of_drops(key, run.at[INDEX], blocks, job.threshold,
                       [&](uint32_t dropped, int elements) {
                           kept ^= uint64_t(dropped) << drawn;
                           drawn += elements;
                       });
    kept >>= phase;

    /* Called from two places, so that the loop's copy tests no edges. */
    const auto move = [&](int points) {
        run.end = points;
        Op::template finish<false>(job, run, Op::load(job, run), KeepBits{uint32_t(kept)});
    };
    ROLLED for (; left >= size; left -= size) {
        move(size);
        run.advance(size);
        kept >>= size;
    }
    if (left > 0)
        move(left);
}

template <class Op>
vendor::Error launch_columns(const target &target, const plan &plan) {
    const uint64_t units = divide_up(plan.axes[plan.rank - 1].length, COLUMN_UNIT);
    const Rows walk(plan, units, Tuning<Op>(target, plan).column_points() / COLUMN_UNIT,
                    COLUMN_UNIT);
    return launch(target, columns<Op>, divide_up(walk.threads, THREADS), Job(plan), walk);
}

#endif
