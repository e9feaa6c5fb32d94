/* The walk over one contiguous row. */
#ifndef ISODROP_GPU_DENSE_H
#define ISODROP_GPU_DENSE_H

#include "alignment.h"
#include "operation.h"

#include <algorithm>

/* A contiguous plan as one row, which starts `head` elements into its first run. */
struct Row {
    int64_t length;
    int head;
    uint32_t first_whole, whole_blocks; /* the thread blocks whose runs are all Whole */

    /* For thread blocks of `each` elements. */
    Row(const plan &plan, uint64_t width, uint64_t head, uint64_t each)
        : length(int64_t(plan.count)), head(int(head)), first_whole(head > 0),
          whole_blocks(
              uint32_t(std::max<uint64_t>(first_whole, (plan.count + head) / each) - first_whole)) {
        for (int operand = 0; operand < TENSORS; operand++)
            if (is_addressed(plan, operand) && skew_of(plan, operand) % width != head)
                whole_blocks = 0;
    }

    DEVICE bool is_whole(uint32_t block) const { return block - first_whole < whole_blocks; }

    /* The index of slot 0 of a run. A constant head lets a lone bit mask count in bytes. */
    template <class Op>
    DEVICE uint64_t start(uint64_t number) const {
        return number * Op::width - (Op::bits_alone ? 0 : head);
    }

    template <class Op, bool Whole>
    DEVICE Run<Whole> run(uint64_t number) const {
        Run<Whole> found;
        UNROLLED(operand, OPERANDS) {
            found.at[operand] = start<Op>(number);
            found.step[operand] = 1;
        }
        found.begin = Whole || number > 0 ? 0 : head;
        found.end = Whole ? Op::width : slots(length - int64_t(start<Op>(number)), Op::width);
        return found;
    }
};

template <class Op>
constexpr int dense_runs = Op::dense_runs < vendor::most_runs ? Op::dense_runs : vendor::most_runs;

/* Without a device key, Philox's round keys cost neither registers nor instructions. */
template <class Op, bool DeviceKey>
__global__ void __launch_bounds__(THREADS) dense(const Job job, const Row row) {
    constexpr int runs = dense_runs<Op>;
    vendor::await_earlier_kernels();
    const Key key = DeviceKey ? job.full_key() : job.key;
    const uint64_t first = uint64_t(blockIdx.x) * runs * THREADS;
    const NearKey of_block = {key, row.start<Op>(first), false};
    const auto near = [&](bool in_phase) {
        return NearKey{key, row.start<Op>(first + threadIdx.x), in_phase};
    };
    const auto whole = [&](int r) {
        Run<true> run = row.run<Op, true>(run_number<uint64_t, runs>(r));
        run.at[INDEX] = uint64_t(r) * THREADS * Op::width;
        return run;
    };

    if (!row.is_whole(blockIdx.x) || (Op::draws && !of_block.reaches(runs * THREADS * Op::width))) {
#pragma unroll 1
        for (int r = 0;
             r < runs && int64_t(row.start<Op>(first + uint64_t(r) * THREADS)) < row.length; r++)
            do_runs<Op, 1>(job, key,
                           [&](int) { return row.run<Op, false>(run_number<uint64_t, runs>(r)); });
    } else if (runs > 1 && Op::width % 4 == 0 && of_block.phase(0) == 0) {
        do_runs<Op, runs>(job, near(true), whole);
    } else {
#pragma unroll 1
        for (int r = 0; r < runs; r++)
            do_runs<Op, 1>(job, near(false), [&](int) { return whole(r); });
    }
}

template <class Op>
Attempt try_dense(const target &target, const plan &plan) {
    if (plan.rank > 1 || !is_contiguous(plan) || (Op::draws && plan.axes[0].strides[INDEX] != 1))
        return {};
    const uint64_t head = most_head(plan, Op::width),
                   each = uint64_t(dense_runs<Op>) * THREADS * Op::width;
    const uint64_t blocks = divide_up(plan.count + head, each);
    if (blocks > vendor::most_threads / THREADS)
        return {};
    return launch(target, plan.device_key ? dense<Op, Op::draws> : dense<Op, false>, blocks,
                  Job(plan), Row(plan, Op::width, head, each));
}

#endif
