/* The inline headers in an OpenMP target region. CI compiles it for an AMD GPU, and runs nothing.
 */
#include "../gpu/philox/probe.h"

void probe_offloaded(const probe_input *in, probe_output *out, int n) {
#pragma omp target teams distribute parallel for map(to : in [0:n]) map(from : out [0:n])
    for (int i = 0; i < n; i++)
        probe(&in[i], &out[i]);
}
