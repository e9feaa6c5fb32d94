/* The interface between the CPU backend and the code for each instruction set. */
#ifndef ISODROP_CPU_CPU_H
#define ISODROP_CPU_CPU_H

#define ISODROP_IN_LOOPS_ /* forces the inlining of every function of the inline headers */

#include "../core/plan.h"

/* Does share number `part` of a plan that is divided into `parts`. Any device_key must have been
 * added to the plan's key. */
typedef void cpu_walk(const plan *plan, uint64_t part, uint64_t parts);

cpu_walk isodrop_walk_portable, isodrop_walk_avx2, isodrop_walk_avx512, isodrop_walk_avx512_intel,
    isodrop_walk_neon;

#endif
