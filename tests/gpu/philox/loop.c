/* The probe on the host. It is built with several sets of flags, and as C++, each under the name
 * that PROBE gives. */
#include "compare.h"

void PROBE(const probe_input *in, probe_output *out, int n) {
    for (int i = 0; i < n; i++)
        probe(&in[i], &out[i]);
}
