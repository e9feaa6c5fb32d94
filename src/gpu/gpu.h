/* The kernels are divided into families. Each family has its own source file, so that they compile
 * in parallel. */
#ifndef ISODROP_GPU_GPU_H
#define ISODROP_GPU_GPU_H

#include "vendor.h"

#include "../core/table.h"

enum class Family { generate, apply, map, sample, choose };

constexpr Family family_of(operation row) {
    return row.source == WHOLE_ROW    ? Family::choose
           : is_sampler(row)          ? Family::sample
           : row.source > DRAWN_KEEP  ? Family::generate
           : row.source == DRAWN_KEEP ? Family::apply
                                      : Family::map;
}

/* launch.h defines it for generate, apply and map. sample.cu and choose.cu define their own. */
template <Family>
vendor::Error launch_family(const target &target, const plan &plan);

#endif
