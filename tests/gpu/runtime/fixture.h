/* What the tests that use a vendor's runtime share. */
#ifndef TESTS_GPU_FIXTURE_H
#define TESTS_GPU_FIXTURE_H

#include "../test.h"
#include "app.h"

/* Each program defines this. It runs if the application's backend opens, before the application
 * has touched its runtime, and returns the number of failed tests. */
int all_tests(void);

/* In a STREAM_TEST: a new context, set to a new stream of the application's. */
extern test_target gpu;
extern void *gpu_stream;

int gpu_set_up(void **state);
int gpu_tear_down(void **state);
#define STREAM_TEST(test) cmocka_unit_test_setup_teardown(test, gpu_set_up, gpu_tear_down)

/* A call on vectors of n floats. x is ignored by an operation that has none. */
api_call call_on_floats(call_op op, isodrop_draw draw, float *x, float *out, int n);

/* Makes the call, or with a NULL context works it out with the reference. */
isodrop_status perform(isodrop_context *context, const api_call *call);

/* Makes every kind of call that reaches the runtime, also ones that fail if `with_failures`. After
 * each it asks `intact` whether the caller's state is as it was. Returns the number of faults. */
int exercise_library(int device, bool with_failures, bool (*intact)(void));

int graph_tests(void);
int stream_tests(void);
int memory_tests(void);
int caller_tests(void);
int philox_tests(void);

#endif
