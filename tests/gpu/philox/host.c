/* The inline headers in host code. */
#include "../test.h"
#include "compare.h"
#include "flush.h"

static test_target cpu;

static void as_strict_c99(void **state) {
    (void)state;
    probe_compare(cpu.context, probe_c99, true);
}

static void as_strict_cxx11(void **state) {
    (void)state;
    probe_compare(cpu.context, probe_cxx, true);
}

static void probe_flushing_subnormals(const probe_input *in, probe_output *out, int n) {
    flush_subnormals(true);
    probe_fast_math(in, out, n);
    flush_subnormals(false);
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
