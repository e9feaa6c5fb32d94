/* A call on the CPU keeps within the stack that the header states. */
#include "config.h"

#include "../runner/suite.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STATED = 128 << 10, STACK = 512 << 10, PAINT = 0x5c };

static unsigned char *stack;
static size_t deepest;

typedef struct errand {
    isodrop_context *context;
    const api_call *call;
    isodrop_status status;
    uintptr_t top;
} errand;

static void *run_errand(void *argument) {
    errand *errand = argument;
    errand->top = (uintptr_t)__builtin_frame_address(0);
    errand->status = call_invoke(errand->context, errand->call);
    return NULL;
}

/* In a thread whose stack is painted, so that the lowest byte that it wrote shows. */
static isodrop_status invoke_and_measure(isodrop_context *context, const api_call *call) {
    errand errand = {.context = context, .call = call};
    pthread_attr_t attributes;
    pthread_t thread;
    memset(stack, PAINT, STACK);
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstack(&attributes, stack, STACK), 0);
    assert_int_equal(pthread_create(&thread, &attributes, run_errand, &errand), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    pthread_attr_destroy(&attributes);
    const unsigned char *lowest = stack;
    while (*lowest == PAINT)
        lowest++;
    const size_t depth = errand.top - (uintptr_t)lowest;
    deepest = depth > deepest ? depth : deepest;
    return errand.status;
}

/* The statement is for builds that are optimised and not instrumented. */
static bool is_ordinary_build(void) {
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
    return false;
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || !defined(__OPTIMIZE__)
    return false;
#endif
    return true;
}

static void calls_fit_the_stated_stack(test_target *target) {
    static const char *const orders[] = {"012", "0p1p2s", "021"};
    if (!is_ordinary_build())
        skip();
    assert_int_equal(posix_memalign((void **)&stack, 1 << 16, STACK), 0);
    deepest = 0;
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (size_t i = 0; i < LENGTH(orders); i++) {
            test_case c = case_variant(variant, 3, (const int64_t[]){2, 17, 40});
            for (int role = 0; role < ROLE_COUNT; role++)
                if (role != ROLE_A)
                    case_lay_out(&c, role, orders[i]);
            c.invoke = invoke_and_measure;
            if (sampled(8))
                expect_case(target, &c);
        }
    free(stack);
    printf("deepest: %zu bytes\n", deepest);
    assert_in_range(deepest, 1024, STATED);
}

const test_entry stack_tests[] = {
    TEST(calls_fit_the_stated_stack, ON_CPU),
    {0},
};
