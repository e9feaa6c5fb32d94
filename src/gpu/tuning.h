/* How much work a thread takes. More spreads its set-up and keeps more loads in flight, but costs
 * registers and slows a small call. The numbers come from measurements on the H100 and H200. */
#ifndef ISODROP_GPU_TUNING_H
#define ISODROP_GPU_TUNING_H

#include "operation.h"

#include <algorithm>

template <class Op>
struct Tuning {
    static constexpr bool loads = Op::inputs != NO_INPUT;

    /* A *batch* is the runs of a thread that are loaded together, and whose code is unrolled. */
    static constexpr int batch_size(bool dense) {
        if (loads && dense) /* one load of 16 bytes is enough where there is time for the set-up */
            return Op::mixed || (Op::width == 8 && Op::words > 0) ? 2 : 1;
        if (loads)
            return Op::inputs == X_ALONE && Op::words > 0 ? 4 : 2;
        if (Op::words == 0) /* with 1, thread blocks cannot start fast enough */
            return 2;
        const bool lengthy = !Op::tuned && (Op::source == NORMAL || Op::source == NUMBER);
        const int elements = Op::words > 1 ? 4 : lengthy ? 8 : Op::source == NORMAL ? 16 : 32;
        return std::clamp(elements / Op::width, 1, 4);
    }

    static constexpr int dense_batch = batch_size(true), batch = batch_size(false);

    /* The runs of a thread in the staged walk: whole batches. */
    static constexpr int staged_runs = Op::lead_type == ISODROP_BIT  ? 16
                                       : Op::width == 8 || Op::mixed ? 8
                                                                     : 4;

    /* The points of the row axis in a tile: a multiple of 8, for the bytes of a bit mask. */
    static constexpr int tile_height = loads && Op::tile == 2 ? 16
                                       : Op::words > 1        ? 32 / Op::words
                                                              : 32;

    /* For one call. The functions below give a thread's runs, or the tiles that it goes down. */
    Tuning(const target &target, const plan &plan)
        : spare(plan.count / (2 * uint64_t(device_of(target).resident_threads) * Op::width)) {}

    /* With inputs, runs that are in step come in a single batch, and the kernel relies on that.
     * Shifted ones take more set-up. */
    int dense_runs(bool in_step) const {
        if (Op::words == 0 || (loads && (in_step || !Op::shifts)))
            return dense_batch;
        return runs(dense_batch, !loads || Op::width == 8 ? 16 : 2);
    }

    int row_runs() const { return runs(batch, !loads ? 16 : Op::width == 8 || Op::mixed ? 8 : 4); }

    int general_runs() const { return runs(1, 8); }

    int tiles() const { return runs(4, Op::tile == 8 || !loads ? 16 : 4) / 4; }

private:
    uint64_t spare; /* with so many runs each, the threads would fill the GPU twice */

    /* Whole batches, of up to `most` runs in all. */
    int runs(int batch, int most) const {
        return std::max(int(std::min<uint64_t>(spare, most)) / batch, 1) * batch;
    }
};

#endif
