/* What the walks ask of an operation, and how they all put it to work. */
#ifndef ISODROP_GPU_OPERATION_H
#define ISODROP_GPU_OPERATION_H

#include "draw.h"

#include <optional>

constexpr int THREADS = 128; /* in a thread block */

/* What a kernel needs of a plan, besides its axes. */
struct Job {
    void *data[TENSORS];
    Key key;
    const isodrop_key *device_key;
    plan_mask mask;
    plan_values values;

    explicit Job(const plan &plan)
        : data{plan.data[OUT], plan.data[X], plan.data[BIAS], plan.data[RESIDUAL], plan.data[MASK]},
          key(plan.key), device_key(plan.device_key), mask(plan.mask), values(plan.values) {}

    DEVICE Key full_key() const {
        return Key(device_key ? isodrop_key_add(key.key, *device_key) : key.key);
    }

    DEVICE uint8_t &mask_byte(uint64_t bit) const {
        return static_cast<uint8_t *>(data[MASK])[bit / 8];
    }
};

/* An operation derives from this, replaces what it needs, and adds:
 *
 *   width                                  the elements of a run
 *   finish(job, key, run, inputs, kept)    computes and stores, all but a bit mask
 */
struct Operation {
    static constexpr int lead = OUT;     /* the operand whose alignment runs follow */
    static constexpr bool draws = false; /* it calls Philox, so index arithmetic must be lean */
    static constexpr bool draws_keeps = false; /* and keeps() is draw_keeps */
    static constexpr bool bits_alone = false;  /* its only operand is a bit mask */
    static constexpr bool paired = false;      /* its runs are 32 bytes: see Pack::store */

    /* Runs for each thread. More spread its set-up, but take registers and slow a small call. */
    static constexpr int dense_runs = 1, row_runs = 2, shard_runs = 2;
    static constexpr int tile_depth = 0; /* rows of a tile that are loaded ahead; 0: no tiles */

    struct Nothing {};

    /* A run's inputs. Walks ask for them first, so that Philox hides their latency. */
    template <class R>
    static DEVICE Nothing load(const Job &, const R &) {
        return {};
    }

    /* A bit for each of a run's N slots. */
    template <int N, class K, class R>
    static DEVICE uint32_t keeps(const Job &, const K &, const R &) {
        return 0;
    }

    static DEVICE plan_mask mask_written(const Job &) { return MASK_NONE; }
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

DEVICE uint32_t bits_below(uint32_t bits, int end) {
    return bits & ((1U << end) - 1);
}

/* How many slots of a run exist, with `left` elements from slot 0 to the end of its row. */
DEVICE int slots(int64_t left, int width) {
    return left >= width ? width : left > 0 ? int(left) : 0;
}

/* Which of a launch's runs is a thread's r-th. */
template <class Number, int Runs>
DEVICE Number run_number(int r) {
    return (Number(blockIdx.x) * Runs + r) * THREADS + threadIdx.x;
}

/* Does the runs find(0) to find(Runs - 1). After their loads, prepare() gives the function that
 * says what a run keeps. Runs shorter than 8 share a mask byte with those of the next lanes, so
 * every thread of a block must come here, also with no slots. */
template <class Op, int Runs, class K, class Find, class Prepare>
DEVICE void do_runs(const Job &job, const K &key, Find find, Prepare prepare) {
    decltype(find(0)) runs[Runs];
    decltype(Op::load(job, runs[0])) inputs[Runs];
    UNROLLED(r, Runs) {
        runs[r] = find(r);
        inputs[r] = Op::load(job, runs[r]);
    }
    const auto keeps = prepare();
    UNROLLED(r, Runs) {
        const uint32_t kept = keeps(runs[r]);
        Op::finish(job, key, runs[r], inputs[r], kept);
        if (Op::mask_written(job) == MASK_BIT) {
            uint32_t byte = bits_below(kept, runs[r].end);
#pragma unroll
            for (int have = Op::width; have < 8; have *= 2)
                byte |= vendor::exchange(byte, have / Op::width) << have;
            if (runs[r].end > 0 && threadIdx.x % (8 / Op::width) == 0)
                job.mask_byte(runs[r].at[MASK]) = uint8_t(byte);
        }
    }
}

template <class Op, int Runs, class K, class Find>
DEVICE void do_runs(const Job &job, const K &key, Find find) {
    do_runs<Op, Runs>(job, key, find, [&] {
        return [&](const auto &run) { return Op::template keeps<Op::width>(job, key, run); };
    });
}

template <class... Parameters>
vendor::Error launch(const target &target, void (*kernel)(Parameters...), uint64_t blocks,
                     const Parameters &...arguments) {
    void *pointers[] = {const_cast<Parameters *>(&arguments)...};
    return vendor::launch(target, reinterpret_cast<const void *>(kernel), uint32_t(blocks), THREADS,
                          pointers);
}

/* The outcome of a launch, or nothing where a walk does not suit the plan. */
using Attempt = std::optional<vendor::Error>;

#endif
