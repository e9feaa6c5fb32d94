/* The places where tests run: the CPU under each instruction set, CUDA and HIP.
 *
 *   ISODROP_TEST_ONLY=avx2,cuda   runs these targets and skips the others
 *   ISODROP_TEST_REQUIRE=cuda     fails, instead of skipping, if one of these is missing
 *   ISODROP_TEST_QUICK=1          cuts repetitions and skips the giant tensors, for slow tools */
#ifndef TESTS_SUPPORT_TARGET_H
#define TESTS_SUPPORT_TARGET_H

#include <isodrop/isodrop.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* "host", "portable", "avx2", "avx512", "avx512-intel", "neon", "cuda", "hip". The host stands for
 * tests that need no particular backend, and is the CPU with its best instruction set. */
enum { TARGET_COUNT = 8 };
extern const char *const target_names[TARGET_COUNT];

/* These are also exit statuses, as Automake reads them. */
typedef enum target_outcome {
    TARGET_READY = 0,
    TARGET_FAILED = 1,
    TARGET_SKIPPED = 77
} target_outcome;

/* One thread uses a target at a time. Others copy the first two fields and zero the rest. */
typedef struct test_target {
    const char *name;
    isodrop_context *context;
    void *arena; /* kept between cases, as allocation is slow on a GPU */
    size_t capacity;
} test_target;

/* Prints why, unless the target is ready. It changes the environment, so start no threads first. */
target_outcome target_open(const char *name, test_target *target);
void target_close(test_target *target);

bool target_is_gpu(const test_target *target);

/* At least this much of the target's memory, until the next call; NULL if there is none. */
void *target_arena(test_target *target, size_t bytes);

bool test_is_quick(void);

#ifdef __cplusplus
}
#endif

#endif
