/* The walk for dropout and masks on channels-last or transposed data whose cross axis is long and
 * holds no whole runs.
 *
 * A *column* is the elements along the row axis: consecutive in the random stream, but far apart in
 * memory. A thread takes part of a column. It draws that part's keep bits into a register, and then
 * moves the elements one by one. Neighbouring threads have neighbouring columns, so together they
 * still access consecutive memory. */
#ifndef ISODROP_GPU_COLUMNS_H
#define ISODROP_GPU_COLUMNS_H

#include "rows.h"

/* `Rows` cuts the columns into parts. In place of runs, it counts units of this many elements. */
constexpr uint32_t COLUMN_UNIT = 8;

template <class Op>
__global__ void __launch_bounds__(THREADS) columns(const Job job, const Rows walk) {
    constexpr int size = Tuning<Op>::column_batch;
    vendor::await_earlier_kernels();
    const Key key = job.full_key();
    auto run = run_along<size, false>(walk.row);
    UNROLLED(operand, TENSORS) { /* so that the compiler omits the code for vector accesses */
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

    /* It is called from two places, so that the copy inlined in the loop has a constant size and
     * tests no edges. */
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
