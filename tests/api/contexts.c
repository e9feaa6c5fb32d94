/* Opening a context, its queries and setters, its memory, and the error text. */
#include "config.h"

#include "../runner/suite.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void context_describes_itself(test_target *target) {
    const isodrop_backend backend = isodrop_backend_of(target->context);
    const int device = isodrop_device_of(target->context), count = isodrop_device_count(backend);
    assert_in_range(device + 1, 1, count);
    if (backend == ISODROP_CPU) {
        assert_string_equal(isodrop_device_name(target->context), target->name);
        assert_int_equal(count, 1);
    } else {
        assert_string_equal(isodrop_backend_name(backend), target->name);
        assert_string_not_equal(isodrop_device_name(target->context), "");
    }
}

static void devices_out_of_range(test_target *target) {
    const isodrop_backend backend = isodrop_backend_of(target->context);
    isodrop_context *context = target->context;
    EXPECT_REFUSED("device", "", isodrop_open, backend, isodrop_device_count(backend), &context);
    EXPECT_REFUSED("device", "", isodrop_open, backend, -2, &context);
    assert_ptr_equal(context, target->context);
}

static void the_cpu_ignores_device_and_stream(test_target *target) {
    test_target other = {.name = target->name};
    assert_ok(isodrop_open(ISODROP_CPU, 99, &other.context));
    assert_int_equal(isodrop_device_of(other.context), 0);
    assert_ok(isodrop_set_stream(other.context, &other));
    const test_case c = case_vector(OP_TRAIN, ISODROP_F32, 100);
    expect_case(&other, &c);
    target_close(&other);
}

static void the_best_instruction_set_is_the_default(test_target *target) {
    const char *best = "portable";
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2"))
        best = "avx2";
    if (__builtin_cpu_supports("avx512bw"))
        best = __builtin_cpu_is("intel") ? "avx512-intel" : "avx512";
#elif defined(__aarch64__)
    best = "neon";
#endif
    assert_string_equal(isodrop_device_name(target->context), best);
}

static void environment_is_read_at_each_open(test_target *target) {
    isodrop_context *context = target->context;
    setenv("ISODROP_BACKEND", "tpu", 1);
    EXPECT_REFUSED("ISODROP_BACKEND", "tpu", isodrop_open, ISODROP_AUTO, -1, &context);
    setenv("ISODROP_BACKEND", "cpu", 1);
    setenv("ISODROP_CPU_ISA", "mmx", 1);
    EXPECT_REFUSED("ISODROP_CPU_ISA", "mmx", isodrop_open, ISODROP_AUTO, -1, &context);
    const char *foreign = strcmp(isodrop_device_name(context), "neon") == 0 ? "avx2" : "neon";
    setenv("ISODROP_CPU_ISA", foreign, 1);
    assert_int_equal(isodrop_open(ISODROP_CPU, -1, &context), ISODROP_ERROR_UNAVAILABLE);
    assert_non_null(strstr(isodrop_last_error(), foreign));
    assert_ptr_equal(context, target->context);

    setenv("ISODROP_CPU_ISA", "portable", 1);
    assert_ok(isodrop_open(ISODROP_AUTO, -1, &context));
    assert_int_equal(isodrop_backend_of(context), ISODROP_CPU);
    assert_string_equal(isodrop_device_name(context), "portable");
    isodrop_close(context);
    unsetenv("ISODROP_BACKEND");
    unsetenv("ISODROP_CPU_ISA");
}

static void null_and_unknown_arguments(test_target *target) {
    isodrop_context *context = target->context;
    isodrop_key key = {0};
    void *memory = NULL;
    EXPECT_REFUSED("backend", "unknown", isodrop_open, (isodrop_backend)4, -1, &context);
    EXPECT_REFUSED("context", "NULL", isodrop_open, ISODROP_CPU, -1, NULL);
    EXPECT_REFUSED("context", "NULL", isodrop_set_stream, NULL, NULL);
    EXPECT_REFUSED("context", "NULL", isodrop_set_threads, NULL, 1);
    EXPECT_REFUSED("context", "NULL", isodrop_synchronize, NULL);
    EXPECT_REFUSED("context", "NULL", isodrop_alloc, NULL, 8, &memory);
    EXPECT_REFUSED("context", "NULL", isodrop_free, NULL, NULL);
    EXPECT_REFUSED("context", "NULL", isodrop_upload, NULL, &key.seed, &key.offset, 8);
    EXPECT_REFUSED("context", "NULL", isodrop_download, NULL, &key.seed, &key.offset, 8);
    EXPECT_REFUSED("context", "NULL", isodrop_advance, NULL, &key, 1, NULL);
    EXPECT_REFUSED("threads", "negative", isodrop_set_threads, context, -1);
    assert_ptr_equal(context, target->context);
    assert_int_equal(key.offset, 0);

    isodrop_close(NULL);
    assert_int_equal(isodrop_backend_of(NULL), ISODROP_AUTO);
    assert_int_equal(isodrop_device_of(NULL), -1);
    assert_string_equal(isodrop_device_name(NULL), "");
    assert_int_equal(isodrop_device_count((isodrop_backend)4), 0);
    static const char *const names[] = {"auto", "cpu", "cuda", "hip", "unknown"};
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_string_equal(isodrop_backend_name((isodrop_backend)i), names[i]);
}

static void *fail_in_thread(void *right) {
    *(bool *)right = strcmp(isodrop_last_error(), "") == 0 &&
                     was_refused(isodrop_synchronize(NULL), "isodrop_synchronize", "context", "");
    return NULL;
}

static void errors_belong_to_their_thread(test_target *target) {
    const isodrop_status status = isodrop_set_threads(target->context, -1);
    pthread_t thread;
    bool right = false;
    assert_int_equal(pthread_create(&thread, NULL, fail_in_thread, &right), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(right);
    assert_ok(isodrop_synchronize(target->context)); /* a success leaves the text alone */
    assert_true(was_refused(status, "isodrop_set_threads", "threads", "negative"));
}

static void memory_round_trip(test_target *target) {
    isodrop_context *context = target->context;
    char *device = device_blank(target, 7), text[8] = "";
    assert_int_equal((uintptr_t)device % 64, 0);
    assert_ok(isodrop_upload(context, device + 1, "drop", 5));
    assert_ok(isodrop_download(context, text, device, 7));
    assert_memory_equal(text, ((const uint8_t[]){IMAGE_BLANK, 'd', 'r', 'o', 'p', 0, IMAGE_BLANK}),
                        7);

    void *none = text;
    assert_ok(isodrop_alloc(context, 0, &none));
    assert_null(none);
    assert_ok(isodrop_free(context, NULL));
    assert_ok(isodrop_upload(context, NULL, NULL, 0));
    assert_ok(isodrop_download(context, NULL, NULL, 0));
    EXPECT_REFUSED("memory", "NULL", isodrop_alloc, context, 8, NULL);
    EXPECT_REFUSED("to", "NULL", isodrop_upload, context, NULL, text, 1);
    EXPECT_REFUSED("from_host", "NULL", isodrop_upload, context, device, NULL, 1);
    EXPECT_REFUSED("to_host", "NULL", isodrop_download, context, NULL, device, 1);
    EXPECT_REFUSED("from", "NULL", isodrop_download, context, text, NULL, 1);
}

static void failed_allocation(test_target *target) {
    static const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 63, SIZE_MAX / 16};
    /* A GPU's memory checker counts the runtime's own failure, at the last size, as an error. */
    const bool checked = test_is_quick() && target_is_gpu(target);
    for (size_t i = 0; i < LENGTH(sizes) && !(checked && i == LENGTH(sizes) - 1); i++) {
        void *memory = target;
        assert_int_equal(isodrop_alloc(target->context, sizes[i], &memory), ISODROP_ERROR_MEMORY);
        assert_ptr_equal(memory, target);
        assert_non_null(strstr(isodrop_last_error(), "isodrop_alloc: "));
        const test_case c = case_vector(OP_TRAIN, ISODROP_F32, 100); /* the context still works */
        expect_case(target, &c);
    }
}

static void tensor_constructors(test_target *target) {
    const isodrop_tensor made[] = {
        isodrop_vector(target, ISODROP_F16, 7),
        isodrop_matrix(target, ISODROP_U8, 3, 5, 9),
        isodrop_dense(target, ISODROP_F64, 3, (const int64_t[]){2, 3, 4}),
        isodrop_dense(target, ISODROP_I32, 0, NULL),
    };
    const isodrop_tensor expected[] = {
        {target, ISODROP_F16, 1, {7}, {1}, 0},
        {target, ISODROP_U8, 2, {3, 5}, {9, 1}, 0},
        {target, ISODROP_F64, 3, {2, 3, 4}, {12, 4, 1}, 0},
        {target, ISODROP_I32, 0, {0}, {0}, 0},
    };
    assert_memory_equal(made, expected, sizeof made);
}

const test_entry context_tests[] = {
    TEST(context_describes_itself, ON_BACKENDS),
    TEST(devices_out_of_range, ON_GPU),
    TEST(the_cpu_ignores_device_and_stream, ON_HOST),
    TEST(the_best_instruction_set_is_the_default, ON_HOST),
    TEST(environment_is_read_at_each_open, ON_HOST),
    TEST(null_and_unknown_arguments, ON_HOST),
    TEST(errors_belong_to_their_thread, ON_HOST),
    TEST(memory_round_trip, ON_BACKENDS),
    TEST(failed_allocation, ON_BACKENDS),
    TEST(tensor_constructors, ON_HOST),
    {0},
};
