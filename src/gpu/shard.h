/* The walk over contiguous memory whose runs do not line up with Philox's blocks: a shard with
 * ragged rows, or an odd offset. Runs follow memory, across the ends of rows. A thread block draws
 * their keep bits together, with no Philox block twice, and passes them through shared memory. */
#ifndef ISODROP_GPU_SHARD_H
#define ISODROP_GPU_SHARD_H

#include "dense.h"
#include "grid.h"

/* Each row's bits start with its first Philox block, and take a whole number of bytes. */
struct Shard {
    static constexpr uint32_t shortest_row = 32;

    uint64_t stride; /* of INDEX, from row to row */
    Divisor length, bytes;

    DEVICE uint32_t bit_of(const Key &key, uint32_t row, uint32_t column) const {
        return row * uint32_t(bytes.value) * 8 + key.phase(row * stride) + column;
    }

    DEVICE uint32_t byte_of(const Key &key, uint32_t element) const {
        const uint32_t column = length.take(element);
        return bit_of(key, element, column) / 8;
    }

    DEVICE uint8_t draw_byte(const Key &key, uint32_t byte, uint32_t threshold) const {
        const uint32_t column = 8 * bytes.take(byte);
        return uint8_t(append_keeps<2>(0, key, byte * stride + column, threshold));
    }

    /* The bits of `count` elements, from the bytes that were drawn from `first` on. */
    DEVICE uint32_t keeps(const Key &key, uint32_t element, int count, const uint8_t *drawn,
                          uint32_t first) const {
        const auto bits_from = [&](uint32_t bit) {
            const uint8_t *from = &drawn[bit / 8 - first];
            return uint32_t(from[0] | from[1] << 8) >> bit % 8;
        };
        const uint32_t column = length.take(element), row = element;
        const int left = int(uint32_t(length.value) - column);
        const uint32_t kept = bits_from(bit_of(key, row, column));
        return left >= count ? kept
                             : bits_below(kept, left) | bits_from(bit_of(key, row + 1, 0)) << left;
    }
};

/* Here elements count from the first run's slot 0, and so does the key. */
template <class Op>
__global__ void REGISTER_BOUND(THREADS)
    dense_shard(const Job job, const Row row, const Shard shard) {
    constexpr int runs = Op::shard_runs;
    constexpr uint32_t elements = runs * THREADS * Op::width;
    __shared__ uint8_t drawn[elements / 8 + 2 * (elements / Shard::shortest_row + 4)];
    vendor::await_earlier_kernels();
    const Key key = job.full_key();

    const auto prepare = [&] {
        const uint32_t begin = blockIdx.x * elements, total = uint32_t(row.length) + row.head;
        const uint32_t first = shard.byte_of(key, begin);
        const uint32_t last =
            shard.byte_of(key, (begin + elements < total ? begin + elements : total) - 1);
#ifdef __clang__ /* vectorised, the kernel is five times as long, and spills */
#pragma clang loop vectorize(disable)
#endif
#pragma unroll 1
        for (uint32_t byte = first + threadIdx.x; byte <= last; byte += THREADS)
            drawn[byte - first] = shard.draw_byte(key, byte, job.values.threshold);
        vendor::await_block();
        return [&, first](const auto &run) {
            return run.end
                       ? shard.keeps(key, uint32_t(run.at[OUT]) + row.head, run.end, drawn, first)
                       : 0;
        };
    };
    const auto whole = [&](int r) { return row.run<Op, true>(run_number<uint32_t, runs>(r)); };
    const auto ragged = [&](int r) { return row.run<Op, false>(run_number<uint32_t, runs>(r)); };
    if (row.is_whole(blockIdx.x))
        do_runs<Op, runs>(job, key, whole, prepare);
    else
        do_runs<Op, runs>(job, key, ragged, prepare);
}

template <class Op>
Attempt try_shard(const target &target, const plan &plan) {
    if constexpr (Op::draws_keeps) {
        const plan_axis &run = plan.axes[plan.rank - 1];
        if (plan.rank > 2 || run.strides[INDEX] != 1 || run.length < Shard::shortest_row ||
            !is_contiguous(plan))
            return {};
        const uint64_t head = plan.rank == 1 ? most_head(plan, Op::width) : 0;
        const uint64_t stride = plan.rank == 1 ? 0 : plan.axes[0].strides[INDEX];
        const bool ragged =
            plan.rank == 2 && (run.length % Op::width != 0 || plan.walk == WALK_FLAT);
        /* Only the 16-bit types have no time for one more block a run. */
        const bool odd = Op::width == 8 && ((plan.key.offset - head) | stride) % 4 != 0;
        if (!(ragged || odd) || plan.count + head >= Divisor::small)
            return {};
        const uint64_t each = uint64_t(Op::shard_runs) * THREADS * Op::width,
                       length = run.length + head;
        const Row row(plan, Op::width, head, each);
        Job job(plan);
        job.key.key.offset -= head;
        if (row.whole_blocks > 0)
            return launch(
                target, dense_shard<Op>, divide_up(plan.count + head, each), job, row,
                Shard{stride, Divisor::of(length), Divisor::of(divide_up(length + 3, 8))});
    }
    return {};
}

#endif
