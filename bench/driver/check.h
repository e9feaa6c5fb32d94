/* Checks what is timed against the tests' reference. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "job.h"

/* Overwrites a sample of the output elements, runs the job once, and compares those elements with
 * the reference bit for bit. A peer has `own_numbers`, so its results need only be ones that some
 * key could give. */
bool check(job *j, runner *run, bool own_numbers);

#endif
