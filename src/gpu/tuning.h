/* How much work a thread takes. More spreads its set-up and keeps more loads in flight, but costs
 * registers and slows a small call. The numbers come from measurements on the H100 and H200. */
#ifndef ISODROP_GPU_TUNING_H
#define ISODROP_GPU_TUNING_H

#include "operation.h"

#include <algorithm>

template <class Op>
struct Tuning {
    static constexpr bool loads = Op::inputs != NO_INPUT;
    static constexpr bool lengthy = !Op::tuned && (Op::source == NORMAL || Op::source == NUMBER);

    /* A *batch* is the runs of a thread that are loaded together, and whose code is unrolled. */
    static constexpr int batch_size(bool dense) {
        if (loads && dense) /* one load of 16 bytes is enough where there is time for the set-up */
            return Op::mixed || (Op::width == 8 && Op::words > 0) ? 2 : 1;
        if (loads)
            return Op::inputs == X_ALONE && Op::words > 0 ? 4 : 2;
        if (Op::words == 0) /* with 1, thread blocks cannot start fast enough */
            return 2;
        const int elements = Op::words > 1 ? 4 : lengthy ? 8 : Op::source == NORMAL ? 16 : 32;
        return std::clamp(elements / Op::width, 1, 4);
    }

    static constexpr int dense_batch = batch_size(true), batch = batch_size(false);

    /* With fewer registers a thread spills, and with more too few loads are in flight. Left alone
     * (0), the compiler gives all of the dense walk what its edges and shifted runs would like. */
    static constexpr int registers = 72;
    static constexpr int dense_registers = Op::inputs == X_ALONE ? 24 + 8 * dense_batch : 0;

    /* For a thread of the staged walk. */
    static constexpr int most_staged_runs = Op::width == 8 ? 16 : 8;

    /* The elements of a column that are loaded together. */
    static constexpr int column_batch = Op::inputs == X_ALONE && Op::width == 8 ? 16 : 8;

    /* A row that needs several tiles is cut at multiples of this many points, and so at bytes of a
     * bit mask. Shared memory has room for one such unit of words, or several of keep bits. */
    static constexpr int tile_unit = loads && Op::tile == 2              ? 16
                                     : Op::words > 1                     ? 32 / Op::words
                                     : !loads && Op::source > DRAWN_KEEP ? 64
                                                                         : 32;
    static constexpr int tile_height = Op::source > DRAWN_KEEP ? tile_unit : 128;

    /* For one call. The functions below give a thread's runs, or its points. */
    Tuning(const target &target, const plan &plan)
        : all_runs(plan.count / Op::width), resident(device_of(target).resident_threads) {}

    /* With inputs, runs that are in step come in a single batch, and the kernel relies on that.
     * Shifted ones take more set-up. */
    int dense_runs(bool in_step) const {
        if (Op::words == 0 || (loads && (in_step || !Op::shifts)))
            return dense_batch;
        if (loads)
            return runs(dense_batch, Op::width == 8 ? 16 : 4);
        /* Memory is the limit of these, and it is faster when the stores lie closer together. */
        const bool is_quick = Op::width == 4 && Op::words == 1 && !lengthy && Op::source != NORMAL;
        return runs(dense_batch, is_quick ? 8 : 16);
    }

    int row_runs() const { return runs(batch, !loads ? 16 : Op::width == 8 || Op::mixed ? 8 : 4); }

    /* Its set-up is long, so a quarter of the GPU's threads is enough. More than 8 runs pay only
     * where the GPU is filled many times over, or where nothing is moved. */
    int staged_runs() const {
        const bool is_long = Op::lead_type == ISODROP_BIT || all_runs >= 24 * resident;
        return int(
            std::clamp<uint64_t>(4 * all_runs / resident, 1, is_long ? most_staged_runs : 8));
    }

    /* A thread's part of a column: a multiple of 8, and at most 56, so that its Philox blocks fit
     * 64 keep bits. Long parts let neighbouring warps drift apart, and each then writes its share
     * of a memory sector alone. */
    int column_points() const { return Op::width == 8 && all_runs >= 2 * resident ? 32 : 16; }

    int general_runs() const { return runs(1, 8); }

    /* A thread's points of the row axis, in all of its tiles. */
    int tile_points() const {
        const int units = Op::tile == 8 ? 4 : loads ? 1 : tile_unit == 64 ? 2 : 4;
        return runs(4, 4 * units) / 4 * tile_unit;
    }

private:
    uint64_t all_runs, resident; /* the latter: how many threads the GPU holds */

    /* Whole batches, of up to `most` runs in all, but few enough to fill the GPU twice. */
    int runs(int batch, int most) const {
        return std::max(int(std::min<uint64_t>(all_runs / (2 * resident), most)) / batch, 1) *
               batch;
    }
};

#endif
