/* The kernels are compiled in families, each in a file of its own, and so in parallel. */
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

/* launch.h defines it for the first three. */
template <Family>
vendor::Error launch_family(const target &target, const plan &plan);

#endif
