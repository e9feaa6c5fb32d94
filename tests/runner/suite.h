/* What the suite's files share. Each file exports one list of tests, which suite.c runs. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include "../support/check.h"
#include "../support/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Places in the stream of key 0, 0 where the top 24 bits of the word are all 0, and all 1. */
enum { ZERO_POSITION = 59535980, LARGEST_POSITION = 44126575 };

enum { ON_HOST = 1, ON_CPU = 2, ON_GPU = 4, ON_BACKENDS = ON_CPU | ON_GPU };

/* A list of these ends with {0}. */
typedef struct test_entry {
    const char *name;
    void (*run)(test_target *target);
    unsigned where;
} test_entry;

#define TEST(function, where)                                                                      \
    { #function, function, where }

extern const test_entry accuracy_tests[], distribution_tests[], id_tests[], rounding_tests[];
extern const test_entry categorical_tests[], hat_tests[], law_tests[], permutation_tests[],
    sampler_tests[], stream_tests[];
extern const test_entry caller_tests[], compatibility_tests[], context_tests[], dense_tests[],
    device_key_tests[], dlpack_tests[], kernel_tests[], known_answer_tests[], large_tests[],
    layout_tests[], overlap_tests[], philox_header_tests[], property_tests[], recipe_tests[],
    refusal_tests[], report_tests[], segment_tests[], stack_tests[], statistics_tests[],
    value_tests[];

/* These fail the test, but let it go on for a few more failures, so that one run shows a pattern.
 * Like cmocka's assertions, they are for the main thread only. */
void expect(bool right);
bool expect_case(test_target *target, const test_case *c);
bool expect_image(test_target *target, const case_image *image);

#define assert_ok(call) assert_ok_at(call, __FILE__, __LINE__)
void assert_ok_at(isodrop_status status, const char *file, int line);

/* Whether a call was refused with "function: argument: ..." and a cause that holds the given word.
 * If not, it prints why. Where either of two arguments may be blamed, list both, as "x|y". */
bool was_refused(isodrop_status status, const char *function, const char *argument,
                 const char *cause);

#define EXPECT_REFUSED(argument, cause, function, ...)                                             \
    expect(was_refused(function(__VA_ARGS__), #function, argument, cause))

/* The same for a case, which must also write nothing. */
void expect_refusal(test_target *target, const test_case *c, const char *argument,
                    const char *cause);

/* Memory that lasts until the test ends. New device memory is full of IMAGE_BLANK. */
void *host_blank(size_t bytes);
void *host_copy(test_target *target, const void *device, size_t bytes);
void *device_blank(test_target *target, size_t bytes);
void *device_copy(test_target *target, const void *host, size_t bytes);

/* A vector in new device memory: blank, or with one value throughout. */
isodrop_tensor blank_vector(test_target *target, int dtype, int64_t n);
isodrop_tensor constant_vector(test_target *target, int dtype, int64_t n, double value);

/* A host copy of the bytes that a tensor with no negative stride spans. */
void *fetch(test_target *target, const isodrop_tensor *tensor);

/* Gives a vector's elements one number, so that any usual p keeps all of them, or drops all. */
void share_one_number(test_case *c, bool kept);

/* False for a long gamma, beta, count or permutation in a quick run, where an emulator would take
 * too long over it. expect_case passes over such a case. */
bool affordable(const test_case *c);

/* Always true in a full run, and true once in n times in a quick one. */
bool sampled(int n);

#endif
