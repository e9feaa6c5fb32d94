/* Runs the examples that need no MPI, and checks what they print. Start it in the build folder. */
#include "../../tests/gpu/test.h"

#include "../../tests/gpu/child.h"

#include <inttypes.h>
#include <unistd.h>

static int execute(const void *program) {
    return UNLESS(execl(program, program, (char *)NULL) == 0);
}

static child_result run_on(const char *target_name, const char *program) {
    test_target target;
    require_target(target_name, &target);
    setenv("ISODROP_BACKEND", isodrop_backend_name(isodrop_backend_of(target.context)), 1);
    target_close(&target);
    const child_result child = child_run(execute, program);
    print_message("%s", child.output);
    assert_int_equal(child.status, 0);
    return child;
}

static uint64_t hash_of(uint64_t index, uint64_t bits) {
    uint64_t hash = index << 32 | bits;
    for (int round = 0; round < 2; round++) {
        hash *= 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32;
    }
    return hash;
}

/* What examples/dropout must print on every backend. */
static const char digest_line[] = "digest:  33f24d91a70c95f0\n";

static void the_reference_gives_the_dropout_examples_digest(void **state) {
    const uint64_t n = 1 << 24;
    const isodrop_key input = {42, 0, 0}, layer = {42, 0, n};
    const ref_range range = ref_range_of(ISODROP_F32, 1, 2);
    const double p = 0.1;
    uint64_t digest = 0;
    char line[64];
    (void)state;
    if (test_is_quick())
        skip();
    const uint64_t gradient = ref_train(ISODROP_F32, true, p, 0, 1, NULL, NULL);
#ifdef _OPENMP
#pragma omp parallel for reduction(+ : digest)
#endif
    for (uint64_t i = 0; i < n; i++) {
        const uint64_t x = ref_uniform(input, i, &range);
        const bool kept = ref_keep(layer, i, p);
        digest +=
            hash_of(i, ref_train(ISODROP_F32, kept, p, 0, ref_decode(ISODROP_F32, x), NULL, NULL)) +
            hash_of(n + i, kept ? gradient : 0) + hash_of(2 * n + i, x);
    }
    snprintf(line, sizeof line, "digest:  %016" PRIx64 "\n", digest);
    assert_string_equal(line, digest_line);
}

static void check_dropout(const char *target, const char *backend_line) {
    const child_result child = run_on(target, "examples/dropout");
    assert_non_null(strstr(child.output, backend_line));
    assert_non_null(strstr(child.output, "kept:    0.9000 of"));
    assert_non_null(strstr(child.output, "speed: "));
    assert_non_null(strstr(child.output, digest_line));
}

static void dropout_on_the_cpu(void **state) {
    (void)state;
    check_dropout("host", "backend: cpu (");
}

static void dropout_on_cuda(void **state) {
    (void)state;
    check_dropout("cuda", "backend: cuda (");
}

static void dropout_on_hip(void **state) {
    (void)state;
    check_dropout("hip", "backend: hip (");
}

static void softmax_drops_what_isodrop_mask_does(void **state) {
    (void)state;
    const child_result child = run_on("cuda", "examples/softmax");
    assert_non_null(strstr(child.output, "mean row sum: 1.00\n"));
    assert_non_null(strstr(child.output, "differences from isodrop_mask: 0 of 100864\n"));
}

int main(void) {
    const struct CMUnitTest examples[] = {
        cmocka_unit_test(dropout_on_the_cpu),
        cmocka_unit_test(dropout_on_cuda),
        cmocka_unit_test(dropout_on_hip),
        cmocka_unit_test(softmax_drops_what_isodrop_mask_does),
        cmocka_unit_test(the_reference_gives_the_dropout_examples_digest),
    };
    return cmocka_run_group_tests(examples, NULL, NULL) != 0;
}
