/* The inline headers in an application's CUDA or HIP kernel. */
#include "../runtime/fixture.h"
#include "compare.h"

static void check_build(probe_build *build, bool keeps_subnormals) {
    assert_ok(isodrop_set_stream(gpu.context, NULL));
    probe_compare(gpu.context, build, keeps_subnormals);
}

static void every_function_in_a_kernel(void **state) {
    (void)state;
    check_build(probe_kernel, true);
}

static void all_but_subnormals_under_fast_math(void **state) {
    (void)state;
    check_build(probe_kernel_fast_math, false);
}

int philox_tests(void) {
    const struct CMUnitTest philox_on_device[] = {
        STREAM_TEST(every_function_in_a_kernel),
        STREAM_TEST(all_but_subnormals_under_fast_math),
    };
    return cmocka_run_group_tests(philox_on_device, NULL, NULL);
}
