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

/* Fails the running test at any difference. Unless the build `keeps_subnormals`, values that are
 * subnormal floats are left out. */
void probe_compare(isodrop_context *context, probe_build *build, bool keeps_subnormals);

#ifdef __cplusplus
}
#endif

#endif
