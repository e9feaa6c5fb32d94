/* The thread's current driver context. This is for CUDA only: HIP has just a current device. */
#include "../driver.h"
#include "fixture.h"

#include <cudaTypedefs.h>
#include <pthread.h>

static CUcontext chosen;

static bool context_is_as_chosen(void) {
    CUcontext current = NULL;
    return DRIVER(cuCtxGetCurrent)(&current) == CUDA_SUCCESS && current == chosen;
}

static int faults_under_chosen_context(void) {
    const int faults = exercise_library(-1, true, context_is_as_chosen);
    return faults + exercise_library(0, true, context_is_as_chosen);
}

/* This comes first: the program has opened the backend, and done nothing else. */
static void no_context_appears_from_the_first_call_on(void **state) {
    (void)state;
    chosen = NULL;
    assert_true(context_is_as_chosen());
    assert_int_equal(faults_under_chosen_context(), 0);
}

static void the_runtimes_context_stays_current(void **state) {
    (void)state;
    assert_int_equal(DRIVER(cuCtxGetCurrent)(&chosen), CUDA_SUCCESS);
    assert_non_null(chosen);
    assert_int_equal(faults_under_chosen_context(), 0);
}

static void *run_fresh_thread(void *result) {
    const test_case c = case_vector(OP_TRAIN, ISODROP_F32, 1003);
    int *faults = result;
    /* Its first calls are on a context and a stream that another thread made. */
    *faults = UNLESS(check_case(&gpu, &c));
    *faults += UNLESS(context_is_as_chosen());
    *faults += faults_under_chosen_context();
    return NULL;
}

static void a_fresh_thread_is_left_with_no_context(void **state) {
    pthread_t thread;
    int faults = 0;
    (void)state;
    chosen = NULL;
    assert_int_equal(pthread_create(&thread, NULL, run_fresh_thread, &faults), 0);
    pthread_join(thread, NULL);
    assert_int_equal(faults, 0);
}

static void a_context_from_the_driver_api_stays_current(void **state) {
    /* By its versioned name, since cuCtxCreate's parameters differ among toolkits. */
    const PFN_cuCtxCreate_v3020 create = (PFN_cuCtxCreate_v3020)driver_symbol("cuCtxCreate_v2");
    CUcontext below = NULL, own = NULL;
    CUdevice device = 0;
    (void)state;
    assert_non_null(create);
    assert_int_equal(DRIVER(cuCtxGetCurrent)(&below), CUDA_SUCCESS);
    assert_int_equal(DRIVER(cuDeviceGet)(&device, 0), CUDA_SUCCESS);
    assert_int_equal(create(&own, 0, device), CUDA_SUCCESS);
    chosen = own;
    int faults = faults_under_chosen_context();

    /* A stream that is made now belongs to that context. */
    const test_case c = case_vector(OP_TRAIN, ISODROP_F32, 1003);
    const test_target outer = gpu;
    void *const outer_stream = gpu_stream;
    faults += gpu_set_up(NULL) || UNLESS(check_case(&gpu, &c));
    faults += gpu_tear_down(NULL);
    gpu = outer;
    gpu_stream = outer_stream;
    faults += UNLESS(context_is_as_chosen());

    /* Destroying it pops it, which shows that the rest of the stack is as it was. */
    assert_int_equal(DRIVER(cuCtxDestroy)(own), CUDA_SUCCESS);
    chosen = below;
    faults += UNLESS(context_is_as_chosen());
    assert_int_equal(faults + faults_under_chosen_context(), 0);
}

int all_tests(void) {
    const struct CMUnitTest context[] = {
        cmocka_unit_test(no_context_appears_from_the_first_call_on),
        STREAM_TEST(the_runtimes_context_stays_current),
        STREAM_TEST(a_fresh_thread_is_left_with_no_context),
        STREAM_TEST(a_context_from_the_driver_api_stays_current),
    };
    return cmocka_run_group_tests(context, NULL, NULL);
}
