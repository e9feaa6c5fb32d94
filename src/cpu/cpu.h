/* Between the CPU's driver and the kernels of each instruction set. */
#ifndef ISODROP_CPU_CPU_H
#define ISODROP_CPU_CPU_H

#define ISODROP_IN_LOOPS_ /* which has every function of the inline headers inlined */

#include "../core/plan.h"

/* Does share `part` of `parts` of a plan whose device_key has been added to its key. */
typedef void cpu_walk(const plan *plan, uint64_t part, uint64_t parts);

cpu_walk isodrop_walk_portable, isodrop_walk_avx2, isodrop_walk_avx512, isodrop_walk_avx512_intel,
    isodrop_walk_neon;

#endif
