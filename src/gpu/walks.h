/* The kernels. Each walks any operation, which is a struct with:
 *
 *   width                      the elements of a run
 *   load(job, run)             the run's inputs. It comes first, so that Philox hides its latency
 *   keeps<N>(job, key, run)    a bit for each slot
 *   finish(job, key, run, inputs, kept)   computes and stores, all but a bit mask
 *
 * Operation has the defaults. */
#ifndef ISODROP_GPU_WALKS_H
#define ISODROP_GPU_WALKS_H

#include "draw.h"
#include "grid.h"

#ifndef TUNE_THREADS
#define TUNE_THREADS 256
#endif
#ifndef TUNE_DENSE_RUNS
#define TUNE_DENSE_RUNS 1
#endif
#ifndef TUNE_ROW_RUNS
#define TUNE_ROW_RUNS 1
#endif
#ifndef TUNE_DENSE_BLOCKS
#define TUNE_DENSE_BLOCKS 0
#endif
#ifndef TUNE_ROW_BLOCKS
#define TUNE_ROW_BLOCKS 0
#endif
#ifndef TUNE_TILE_UNROLL
#define TUNE_TILE_UNROLL 1
#endif
#ifndef TUNE_TILE_DEPTH
#define TUNE_TILE_DEPTH 8
#endif
constexpr int THREADS = TUNE_THREADS, TILE_ROWS = 8, TILE_UNROLL = TUNE_TILE_UNROLL;

/* What a kernel needs of a plan, besides its axes. */
struct Job {
    void *data[TENSORS];
    Key key;
    const isodrop_key *device_key;
    plan_mask mask;
    plan_values values;

    DEVICE Key full_key() const {
        return Key(device_key ? isodrop_key_add(key.key, *device_key) : key.key);
    }
    DEVICE uint8_t &mask_byte(uint64_t bit) const {
        return static_cast<uint8_t *>(data[MASK])[bit / 8];
    }
};

struct Operation {
    static constexpr int lead = OUT; /* the operand whose alignment runs follow */
    static constexpr bool writes_mask = false;
    static constexpr int dense_runs = TUNE_DENSE_RUNS; /* for each thread of the dense walk */
    static constexpr int dense_blocks = TUNE_DENSE_BLOCKS;
    static constexpr int tile_depth = 0; /* rows of a tile to load ahead; 0: it has no tiles */

    struct Nothing {};

    template <class R>
    static DEVICE Nothing load(const Job &, const R &) {
        return {};
    }

    template <int N, class R>
    static DEVICE uint32_t keeps(const Job &, const Key &, const R &) {
        return 0;
    }
};

/* An operation on 16 bytes of a float type, the widest access there is. */
template <class F>
struct FloatOperation : Operation {
    static constexpr int width = 16 / sizeof(typename F::Bits);
    using Data = Pack<typename F::Bits, width>;

    /* Stores f(slot) in an operand. */
    template <class R, class Function>
    static DEVICE void store(const Job &job, const R &run, int operand, Function f) {
        F::template narrow<width>(f).store(job.data, run, operand);
    }
};

template <class Op>
DEVICE bool writes_bits(const Job &job) {
    return Op::writes_mask && job.mask == MASK_BIT;
}

DEVICE uint32_t bits_below(uint32_t bits, int end) {
    return bits & ((1U << end) - 1);
}

/* How many slots of a run exist, with `left` elements from slot 0 to the end of its row. */
DEVICE int slots(int64_t left, int width) {
    return left >= width ? width : left > 0 ? int(left) : 0;
}

/* Does the runs find(0) to find(Runs - 1). Runs shorter than 8 share a mask byte with those of the
 * next lanes, so every thread of a block must come here, also with no slots. */
template <class Op, int Runs, class Find>
DEVICE void do_runs(const Job &job, const Key &key, Find find) {
    decltype(find(0)) runs[Runs];
    decltype(Op::load(job, runs[0])) inputs[Runs];
    UNROLLED(r, Runs) {
        runs[r] = find(r);
        inputs[r] = Op::load(job, runs[r]);
    }
    UNROLLED(r, Runs) {
        const uint32_t kept = Op::template keeps<Op::width>(job, key, runs[r]);
        Op::finish(job, key, runs[r], inputs[r], kept);
        if (writes_bits<Op>(job)) {
            uint32_t byte = bits_below(kept, runs[r].end);
#pragma unroll
            for (int have = Op::width; have < 8; have *= 2)
                byte |= vendor::from_lane_above(byte, have / Op::width) << have;
            if (runs[r].end > 0 && threadIdx.x % (8 / Op::width) == 0)
                job.mask_byte(runs[r].at[MASK]) = uint8_t(byte);
        }
    }
}

/* Which of a launch's runs is a thread's r-th. */
template <class Number, int Runs>
DEVICE Number run_number(int r) {
    return (Number(blockIdx.x) * Runs + r) * THREADS + threadIdx.x;
}

/* One contiguous row, which starts `head` elements into its first run. */
struct Row {
    int64_t length;
    int head;
    uint32_t first_whole, whole_blocks; /* the thread blocks whose runs are all Whole */

    template <bool Whole, int Width>
    DEVICE Run<Whole> run(uint64_t number) const {
        const uint64_t first = number * Width - head;
        Run<Whole> found;
        UNROLLED(operand, OPERANDS) {
            found.at[operand] = first;
            found.step[operand] = 1;
        }
        found.begin = Whole || number > 0 ? 0 : head;
        found.end = Whole ? Width : slots(length - int64_t(first), Width);
        return found;
    }
};

/* One row, with the key known at launch. */
template <class Op>
__global__ void __launch_bounds__(THREADS, Op::dense_blocks) dense(const Job job, const Row row) {
    constexpr int runs = Op::dense_runs;
    vendor::await_earlier_kernels();
    if (blockIdx.x - row.first_whole < row.whole_blocks) {
        do_runs<Op, runs>(job, job.key, [&](int r) {
            return row.run<true, Op::width>(run_number<uint64_t, runs>(r));
        });
        return;
    }
#pragma unroll 1
    for (int r = 0; r < runs; r++)
        do_runs<Op, 1>(job, job.key, [&](int) {
            return row.run<false, Op::width>(run_number<uint64_t, runs>(r));
        });
}

/* Rows of any stride. With `align` set to width - 1, runs start where the lead operand's memory is
 * aligned; `skew` is that operand's address, in elements. */
template <class Op>
__global__ void __launch_bounds__(THREADS, TUNE_ROW_BLOCKS)
    rows(const Job job, const Grid grid, const uint32_t skew, const uint32_t align) {
    vendor::await_earlier_kernels();
    do_runs<Op, TUNE_ROW_RUNS>(job, job.full_key(), [&](int r) {
        const uint32_t number = run_number<uint32_t, TUNE_ROW_RUNS>(r);
        Run<false> run;
        const uint32_t column = grid.locate(number, run);
        uint32_t head = 0;
        if (align) {
            head = (skew + uint32_t(run.at[Op::lead])) & align;
            UNROLLED(operand, OPERANDS) run.at[operand] -= head * run.step[operand];
        }
        const int64_t left = int64_t(grid.run.length + head - uint64_t(column) * Op::width);
        run.begin = column == 0 ? int(head) : 0;
        run.end = number < uint32_t(grid.threads) ? slots(left, Op::width) : 0;
        return run;
    });
}

/* Memory is contiguous along the cross axis and the random stream along the run axis. A thread
 * takes TILE_ROWS by width elements: it draws by columns and moves data by rows. */
template <class Op>
__global__ void __launch_bounds__(THREADS)
    tiles(const Job job, const Grid grid, const plan_axis cross) {
    vendor::await_earlier_kernels();
    const uint32_t number = blockIdx.x * THREADS + threadIdx.x;
    if (number >= grid.threads)
        return;
    const Key key = job.full_key();
    Run<false> corner;
    const uint64_t first_row = uint64_t(grid.locate(number, corner)) * TILE_ROWS;
    corner.begin = 0;
    corner.end = slots(int64_t(grid.run.length - first_row), TILE_ROWS);
    const auto row = [&](int r) {
        Run<true> run = {};
        UNROLLED(operand, TENSORS) run.at[operand] = corner.at[operand] + r * corner.step[operand];
        return run;
    };

    constexpr int depth = Op::tile_depth;
    decltype(Op::load(job, row(0))) inputs[depth] = {};
    UNROLLED(r, depth) if (r < corner.end) inputs[r] = Op::load(job, row(r));

    uint32_t kept[TILE_ROWS / 4] = {}; /* a byte for each row */
    Run<false> column = corner;
#pragma unroll TILE_UNROLL
    for (int c = 0; c < Op::width; c++) {
        const uint32_t bits = Op::template keeps<TILE_ROWS>(job, key, column);
        if (writes_bits<Op>(job))
            job.mask_byte(column.at[MASK]) = uint8_t(bits);
        UNROLLED(half, TILE_ROWS / 4) kept[half] |= spread_bits(bits >> 4 * half) << c;
        UNROLLED(operand, OPERANDS) column.at[operand] += cross.strides[operand];
    }

    UNROLLED(r, TILE_ROWS) {
        if (r < corner.end)
            Op::finish(job, key, row(r), inputs[r % depth], kept[r / 4] >> r % 4 * 8);
        if (r + depth < TILE_ROWS && r + depth < corner.end)
            inputs[r % depth] = Op::load(job, row(r + depth));
    }
}

/* Anything, at any size. A thread takes 8 consecutive elements, whatever rows they lie in, and so
 * a whole byte of a bit mask. */
template <class Op>
__global__ void __launch_bounds__(THREADS) flat(const Job job, const Grid grid) {
    vendor::await_earlier_kernels();
    const Key key = job.full_key();
    const uint64_t stride = uint64_t(gridDim.x) * THREADS * 8;
    for (uint64_t first = (uint64_t(blockIdx.x) * THREADS + threadIdx.x) * 8; first < grid.threads;
         first += stride) {
        const int count = slots(int64_t(grid.threads - first), 8);
        uint32_t byte = 0;
        Run<false> run;
        for (int done = 0; done < count; done += run.end) {
            const uint64_t column = grid.locate(first + done, run);
            run.begin = 0;
            run.end = slots(int64_t(grid.run.length - column), slots(count - done, Op::width));
            const auto inputs = Op::load(job, run);
            const uint32_t kept = Op::template keeps<Op::width>(job, key, run);
            Op::finish(job, key, run, inputs, kept);
            byte |= bits_below(kept, run.end) << done;
        }
        if (writes_bits<Op>(job))
            job.mask_byte(run.at[MASK]) = uint8_t(byte);
    }
}

#endif
