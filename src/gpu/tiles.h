/* The walk for channels-last and transposed data, where memory is contiguous along the cross axis,
 * and the random stream along the row axis.
 *
 * A *tile* is one run wide along the cross axis, and `height` elements high along the row axis. It
 * has one thread for each slot of the run. First each thread draws the column of its slot, so that
 * no Philox block is drawn twice, and leaves the result in shared memory (tile_draws.h). Then each
 * thread moves some of the tile's runs. */
#ifndef ISODROP_GPU_TILES_H
#define ISODROP_GPU_TILES_H

#include "grid.h"
#include "tile_draws.h"

/* A thread works on `each` tiles in turn, which are called a chunk. The tiles of a chunk follow
 * each other down the row axis. If one tile holds a whole row, they follow the next outer axis
 * instead, as if the rows along that axis were one long row. From the fastest, the digits of a
 * chunk's number are its run along the cross axis, its place along that row, and the other axes. */
struct Tiles {
    plan_axis row;
    uint64_t length; /* of the row, or of the long row that the tiles follow */
    int height, each;
    uint64_t slot_strides[OPERANDS], tile_strides[OPERANDS];
    Digit cross;
    Divisor chunks;      /* how many chunks cover that length */
    uint32_t all_chunks; /* how many the whole plan has */
    Outer outer;
};

/* The address of a run in each tensor except the mask. Advancing a pointer to the next run takes
 * half as many instructions as using an offset. */
template <class Op>
struct Pointers {
    char *of[MASK];

    DEVICE static Pointers at_start(const Job &job) {
        Pointers start;
        UNROLLED(operand, MASK) start.of[operand] = static_cast<char *>(job.data[operand]);
        return start;
    }

    /* Advances each pointer by elements(operand). */
    template <class Function>
    DEVICE void move(Function elements) {
        UNROLLED(operand, MASK)
        of[operand] += elements(operand) * (operand == X ? Op::x_size : Op::Lead::size);
    }

    /* A copy of the job whose tensors start at these pointers. An absent A or B stays NULL. OUT and
     * X need no such test, since an operation that uses them always has them. */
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
    constexpr int width = Op::tile, batch = Tuning<Op>::tile_batch;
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
    /* It draws the column of its own slot. */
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
            if (done == 0) { /* draw while the first loads are in flight */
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

/* The tiles for runs of `width` elements, where a thread should cover about `points` elements of
 * the row axis. A tile's height is a whole row or a multiple of `unit`, and is at most
 * `highest`. */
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
