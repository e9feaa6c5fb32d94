/* cmocka, and checks that let a test go on, so that one run on a GPU shows every failure. */
#ifndef TESTS_GPU_TEST_H
#define TESTS_GPU_TEST_H

#include "config.h"

#include "../support/check.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Each prints and gives 1 if it does not hold, and else 0. Any thread may use them. */
#define UNLESS(condition) unless(condition, #condition, __FILE__, __LINE__)
#define UNLESS_GIVES(expected, call) unless_gives(expected, call, #call, __FILE__, __LINE__)
#define UNLESS_OK(call) unless_gives(ISODROP_OK, call, #call, __FILE__, __LINE__)

#define assert_ok(call) assert_false(UNLESS_OK(call))

static inline int unless(bool holds, const char *text, const char *file, int line) {
    if (!holds)
        fprintf(stderr, "%s:%d: false: %s\n", file, line, text);
    return !holds;
}

static inline int unless_gives(isodrop_status expected, isodrop_status status, const char *text,
                               const char *file, int line) {
    if (status != expected)
        fprintf(stderr, "%s:%d: %s gave status %d, not %d (latest error: %s)\n", file, line, text,
                (int)status, (int)expected, isodrop_last_error());
    return status != expected;
}

/* Opens the target, or else skips or fails the running test. */
static inline void require_target(const char *name, test_target *target) {
    const target_outcome outcome = target_open(name, target);
    if (outcome == TARGET_SKIPPED)
        skip();
    assert_int_equal(outcome, TARGET_READY);
}

#endif
