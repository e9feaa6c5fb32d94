// The probe as CUDA or HIP. It is built with and without fast maths, under the name that PROBE
// gives. The header comes first, to show that it stands alone.
#include "compare.h"

#include "../vendor.h"

static __global__ void probe_each(const probe_input *in, probe_output *out) {
    probe(&in[blockIdx.x], &out[blockIdx.x]);
}

void PROBE(const probe_input *in, probe_output *out, int n) {
    probe_each<<<n, 1>>>(in, out);
}
