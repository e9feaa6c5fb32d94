/* The rows of each machine: which cases, at what size, and for how long. */
#ifndef BENCH_SUITES_H
#define BENCH_SUITES_H

#include "machine.h"

typedef struct scale {
    int size;      /* log2 of the elements of a large tensor */
    double effort; /* multiplies the time spent on each row */
} scale;

void gpu_suite(machine *gpu, scale by);
void cpu_suite(machine *cpu, scale by);

#endif
