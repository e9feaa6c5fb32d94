/* Holds the probe of <isodrop/streams.h> to the reference. */
#ifndef TESTS_PHILOX_STREAM_COMPARE_H
#define TESTS_PHILOX_STREAM_COMPARE_H

#include "stream_probe.h"

#include <stdbool.h>

probe_stream_input probe_stream_random_input(uint64_t *state);

/* Prints the first step whose result is wrong, and gives 1; or gives 0. Unless the build
 * `keeps_subnormals`, one subnormal result may stand for another, and the steps from a subnormal
 * parameter on are left out. */
int probe_stream_differs(const probe_stream_input *in, const probe_stream_output *found,
                         bool keeps_subnormals);

#endif
