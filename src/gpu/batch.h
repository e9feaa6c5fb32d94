/* The inner loops of the walks along rows. A thread's runs lie a fixed spacing apart, and the runs
 * of neighbouring threads lie side by side between them.
 *
 * A run is *in step* with Philox if its first element has entry 0 of a Philox block. A run of 2
 * elements may also start at entry 2. */
#ifndef ISODROP_GPU_BATCH_H
#define ISODROP_GPU_BATCH_H

#include "tuning.h"

/* Loads, computes and stores one run of any kind, at any position. */
template <class Op, int N, bool Whole>
DEVICE void do_run(const Job &job, const Key &key, const Run<N, Whole> &run) {
    const auto inputs = Op::load(job, run);
    Op::template finish<true>(job, run, inputs, Op::draw(job, key, run));
}

/* A *batch* is `Size` whole runs of one thread. Their loads are issued together, so all are in
 * flight while Philox runs. With `Ragged`, the last runs may lie beyond the end of the row. */
template <class Op, int Size, bool Ragged>
struct Batch {
    using Whole = Run<Op::width, true>;

    Whole first;
    uint32_t spacing; /* elements from one run to the next; a multiple of 8 */
    int count;        /* if Ragged: how many runs exist, from `first` on */
    typename Op::template Inputs<Op::width> inputs[Size];

    DEVICE Whole run(int r) const {
        Whole found = first;
        /* In the dense walk all operands have the same offset, and here() hides that of the mask.
         * The compiler can then reach a run's data by a constant distance from the first run's, and
         * works out the run's offset only where a mask is used. */
        if (!Ragged && r > 0)
            found.at[MASK] = vendor::here(found.at[MASK]);
        found.advance(r * spacing);
        found.end = !Ragged || r < count ? Op::width : 0;
        return found;
    }

    DEVICE void load(const Job &job) {
        /* The two branches are the same on purpose. In the first, the compiler knows that X is
         * contiguous. In the second it knows that X is not, and issues the loads of all single
         * elements together. */
        if (first.step[X] == 1 || Op::inputs == NO_INPUT) {
            UNROLLED(r, Size) inputs[r] = Op::load(job, run(r));
        } else {
            UNROLLED(r, Size) inputs[r] = Op::load(job, run(r));
        }
    }

    /* Processes `runs` runs, a batch at a time. `runs` must be the same in every lane. Every run
     * must be in step with Philox, and the cursor of the first must reach the last (see
     * Cursor::reaches). */
    DEVICE void do_in_step(const Job &job, const Key &key, int runs) {
        Cursor cursor(key, first.at[INDEX]);
        const uint32_t phase = key.phase(first.at[INDEX]);
        ROLLED do {
            load(job);
            UNROLLED(r, Size) {
                if (Ragged && r > 0 && r >= runs)
                    return;
                Op::template finish<true>(job, run(r), inputs[r],
                                          Op::draw_in_step(job, key, run(r), cursor, phase));
                cursor.advance(spacing / 4);
            }
            next(Size);
        }
        while ((runs -= Size) > 0)
            ;
    }

    /* Like do_in_step, for runs that may start inside a Philox block. The 32 lanes of a group must
     * hold consecutive runs, and `runs` must be at most 32.
     *
     * Such a run ends in the first block of the next lane's run, so it takes its last words from
     * that lane. Lane 31 has no next lane. So before the loop, each lane r draws the block that
     * lane 31 will need for its run r. */
    DEVICE void do_shifted(const Job &job, const Key &key, int runs) {
        using Source = Draw<Op::source, Op::words>;
        const int lane = int(threadIdx.x % 32);
        const uint32_t phase = key.phase(first.at[INDEX]);
        Cursor cursor(key, first.at[INDEX]), beyond = cursor;
        beyond.advance((32 - lane) * (Op::width / 4) + min(lane, runs - 1) * (spacing / 4));
        const auto following = Source::block(key, beyond);
        ROLLED for (int done = 0; done < runs; done += Size) {
            load(job);
            UNROLLED(r, Size) {
                const auto of_next_lane = [&](uint32_t own, uint32_t of_following) {
                    const uint32_t next = vendor::from_lane(own, (lane + 1) % 32);
                    const uint32_t last = vendor::from_lane(of_following, done + r);
                    return lane < 31 ? next : last;
                };
                auto drawn = Source::template in_step<Op::width>(key, cursor, 0);
                if constexpr (Op::source == DRAWN_KEEP) {
                    /* Shifting keep bits is faster than shifting words. */
                    const uint32_t own = drawn.keep_bits(job.threshold);
                    const uint32_t next = of_next_lane(own, following.keep_bits(job.threshold));
                    Op::template finish<true>(job, run(r), inputs[r],
                                              KeepBits{(own | next << Op::width) >> phase});
                } else {
                    drawn.shift(phase, [&](int k, int i) {
                        return of_next_lane(drawn.word(k, i), following.word(k, i));
                    });
                    Op::template finish<true>(job, run(r), inputs[r], drawn);
                }
                cursor.advance(spacing / 4);
            }
            next(Size);
        }
    }

    /* Like do_in_step, for runs at any position, or along a shared axis. The loop is not unrolled,
     * so that the long code for one run appears only once. Instead of indexing `inputs`, each pass
     * uses inputs[0] and moves the others down. */
    DEVICE void do_anywhere(const Job &job, const Key &key, int runs) {
        decltype(Op::draw(job, key, first)) drawn = {};
        ROLLED for (int r = 0; r < runs; r++) {
            if (r % Size == 0)
                load(job);
            if (r == 0 || first.step[INDEX] != 0)
                drawn = Op::draw(job, key, run(0));
            Op::template finish<true>(job, run(0), inputs[0], drawn);
            UNROLLED(later, Size - 1) inputs[later] = inputs[later + 1];
            next(1);
        }
    }

    DEVICE void next(int runs) {
        first.advance(runs * spacing);
        count -= runs;
    }
};

#endif
