/* Holds one build of probe.h to the reference and to the library. */
#ifndef TESTS_PHILOX_COMPARE_H
#define TESTS_PHILOX_COMPARE_H

#include "probe.h"

#include <isodrop/isodrop.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Probes n inputs in the backend's memory; on a GPU, in one kernel on the default stream. */
typedef void probe_build(const probe_input *in, probe_output *out, int n);

probe_build probe_c99, probe_cxx, probe_fast_math, probe_kernel, probe_kernel_fast_math;

/* Fails the running test at any difference. Uniform floats and conversions, whose inputs
 * here are often subnormal, are left out for a build with fast maths. */
void probe_compare(isodrop_context *context, probe_build *build, bool with_floats);

#ifdef __cplusplus
}
#endif

#endif
