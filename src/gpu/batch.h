/* The inner loops of the walks along rows. A thread's runs lie a fixed spacing apart, so that those
 * of neighbouring threads lie side by side. */
#ifndef ISODROP_GPU_BATCH_H
#define ISODROP_GPU_BATCH_H

#include "tuning.h"

/* One run of any kind, at any position. */
template <class Op, int N, bool Whole>
DEVICE void do_run(const Job &job, const Key &key, const Run<N, Whole> &run) {
    const auto inputs = Op::load(job, run);
    Op::template finish<true>(job, run, inputs, Op::draw(job, key, run));
}

/* Size whole runs, whose loads are all in flight while Philox runs. */
template <class Op, int Size, bool Ragged>
struct Batch {
    using Whole = Run<Op::width, true>;

    Whole first;
    uint32_t spacing; /* in elements; a multiple of 8 */
    int count;        /* if Ragged, only so many runs exist from the first on */
    typename Op::template Inputs<Op::width> inputs[Size];

    DEVICE Whole run(int r) const {
        Whole found = first;
        found.advance(r * spacing);
        found.end = !Ragged || r < count ? Op::width : 0;
        return found;
    }

    DEVICE void load(const Job &job) {
        /* Two copies of one loop. In the first, the compiler knows that X is contiguous. In the
         * second, all of its single elements can be in flight together. */
        if (first.step[X] == 1 || Op::inputs == NO_INPUT) {
            UNROLLED(r, Size) inputs[r] = Op::load(job, run(r));
        } else {
            UNROLLED(r, Size) inputs[r] = Op::load(job, run(r));
        }
    }

    /* Does batch after batch, `runs` in all, which is the same number in every lane. Every run is
     * in step with Philox, and the first one's cursor reaches the last. */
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

    /* The same where runs may start inside a Philox block, but those of a group of 32 lanes are
     * consecutive, and a thread has at most 32. A run then ends in the first block of the next
     * lane. The group's last lane has no next, so lane r first draws the block that follows the
     * group's r-th runs. */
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
                if constexpr (Op::source == DRAWN_KEEP) { /* bits shift faster than words */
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

    /* The same at any position, or along a shared axis. The inputs move down, so that the code for
     * one run stands once. */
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
