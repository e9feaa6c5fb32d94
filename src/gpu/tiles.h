/* The walk for channels-last and transposed data, where memory is contiguous along the cross axis,
 * and the random stream along the row axis.
 *
 * A tile is one run wide, and some points of the row axis high. It has a thread for each slot of
 * the run. First each thread draws its slot for the whole height, so that no Philox block is drawn
 * twice, and leaves the result in shared memory (tile_draws.h). Then each moves some of the tile's
 * runs. */
#ifndef ISODROP_GPU_TILES_H
#define ISODROP_GPU_TILES_H

#include "grid.h"
#include "tile_draws.h"

/* A thread takes `each` tiles, one after the other: a chunk. They follow each other down the row
 * axis. Where one tile holds a whole row, they follow the next outer axis instead, as if its rows
 * were one long row. The digits of a chunk's number are the run along the cross axis, the chunk
 * along that row, and the other axes. */
struct Tiles {
    plan_axis row;
    uint64_t length; /* the points of the row, or of all rows along the axis that tiles follow */
    int height, each;
    uint64_t slot_strides[OPERANDS], tile_strides[OPERANDS];
    Digit cross;
    Divisor chunks;      /* along that length */
    uint32_t all_chunks; /* in the whole plan */
    Outer outer;
};

/* Where a run lies in each tensor but the mask. A pointer goes from run to run in half as many
 * instructions as an offset. */
template <class Op>
struct Pointers {
    char *of[MASK];

    DEVICE static Pointers at_start(const Job &job) {
        Pointers start;
        UNROLLED(operand, MASK) start.of[operand] = static_cast<char *>(job.data[operand]);
        return start;
    }

    /* Moves each on by elements(operand). */
    template <class Function>
    DEVICE void move(Function elements) {
        UNROLLED(operand, MASK)
        of[operand] += elements(operand) * (operand == X ? Op::x_size : Op::Lead::size);
    }

    /* The job whose tensors start here. Only A and B can be absent where the operation has them. */
    DEVICE Job start_of(Job job) const {
        UNROLLED(operand, MASK) {
            if (operand < A || job.data[operand])
                job.data[operand] = of[operand];
        }
        return job;
    }
};

template <class Op>
__global__ void REGISTER_BOUND(THREADS, Tuning<Op>::registers)
    tiles(const Job job, const Tiles walk) {
    constexpr int width = Op::tile, batch = Tuning<Op>::batch;
    static_assert(Tuning<Op>::tile_unit % (batch * width) == 0 && 32 % (batch * width) == 0,
                  "a batch must lie within a tile, and within a word of keep bits");
    constexpr int side_by_side = THREADS / width; /* tiles in a thread block */
    __shared__ std::conditional_t<(Op::source > DRAWN_KEEP), TileWords<Op>, TileBits<Op>> drawn;
    vendor::await_earlier_kernels();
    const Key key = job.full_key();

    /* Neighbouring threads have neighbouring tiles, so that their runs lie side by side. */
    const int tile = threadIdx.x % side_by_side, slot = threadIdx.x / side_by_side;
    uint32_t number = blockIdx.x * side_by_side + tile;
    const bool exists = number < walk.all_chunks;
    number = exists ? number : 0;
    auto top = run_along<8, false>(walk.row);
    const uint32_t run = walk.cross.radix.take(number);
    const uint32_t first_tile = walk.chunks.take(number) * uint32_t(walk.each);
    UNROLLED(operand, OPERANDS) {
        top.at[operand] =
            run * walk.cross.strides[operand] + first_tile * walk.tile_strides[operand];
    }
    walk.outer.locate(number, top.at);
    const uint64_t rest = walk.length - uint64_t(first_tile) * uint32_t(walk.height);
    int left = exists ? int(min(rest, uint64_t(INT32_MAX))) : 0;

    /* A thread moves the runs at points slot, slot + width, slot + 2 * width and so on. */
    auto next = Pointers<Op>::at_start(job);
    next.move([&](int operand) { return top.at[operand] + uint32_t(slot) * top.step[operand]; });
    uint64_t in_mask = top.at[MASK] + uint32_t(slot) * top.step[MASK];
    /* And it draws the column of its slot. */
    UNROLLED(operand, OPERANDS) top.at[operand] += uint32_t(slot) * walk.slot_strides[operand];

    ROLLED for (int tiles = walk.each;; left -= walk.height) {
        const int points = min(left, walk.height);
        int done = 0;
        ROLLED do {
            Pointers<Op> places[batch];
            Run<width, true> runs[batch];
            typename Op::template Inputs<width> inputs[batch];
            UNROLLED(r, batch) {
                places[r] = next;
                runs[r] = unit_run<width, true>();
                runs[r].at[MASK] = in_mask + uint32_t(done + r * width) * top.step[MASK];
                runs[r].end = r * width < points - done - slot ? width : 0;
                inputs[r] = Op::load(next.start_of(job), runs[r]);
                next.move([&](int operand) { return width * top.step[operand]; });
            }
            if (done == 0) { /* while the first loads are in flight */
                if (points > 0)
                    drawn.draw(job, key, top, points, tile, slot);
                vendor::await_block();
            }
            const auto of_runs = drawn.runs(tile, done + slot);
            UNROLLED(r, batch) {
                if (runs[r].end == 0)
                    break;
                Op::template finish<false>(places[r].start_of(job), runs[r], inputs[r], of_runs[r]);
            }
        }
        while ((done += batch * width) < walk.height)
            ;
        if (--tiles == 0)
            return;
        UNROLLED(operand, OPERANDS) top.at[operand] += walk.tile_strides[operand];
        in_mask += walk.tile_strides[MASK];
        next.move([&](int operand) {
            return walk.tile_strides[operand] - uint32_t(done) * top.step[operand];
        });
        vendor::await_block();
    }
}

/* For runs of `width`, and threads that take about so many `points`. A tile is a whole row, or a
 * multiple of `unit` high, and at most `highest`. */
OUT_OF_LINE inline Tiles tiles_walk(const plan &plan, uint64_t width, uint64_t points,
                                    uint64_t unit, uint64_t highest) {
    const plan_axis &row = plan.axes[plan.rank - 1], &cross = plan.axes[plan.rank - 2];
    const uint64_t down = divide_up(row.length, std::min(points, highest));
    const bool across = down == 1 && plan.rank > 2 && !plan.axes[plan.rank - 3].ids;
    const plan_axis &followed = across ? plan.axes[plan.rank - 3] : row;
    const uint64_t height = down == 1 ? row.length : divide_up(row.length, down * unit) * unit;
    const uint64_t step = across ? 1 : height, count = divide_up(followed.length, step);
    const uint64_t chunks = divide_up(count, points / (divide_up(height, unit) * unit));
    Tiles walk = {row,
                  across ? count * height : row.length,
                  int(height),
                  int(divide_up(count, chunks)),
                  {},
                  {},
                  Digit::of(cross, width),
                  Divisor::of(chunks),
                  0,
                  Outer(plan, plan.rank - (across ? 3 : 2))};
    for (int operand = 0; operand < OPERANDS; operand++) {
        walk.slot_strides[operand] = cross.strides[operand];
        walk.tile_strides[operand] = followed.strides[operand] * step;
    }
    walk.all_chunks = uint32_t(walk.cross.radix.value * chunks * walk.outer.count);
    return walk;
}

template <class Op>
vendor::Error launch_tiles(const target &target, const plan &plan) {
    using T = Tuning<Op>;
    const Tiles walk =
        tiles_walk(plan, Op::tile, T(target, plan).tile_points(), T::tile_unit, T::tile_height);
    return launch(target, tiles<Op>, divide_up(walk.all_chunks, THREADS / Op::tile), Job(plan),
                  walk);
}

#endif
