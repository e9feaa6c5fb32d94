/* <isodrop/philox.h> in host code. */
#include "../test.h"
#include "compare.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

static test_target cpu;

static void as_strict_c99(void **state) {
    (void)state;
    probe_compare(cpu.context, probe_c99, true);
}

static void as_strict_cxx11(void **state) {
    (void)state;
    probe_compare(cpu.context, probe_cxx, true);
}

/* Linking with -ffast-math sets these modes for a whole program, which the reference cannot bear.
 */
static void probe_flushing_subnormals(const probe_input *in, probe_output *out, int n) {
#ifdef __SSE2__
    const unsigned modes = _mm_getcsr(), flush_results = 0x8000, flush_inputs = 0x40;
    _mm_setcsr(modes | flush_results | flush_inputs);
    probe_fast_math(in, out, n);
    _mm_setcsr(modes);
#else
    probe_fast_math(in, out, n);
#endif
}

static void all_but_subnormals_under_fast_math(void **state) {
    (void)state;
    probe_compare(cpu.context, probe_flushing_subnormals, false);
}

int main(void) {
    const struct CMUnitTest philox_on_host[] = {
        cmocka_unit_test(as_strict_c99),
        cmocka_unit_test(as_strict_cxx11),
        cmocka_unit_test(all_but_subnormals_under_fast_math),
    };
    const target_outcome outcome = target_open("host", &cpu);
    if (outcome != TARGET_READY)
        return (int)outcome;
    const int failed = cmocka_run_group_tests(philox_on_host, NULL, NULL);
    target_close(&cpu);
    return failed != 0;
}
