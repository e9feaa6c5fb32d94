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
        if (loads && dense) /* one load of 16 bytes in flight is enough where set-up is short */
            return Op::mixed ? 2 : 1;
        if (loads)
            return Op::inputs == X_ALONE && Op::words > 0 ? 4 : 2;
        if (Op::words == 0) /* with 1, thread blocks cannot start fast enough */
            return 2;
        const bool lengthy = Op::source == NORMAL || (Op::source == NUMBER && !Op::tuned);
        const int elements = Op::words > 1                  ? 4
                             : lengthy                      ? 8
                             : Op::lead_type == ISODROP_BIT ? 32
                                                            : 16;
        return std::min(elements / Op::width, 4);
    }

    static constexpr int dense_batch = batch_size(true), batch = batch_size(false);

    /* The runs of a thread in the staged walk, which are one batch. */
    static constexpr int staged_runs = Op::lead_type == ISODROP_BIT ? 8
                                       : Op::inputs == ALL_INPUTS   ? 2
                                                                    : 4;

    static int dense_runs(const plan &plan) {
        return runs(plan, dense_batch, loads || Op::words == 0 ? 1 : 16);
    }
    static int row_runs(const plan &plan) {
        return runs(plan, batch, !loads ? 16 : Op::width == 8 ? 8 : 1);
    }
    static int general_runs(const plan &plan) { return runs(plan, 1, 4); }

    /* The tiles that a thread goes down. */
    static int tiles(const plan &plan) {
        return runs(plan, 4, Op::tile == 8 || !loads ? 16 : 4) / 4;
    }

private:
    /* Whole batches of up to `most` runs in all, but few enough that the threads fill a GPU. */
    static int runs(const plan &plan, int batch, int most) {
        constexpr uint64_t enough_threads = 1 << 19;
        const uint64_t each = std::min<uint64_t>(plan.count / (enough_threads * Op::width), most);
        return std::max(int(each) / batch, 1) * batch;
    }
};

#endif
