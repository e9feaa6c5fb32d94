/* The walk over one contiguous row.
 *
 * Thread blocks take equal shares of it. The host works out which thread blocks hold only whole
 * runs, and whether those runs are in step with Philox (see batch.h). The threads of those thread
 * blocks then need no tests of their own. */
#ifndef ISODROP_GPU_DENSE_H
#define ISODROP_GPU_DENSE_H

#include "batch.h"

/* Gapless memory, seen as one row. Runs are aligned, so the row starts `head` elements into its
 * first run. */
struct Stretch {
    int64_t length;
    uint32_t head;

    /* How many runs, counted from the start, end within the row. All of those are whole, except the
     * first if there is a head. It is 0 if the operands are not all aligned alike. */
    int64_t whole_runs(const plan &plan, uint64_t width) const {
        for (int operand = 0; operand < TENSORS; operand++)
            if (is_addressed(&plan, operand) && (skew_of(&plan, operand) & (width - 1)) != head)
                return 0;
        return (length + head) / int64_t(width);
    }

    /* How many thread blocks cover the row, if one takes `each` elements. */
    uint64_t blocks(uint64_t each) const { return divide_up(length + head, each); }

    /* The run of that number, with `begin` and `end` left at 0. When the only output is a bit mask,
     * the head is always 0. The constant lets the compiler work out the mask's byte offsets. */
    template <class Op, bool Whole>
    DEVICE Run<Op::width, Whole> run(uint64_t number) const {
        auto found = unit_run<Op::width, Whole>();
        found.advance(number * Op::width - (Op::lead_type == ISODROP_BIT ? 0 : head));
        return found;
    }
};

struct Dense {
    Stretch stretch;
    uint32_t first_whole, whole_blocks; /* the thread blocks whose runs are all whole */
    int runs;                           /* how many runs each thread takes */
    /* Whether is_in_step holds. There is then no device key, so the round keys come straight from
     * the kernel's parameters, at no cost in instructions. */
    uint32_t in_step;
};

template <class Op>
__global__ void REGISTER_BOUND(THREADS, Tuning<Op>::dense_registers)
    dense(const Job job, const Dense walk) {
    constexpr int size = Tuning<Op>::dense_batch;
    const Stretch &stretch = walk.stretch;
    const int runs = walk.runs;
    const uint64_t number = uint64_t(blockIdx.x) * uint32_t(runs * THREADS);
    Batch<Op, size, false> batch = {
        stretch.run<Op, true>(number + threadIdx.x), THREADS * Op::width, 0, {}};
    vendor::await_earlier_kernels();

    const bool whole = blockIdx.x - walk.first_whole < walk.whole_blocks;
    if (whole && (Op::words == 0 || walk.in_step))
        return batch.do_in_step(job, job.key, Tuning<Op>::loads ? size : runs);
    const Key key = job.full_key();
    if constexpr (Op::shifts) {
        const Cursor cursor(key, stretch.run<Op, true>(number).at[INDEX]);
        Batch<Op, Tuning<Op>::loads ? size : 1, false> shifted = {
            batch.first, batch.spacing, 0, {}};
        if (whole && cursor.reaches(uint32_t(runs + 1) * THREADS * Op::width / 4))
            return shifted.do_shifted(job, key, runs);
    }
    auto run = stretch.run<Op, false>(number + threadIdx.x);
    run.begin = number + threadIdx.x == 0 ? int(stretch.head) : 0;
    ROLLED for (int r = 0; r < runs; r++) {
        run.end = slots(stretch.length - int64_t(run.at[OUT]), Op::width);
        do_run<Op>(job, key, run);
        run.advance(THREADS * Op::width);
        run.begin = 0;
    }
}

/* Whether all runs are known to be in step with Philox, and the cursor of the first reaches the
 * last. */
OUT_OF_LINE inline bool is_in_step(const plan &plan, const Key &key, uint64_t width) {
    const uint64_t head = gapless_head(&plan, width);
    return !plan.device_key &&
           ((plan.key.offset - head) & (std::min<uint64_t>(width, 4) - 1)) == 0 &&
           Cursor(key, 0 - head).reaches(plan.count / 4 + width);
}

OUT_OF_LINE inline Dense dense_walk(const plan &plan, int runs, uint64_t width, bool in_step) {
    const Stretch stretch = {int64_t(plan.count), uint32_t(gapless_head(&plan, width))};
    const uint32_t first_whole = stretch.head > 0;
    const auto end_of_whole = uint32_t(stretch.whole_runs(plan, width) / (int64_t(runs) * THREADS));
    return {stretch, first_whole, std::max(end_of_whole, first_whole) - first_whole, runs, in_step};
}

template <class Op>
vendor::Error launch_dense(const target &target, const plan &plan) {
    const Job job(plan);
    const bool in_step = is_in_step(plan, job.key, Op::width);
    const int runs = Tuning<Op>(target, plan).dense_runs(in_step);
    const Dense walk = dense_walk(plan, runs, Op::width, in_step);
    return launch(target, dense<Op>, walk.stretch.blocks(runs * THREADS * Op::width), job, walk);
}

#endif
