/* The memory that operations take beside their tensors. */
#ifndef BENCH_FOOTPRINT_H
#define BENCH_FOOTPRINT_H

#include "job.h"

/* One row for each float type, with the most that any case takes. On a GPU that is the fall in
 * free memory. On a CPU, which must be set to one thread, it is peak stack and peak heap. */
void footprint_rows(machine *on, int64_t elements);

#endif
