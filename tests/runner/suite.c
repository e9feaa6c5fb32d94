/* Runs every test on every target:
 *
 *     tests/suite [PATTERN]
 *
 * The pattern picks tests by name, with * and ?. Called as suite-TARGET, the program runs only that
 * target, so that `make check` can report each. support/target.h lists the variables it reads. */
#include "suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Refusals come last: a missed one can leave a GPU unusable. */
static const test_entry *const lists[] = {
    compatibility_tests, known_answer_tests, philox_header_tests, context_tests,
    dense_tests,         value_tests,        distribution_tests,  accuracy_tests,
    rounding_tests,      id_tests,           layout_tests,        kernel_tests,
    segment_tests,       property_tests,     device_key_tests,    caller_tests,
    report_tests,        recipe_tests,       statistics_tests,    dlpack_tests,
    stream_tests,        sampler_tests,      categorical_tests,   permutation_tests,
    law_tests,           hat_tests,          large_tests,         overlap_tests,
    stack_tests,         refusal_tests};

enum { MOST_TESTS = 256, MOST_FAILURES = 6, MOST_BLOCKS = 1024 };

static int tests_run;

/* The running test's. */
static test_target current;
static int failures;
static uint64_t sampler;
static api_call call_in_flight;
static bool in_flight;
static struct block {
    void *memory;
    bool on_device;
} blocks[MOST_BLOCKS];
static int block_count;

/* A test asks for more memory than there is, and expects a status. */
const char *__asan_default_options(void) {
    return "allocator_may_return_null=1";
}

/* LLVM's OpenMP runtime loses blocks of its own. */
const char *__lsan_default_suppressions(void) {
    return "leak:libomp.so";
}

void expect(bool right) {
    if (!right && ++failures == MOST_FAILURES)
        fail_msg("stopped after %d failures", failures);
}

bool expect_image(test_target *target, const case_image *image) {
    call_in_flight = image->c.call;
    in_flight = true;
    const bool right = image_check(target, image);
    in_flight = false;
    expect(right);
    return right;
}

bool affordable(const test_case *c) {
    return !test_is_quick() || !call_is_sampler(c->call.op) ||
           tensor_count(&c->call.tensor[ROLE_OUT]) <= 10000;
}

bool expect_case(test_target *target, const test_case *c) {
    if (!affordable(c))
        return true;
    case_image image = image_make(c);
    const bool right = expect_image(target, &image);
    image_free(&image);
    return right;
}

void assert_ok_at(isodrop_status status, const char *file, int line) {
    if (status != ISODROP_OK) {
        print_error("status %d: %s\n", (int)status, isodrop_last_error());
        _fail(file, line);
    }
}

bool was_refused(isodrop_status status, const char *function, const char *argument,
                 const char *cause) {
    const char *message = status ? isodrop_last_error() : "";
    for (const char *name = argument; *name; name += *name == '|') {
        char start[128];
        const int length = (int)strcspn(name, "|");
        const size_t used =
            (size_t)snprintf(start, sizeof start, "%s: %.*s: ", function, length, name);
        if (status == ISODROP_ERROR_ARGUMENT && strncmp(message, start, used) == 0 &&
            strstr(message + used, cause))
            return true;
        name += length;
    }
    fprintf(stderr, "%s should refuse %s (%s), but gave status %d, \"%s\"\n", function, argument,
            cause, (int)status, message);
    return false;
}

static void *kept_for_test(void *memory, bool on_device) {
    assert_non_null(memory);
    assert_true(block_count < MOST_BLOCKS);
    blocks[block_count++] = (struct block){memory, on_device};
    return memory;
}

void *host_blank(size_t bytes) {
    return memset(kept_for_test(malloc(bytes), false), IMAGE_BLANK, bytes);
}

void *host_copy(test_target *target, const void *device, size_t bytes) {
    void *host = host_blank(bytes);
    assert_ok(isodrop_download(target->context, host, device, bytes));
    return host;
}

void *device_copy(test_target *target, const void *host, size_t bytes) {
    void *device = NULL;
    assert_ok(isodrop_alloc(target->context, bytes, &device));
    assert_ok(isodrop_upload(target->context, kept_for_test(device, true), host, bytes));
    return device;
}

void *device_blank(test_target *target, size_t bytes) {
    return device_copy(target, host_blank(bytes), bytes);
}

isodrop_tensor blank_vector(test_target *target, int dtype, int64_t n) {
    isodrop_tensor vector = isodrop_vector(NULL, (isodrop_dtype)dtype, n);
    vector.data = device_blank(target, tensor_span_of(&vector).bytes);
    return vector;
}

isodrop_tensor constant_vector(test_target *target, int dtype, int64_t n, double value) {
    const size_t bytes = (size_t)n * ref_size(dtype);
    const uint64_t bits = ref_encode(dtype, value);
    void *host = host_blank(bytes);
    for (int64_t i = 0; i < n; i++)
        ref_store(dtype, host, i, bits);
    return isodrop_vector(device_copy(target, host, bytes), (isodrop_dtype)dtype, n);
}

void *fetch(test_target *target, const isodrop_tensor *tensor) {
    return host_copy(target, tensor->data, tensor_span_of(tensor).bytes);
}

void share_one_number(test_case *c, bool kept) {
    c->call.draw = isodrop_at(0, 0, kept ? LARGEST_POSITION : ZERO_POSITION);
    c->call.draw.shared_axes = 1;
}

bool sampled(int n) {
    return !test_is_quick() || random_one_in(&sampler, n);
}

static void run_entry(void **state) {
    const test_entry *entry = *state;
    tests_run++;
    failures = 0;
    sampler = 0;
    assert_ok(isodrop_set_threads(current.context, 0));
    entry->run(&current);
    assert_int_equal(failures, 0);
}

static int clean_up(void **state) {
    (void)state;
    if (in_flight) {
        fputs("crashed in:\n", stderr);
        call_print(&call_in_flight);
        in_flight = false;
    }
    while (block_count > 0) {
        const struct block *block = &blocks[--block_count];
        if (block->on_device)
            isodrop_free(current.context, block->memory);
        else
            free(block->memory);
    }
    return 0;
}

static target_outcome run_target(const char *name) {
    const target_outcome outcome = target_open(name, &current);
    if (outcome != TARGET_READY)
        return outcome;
    unsigned where = target_is_gpu(&current) ? ON_GPU : ON_CPU;
    if (strcmp(name, "host") == 0)
        where = ON_HOST;
    struct CMUnitTest tests[MOST_TESTS];
    size_t count = 0;
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (const test_entry *entry = lists[i]; entry->name; entry++) {
            assert_true(count < MOST_TESTS);
            if (entry->where & where)
                tests[count++] =
                    (struct CMUnitTest){entry->name, run_entry, NULL, clean_up, (void *)entry};
        }
    printf("Target %s: %s\n", name, isodrop_device_name(current.context));
    tests_run = 0;
    const int failed = _cmocka_run_group_tests(name, tests, count, NULL, NULL);
    target_close(&current);
    if (tests_run == 0) {
        printf("SKIP %s: no test matches the pattern\n", name);
        return TARGET_SKIPPED;
    }
    printf("%s %s\n", failed ? "FAIL" : "PASS", name);
    return failed ? TARGET_FAILED : TARGET_READY;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const char *folder_end = strrchr(argv[0], '/');
    const char *program = folder_end ? folder_end + 1 : argv[0];
    static const char prefix[] = "suite-";
    if (strncmp(program, prefix, strlen(prefix)) == 0)
        return run_target(program + strlen(prefix));

    target_outcome whole = TARGET_SKIPPED;
    for (int i = 0; i < TARGET_COUNT; i++) {
        const target_outcome outcome = run_target(target_names[i]);
        if (outcome != TARGET_SKIPPED && whole != TARGET_FAILED)
            whole = outcome;
    }
    return whole;
}
