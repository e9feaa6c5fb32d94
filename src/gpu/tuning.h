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
        const int elements = Op::words > 1                  ? 4
                             : lengthy                      ? 8
                             : Op::lead_type == ISODROP_BIT ? 32
                                                            : 16;
        return std::clamp(elements / Op::width, 1, 4);
    }

    static constexpr int dense_batch = batch_size(true), batch = batch_size(false);

    /* The runs of a thread in the staged walk: whole batches. */
    static constexpr int staged_runs = Op::width == 8 ? 8 : 4;

    static int dense_runs(const plan &plan) {
        return runs(plan, dense_batch, loads || Op::words == 0 ? 1 : 16);
    }
    static int row_runs(const plan &plan) {
        return runs(plan, batch, !loads ? 16 : Op::width == 8 ? 8 : 1);
    }
    static int general_runs(const plan &plan) { return runs(plan, 1, 8); }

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
