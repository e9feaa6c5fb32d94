/* An application's own kernels on the interpreter: those that call the inline headers must be
 * right, and those with faults must be caught. */
#include "../gpu/test.h"

#include "../gpu/child.h"
#include "../gpu/philox/compare.h"
#include "faults.h"

#include <math.h>

static isodrop_context *context;
static void *floats;

static int open_gpu(void **state) {
    (void)state;
    return UNLESS_OK(isodrop_open(ISODROP_HIP, 0, &context)) ||
           UNLESS(strstr(isodrop_device_name(context), "interpreted") != NULL) ||
           UNLESS_OK(isodrop_alloc(context, FAULT_FLOATS * sizeof(float), &floats));
}

static int close_gpu(void **state) {
    (void)state;
    const int faults = UNLESS_OK(isodrop_free(context, floats));
    isodrop_close(context);
    return faults;
}

static void every_function_in_a_kernel(void **state) {
    (void)state;
    probe_compare(context, probe_kernel, true);
}

static void words_masks_and_integers_under_fast_math(void **state) {
    (void)state;
    probe_compare(context, probe_kernel_fast_math, false);
}

typedef struct {
    void (*launch)(float *memory);
    const char *kernel, *cause;
} fatal_fault;

static int commit(const void *fault) {
    ((const fatal_fault *)fault)->launch(floats);
    return 0;
}

static void a_fatal_fault_stops_the_program_and_is_named(void **state) {
    static const fatal_fault faults[] = {
        {write_past_the_end, "overrun", "outside every allocation"},
        {use_an_unknown_opcode, "doze", "lacks these, or a modifier of theirs:\n    s_sleep 1"}};
    (void)state;
    for (int i = 0; i < COUNT(faults); i++) {
        const child_result child = child_run(commit, &faults[i]);
        assert_int_not_equal(child.status, 0);
        assert_non_null(strstr(child.output, faults[i].kernel));
        assert_non_null(strstr(child.output, faults[i].cause));
    }
}

/* Gives the kernel the floats 0, 1, 2 and so on. */
static void run_on_integers(void (*launch)(float *memory), float results[FAULT_FLOATS]) {
    for (int i = 0; i < FAULT_FLOATS; i++)
        results[i] = (float)i;
    assert_ok(isodrop_upload(context, floats, results, FAULT_FLOATS * sizeof(float)));
    launch(floats);
    assert_ok(isodrop_download(context, results, floats, FAULT_FLOATS * sizeof(float)));
}

static void a_missing_barrier_gives_wrong_values(void **state) {
    float results[FAULT_FLOATS];
    (void)state;
    run_on_integers(reverse_without_a_barrier, results);
    assert_true(results[0] != FAULT_FLOATS - 1);
    assert_true(results[FAULT_FLOATS - 1] == 0); /* the second wavefront comes late enough */
}

static void an_estimate_is_close_but_not_correctly_rounded(void **state) {
    float results[FAULT_FLOATS];
    int wrong = 0;
    (void)state;
    run_on_integers(take_estimates_for_roots, results);
    for (int i = 0; i < FAULT_FLOATS; i++) {
        const float root = sqrtf((float)i);
        assert_true(results[i] == root || results[i] == nextafterf(root, 0));
        wrong += results[i] != root;
    }
    assert_true(wrong > FAULT_FLOATS / 4);
}

int main(void) {
    const struct CMUnitTest kernels[] = {
        cmocka_unit_test(every_function_in_a_kernel),
        cmocka_unit_test(words_masks_and_integers_under_fast_math),
        cmocka_unit_test(a_fatal_fault_stops_the_program_and_is_named),
        cmocka_unit_test(a_missing_barrier_gives_wrong_values),
        cmocka_unit_test(an_estimate_is_close_but_not_correctly_rounded),
    };
    return cmocka_run_group_tests(kernels, open_gpu, close_gpu) != 0;
}
