/* The walk for channels-last and transposed data, where memory is contiguous along the cross axis,
 * and the random stream along the row axis.
 *
 * A tile is one run wide, and some points of the row axis high. It has a thread for each slot of
 * the run. First each thread draws its slot for the whole height, so that no Philox block is drawn
 * twice, and leaves the words in shared memory. Then each moves some of the tile's runs. */
#ifndef ISODROP_GPU_TILES_H
#define ISODROP_GPU_TILES_H

#include "grid.h"
#include "tuning.h"

/* A thread goes down `each` tiles, one after the other: a chunk. The digits of its chunk's number
 * are the run along the cross axis, the chunk along the row axis, and the outer axes. */
struct Tiles {
    plan_axis row;
    uint64_t slot_strides[OPERANDS];
    Digit cross;
    Divisor chunks;
    uint32_t each, all_chunks;
    Outer outer;
};

template <class Op>
struct Tile {
    static constexpr int width = Op::tile, words = Op::words ? Op::words : 1;
    static constexpr int height = Tuning<Op>::tile_height;
    static constexpr int side_by_side = THREADS / width; /* tiles in a thread block */
    /* Up to three words of a Philox block may lie before the tile, and three after it. */
    static constexpr int margin = 3, points_held = height + 2 * margin;
    using Shared = uint32_t[words][points_held][THREADS];

    /* Draws the first `points` of a thread's slot, which starts at `top`. */
    static DEVICE void draw(const Job &job, const Key &key, Run<8, false> top, int points,
                            Shared &shared) {
        if constexpr (Op::words > 0) {
            const uint32_t phase = key.phase(top.at[INDEX]);
            uint32_t *to = &shared[0][margin - int(phase)][threadIdx.x];
            if (points == 0)
                return;
            each_block(key, top.at[INDEX], (phase + points + 3) / 4, [&](Cursor cursor) {
                const auto drawn = Draw<Op::source, words>::block(key, cursor);
                UNROLLED(k, words)
                UNROLLED(i, 4) to[(k * points_held + i) * THREADS] = drawn.word(k, i);
                to += 4 * THREADS;
            });
        } else {
            UNROLLED(byte, height / 8) {
                top.end = slots(points - 8 * byte, 8);
                const KeepBits stored = Op::draw(job, key, top);
                UNROLLED(i, 8)
                shared[0][margin + 8 * byte + i][threadIdx.x] = 0 - (stored.bits >> i & 1);
                top.advance(8);
            }
        }
    }

    /* Writes a slot's part of a bit mask. Each slot's lies elsewhere, so one store beats four. */
    static DEVICE void store_bits(const Job &job, uint64_t first, int points,
                                  const Shared &shared) {
        Words<1, height> drawn;
        UNROLLED(i, height) drawn.word(0, i) = shared[0][margin + i][threadIdx.x];
        const uint32_t bits = drawn.keep_bits(job.threshold);
        uint8_t *to = &job.mask_byte(first);
        if (points == 32 && reinterpret_cast<uintptr_t>(to) % 4 == 0)
            *reinterpret_cast<uint32_t *>(to) = bits;
        else
            ROLLED for (int bit = 0; bit < points; bit += 8) to[bit / 8] = uint8_t(bits >> bit);
    }

    /* The words of a tile's run at some point of the row axis. */
    static DEVICE Words<words, width> run_words(int tile, int point, const Shared &shared) {
        Words<words, width> drawn = {};
        UNROLLED(k, words)
        UNROLLED(slot, width)
        drawn.word(k, slot) = vendor::here(shared[k][margin + point][slot * side_by_side + tile]);
        return drawn;
    }
};

template <class Op>
__global__ void REGISTER_BOUND(THREADS, Tuning<Op>::registers)
    tiles(const Job job, const Tiles walk) {
    using T = Tile<Op>;
    constexpr int width = T::width, batch = Tuning<Op>::batch < T::height / width
                                                ? Tuning<Op>::batch
                                                : T::height / width;
    __shared__ typename T::Shared shared;
    vendor::await_earlier_kernels();
    const Key key = job.full_key();

    /* Neighbouring threads have neighbouring tiles, so that their runs lie side by side. */
    const int tile = threadIdx.x % T::side_by_side, slot = threadIdx.x / T::side_by_side;
    uint32_t number = blockIdx.x * T::side_by_side + tile;
    const bool exists = number < walk.all_chunks;
    number = exists ? number : 0;
    auto top = run_along<8, false>(walk.row);
    walk.cross.move(walk.cross.radix.take(number), top.at);
    const uint64_t start = uint64_t(walk.chunks.take(number)) * (walk.each * T::height);
    walk.outer.locate(number, top.at);
    top.advance(start);
    int left = exists ? slots(int64_t(walk.row.length - start), int(walk.each) * T::height) : 0;

    /* A thread moves the runs at points slot, slot + width, slot + 2 * width and so on. */
    Run<width, true> runs[batch] = {}, next = unit_run<width, true>();
    typename Op::template Inputs<width> inputs[batch];
    UNROLLED(operand, OPERANDS) {
        next.at[operand] = top.at[operand] + uint32_t(slot) * top.step[operand];
        top.at[operand] += uint32_t(slot) * walk.slot_strides[operand];
    }
    const auto load = [&](int point) {
        UNROLLED(r, batch) {
            runs[r] = next;
            runs[r].end = point + r * width < left ? width : 0;
            inputs[r] = Op::load(job, runs[r]);
            UNROLLED(operand, TENSORS) next.at[operand] += width * top.step[operand];
        }
    };

    ROLLED for (uint32_t done = 0; done < walk.each; done++, left -= T::height) {
        load(slot);
        if (done > 0)
            vendor::await_block();
        const int points = slots(left, T::height);
        T::draw(job, key, top, points, shared);
        if (Op::mask_written(job) == MASK_BIT)
            T::store_bits(job, top.at[MASK], points, shared);
        top.advance(T::height);
        vendor::await_block();

        ROLLED for (int point = 0; point < points; point += batch * width) {
            if (point > 0)
                load(point + slot);
            UNROLLED(r, batch)
            Op::template finish<false>(job, runs[r], inputs[r],
                                       T::run_words(tile, point + slot + r * width, shared));
        }
    }
}

template <class Op>
vendor::Error launch_tiles(const target &target, const plan &plan) {
    using T = Tile<Op>;
    const plan_axis &row = plan.axes[plan.rank - 1], &cross = plan.axes[plan.rank - 2];
    const uint64_t down = divide_up(row.length, T::height);
    const uint64_t chunks = divide_up(down, Tuning<Op>(target, plan).tiles());
    Tiles walk = {row,
                  {},
                  Digit::of(cross, T::width),
                  Divisor::of(chunks),
                  uint32_t(divide_up(down, chunks)),
                  0,
                  Outer(plan, plan.rank - 2)};
    std::copy(cross.strides, cross.strides + OPERANDS, walk.slot_strides);
    walk.all_chunks = uint32_t(walk.cross.radix.value * chunks * walk.outer.count);
    return launch(target, tiles<Op>, divide_up(walk.all_chunks, T::side_by_side), Job(plan), walk);
}

#endif
