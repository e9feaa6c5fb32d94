/* Gives a plan to the first walk that suits it. */
#ifndef ISODROP_GPU_LAUNCH_H
#define ISODROP_GPU_LAUNCH_H

#include "dense.h"
#include "flat.h"
#include "gpu.h"
#include "rows.h"
#include "shard.h"
#include "tiles.h"

template <class Op>
vendor::Error launch_walk(const target &target, const plan &plan) {
    for (const auto walk : {try_shard<Op>, try_dense<Op>, try_tiles<Op>, try_rows<Op>})
        if (const Attempt launched = walk(target, plan))
            return *launched;
    return launch_flat<Op>(target, plan);
}

/* Launches Op for the plan's float type. */
template <template <class> class Op>
vendor::Error launch_typed(const target &target, const plan &plan) {
    switch (plan.dtype) {
    case ISODROP_F64:
        return launch_walk<Op<F64>>(target, plan);
    case ISODROP_F32:
        return launch_walk<Op<F32>>(target, plan);
    case ISODROP_F16:
        return launch_walk<Op<F16>>(target, plan);
    default:
        return launch_walk<Op<BF16>>(target, plan);
    }
}

#endif
