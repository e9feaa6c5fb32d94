/* Checks what is timed against the tests' reference. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "job.h"

/* Spoils a sample of the outputs, runs once, and compares them bit for bit. A peer has numbers of
 * its own, so its results need only be ones that some key could give. */
bool check(job *j, runner *run, bool own_numbers);

#endif
