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

    DEVICE void load(const Job &job) { UNROLLED(r, Size) inputs[r] = Op::load(job, run(r)); }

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
                cursor.low += spacing / 4;
            }
            next(Size);
        }
        while ((runs -= Size) > 0)
            ;
    }

    /* The same at any position. The inputs move down, so that the code for one run stands once. */
    DEVICE void do_anywhere(const Job &job, const Key &key, int runs) {
        ROLLED for (int r = 0; r < runs; r++) {
            if (r % Size == 0)
                load(job);
            Op::template finish<true>(job, run(0), inputs[0], Op::draw(job, key, run(0)));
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
