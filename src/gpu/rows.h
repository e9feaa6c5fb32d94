/* The walks along rows. They serve rows that are pitched, sharded, broadcast, reversed or picked by
 * ids, and tensors whose layouts differ.
 *
 * A row is cut into chunks. A few neighbouring threads, the chunk's lanes, share each: with L
 * lanes, lane l takes runs l, l + L, l + 2L and so on. So a thread works out its place once for
 * several runs. The kernel `whole_rows` serves rows of whole runs, and `general` serves
 * anything. */
#ifndef ISODROP_GPU_ROWS_H
#define ISODROP_GPU_ROWS_H

#include "batch.h"
#include "grid.h"

/* The fewest lanes that must hold neighbouring runs. There must be enough to fill a byte of a
 * written bit mask. If memory is contiguous along the row, there should also be enough for the 32
 * or 64 bytes that memory moves at a time. */
inline uint64_t lanes_together(const plan &plan, uint64_t width, uint64_t runs) {
    const plan_axis &row = plan.axes[plan.rank - 1];
    const bool followed =
        plan.layout == LAYOUT_ROWS || row.strides[OUT] == 1 || row.strides[X] == 1;
    const bool wide = runs >= 16 && (width < 8 || plan.layout == LAYOUT_CROSSED ||
                                     plan.dtypes[plan_lead(&plan)] == ISODROP_BIT);
    const uint64_t for_memory = !followed || runs == 1 ? 1 : wide ? 4 : 2;
    return std::max<uint64_t>(for_memory, plan_writes_bits(&plan) ? 8 / width : 1);
}

/* Assigns runs to threads. From the fastest, the digits of a thread's number are its lane, its
 * coordinate on the cross axis (in LAYOUT_CROSSED only), its chunk, and the outer axes. */
struct Rows {
    plan_axis row;
    Divisor lanes, chunks;
    uint32_t each; /* how many runs each thread takes */
    uint64_t threads;
    Digit cross;
    Outer outer;

    /* Each row has `runs` runs, and a thread takes up to `most` of them. */
    OUT_OF_LINE Rows(const plan &plan, uint64_t runs, uint64_t most, uint64_t width)
        : row(plan.axes[plan.rank - 1]),
          outer(plan, plan.rank - (plan.layout == LAYOUT_CROSSED ? 2 : 1)) {
        const uint64_t together = lanes_together(plan, width, runs);
        const uint64_t most_lanes = plan.layout == LAYOUT_CROSSED ? together : THREADS;
        const uint64_t pieces = divide_up(runs, most * most_lanes);
        const uint64_t wanted = divide_up(runs, most * pieces);
        const uint64_t multiple = wanted > 32 ? 8 : together; /* 8 runs fill a cache line */
        lanes = Divisor::of(divide_up(wanted, multiple) * multiple);
        each = uint32_t(divide_up(runs, pieces * lanes.value));
        chunks = Divisor::of(divide_up(runs, each * lanes.value));
        cross = Digit::of(plan.layout == LAYOUT_CROSSED ? plan.axes[plan.rank - 2]
                                                        : plan_axis{1, {}, nullptr, 0});
        threads = lanes.value * cross.radix.value * chunks.value * outer.count;
    }

    /* Moves `at` to the start of a thread's row, and returns the number of the thread's first run
     * in that row. It sets `exists` to false for a spare thread at the end of the launch. */
    template <class Number>
    DEVICE Number locate(Number number, uint64_t (&at)[OPERANDS], bool &exists) const {
        exists = number < Number(threads);
        number = exists ? number : 0;
        const Number lane = lanes.take(number);
        if (cross.radix.value > 1 || cross.ids)
            cross.move(cross.radix.take(number), at);
        const Number chunk = chunks.take(number);
        outer.locate(number, at);
        return chunk * (each * uint32_t(lanes.value)) + lane;
    }
};

template <class Op>
__global__ void REGISTER_BOUND(THREADS, Tuning<Op>::registers)
    whole_rows(const Job job, const Rows walk) {
    constexpr int size = Tuning<Op>::batch, width = Op::width;
    vendor::await_earlier_kernels();
    const Key key = job.full_key();
    const uint32_t lanes = uint32_t(walk.lanes.value);
    Batch<Op, size, true> batch = {run_along<width, true>(walk.row), lanes * width, 0, {}};
    bool exists;
    const uint32_t first = walk.locate(blockIdx.x * THREADS + threadIdx.x, batch.first.at, exists);
    const uint32_t length = uint32_t(walk.row.length / width);
    batch.first.advance(uint64_t(first) * width);
    if (exists && first < length)
        batch.count = int(min(walk.lanes.divide(length - first - 1) + 1, walk.each));

    const uint64_t index = batch.first.at[INDEX];
    const bool in_step = walk.row.strides[INDEX] == 1 && key.phase(index) % min(width, 4) == 0 &&
                         Cursor(key, index).reaches((walk.each + 1) * batch.spacing / 4);
    if (vendor::all(in_step))
        batch.do_in_step(job, key, int(walk.each));
    else
        batch.do_anywhere(job, key, int(walk.each));
}

/* If `align` is width - 1, runs start where the lead operand's memory is aligned. If it is 0, they
 * start with the row. `skew` is the lead operand's address, in elements. */
template <class Op>
__global__ void __launch_bounds__(THREADS)
    general(const Job job, const Rows walk, const uint32_t skew, const uint32_t align) {
    vendor::await_earlier_kernels();
    const Key key = job.full_key();
    const uint32_t spacing = uint32_t(walk.lanes.value) * Op::width;
    ROLLED for (uint64_t block = blockIdx.x; block * THREADS < walk.threads; block += gridDim.x) {
        auto run = run_along<Op::width, false>(walk.row);
        bool exists;
        const uint64_t first = walk.locate(block * THREADS + threadIdx.x, run.at, exists);
        const uint32_t head = (skew + uint32_t(run.at[Op::lead])) & align;
        const uint64_t column = first * Op::width - head;
        int64_t left = exists ? int64_t(walk.row.length - column) : 0;
        run.advance(column);
        run.begin = first == 0 ? int(head) : 0;
        ROLLED for (uint32_t r = 0; r < walk.each; r++, left -= spacing) {
            run.end = slots(left, Op::width);
            do_run<Op>(job, key, run);
            run.advance(spacing);
            run.begin = 0;
        }
    }
}

template <class Op>
vendor::Error launch_rows(const target &target, const plan &plan) {
    const uint64_t runs = plan.axes[plan.rank - 1].length / Op::width;
    const Rows walk(plan, runs, Tuning<Op>(target, plan).row_runs(), Op::width);
    return launch(target, whole_rows<Op>, divide_up(walk.threads, THREADS), Job(plan), walk);
}

/* The most elements by which a row's first run starts before the row, so as to be aligned. It is 0
 * for short or strided rows, which gain nothing from alignment. It is also 0 if a bit mask is
 * written, since runs must then start where its bytes do. */
OUT_OF_LINE inline uint64_t most_head(const plan &plan, uint64_t width) {
    const int lead = plan_lead(&plan), row = plan.rank - 1;
    if (plan.axes[row].length < 2 * width || plan.axes[row].strides[lead] != 1 ||
        plan_writes_bits(&plan))
        return 0;
    return keeps_alignment(&plan, lead, row, width) ? skew_of(&plan, lead) % width : width - 1;
}

template <class Op>
vendor::Error launch_general(const target &target, const plan &plan) {
    const uint64_t head = most_head(plan, Op::width);
    const uint64_t runs = divide_up(plan.axes[plan.rank - 1].length + head, Op::width);
    const Rows walk(plan, runs, Tuning<Op>(target, plan).general_runs(), Op::width);
    return launch(target, general<Op>, looped(divide_up(walk.threads, THREADS)), Job(plan), walk,
                  uint32_t(skew_of(&plan, Op::lead)), uint32_t(head ? Op::width - 1 : 0));
}

#endif
