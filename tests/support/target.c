#include "config.h"

#include "target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const target_names[TARGET_COUNT] = {"host",         "portable", "avx2", "avx512",
                                                "avx512-intel", "neon",     "cuda", "hip"};

/* The bit of the target whose name is the first `length` characters of text, or UNKNOWN. */
enum { UNKNOWN = 1 << TARGET_COUNT };
static unsigned bit_of(const char *text, size_t length) {
    for (int i = 0; i < TARGET_COUNT; i++)
        if (strlen(target_names[i]) == length && strncmp(target_names[i], text, length) == 0)
            return 1U << i;
    return UNKNOWN;
}

static unsigned listed_in(const char *variable) {
    unsigned set = 0;
    for (const char *list = getenv(variable); list && *list; list += *list == ',') {
        const size_t length = strcspn(list, ",");
        set |= bit_of(list, length);
        list += length;
    }
    return set;
}

target_outcome target_open(const char *name, test_target *target) {
    const unsigned own = bit_of(name, strlen(name));
    const unsigned only = listed_in("ISODROP_TEST_ONLY");
    const unsigned required = listed_in("ISODROP_TEST_REQUIRE");
    *target = (test_target){.name = name};
    if ((own | only | required) & UNKNOWN) {
        printf("FAIL %s: ISODROP_TEST_ONLY and ISODROP_TEST_REQUIRE take a comma list of:", name);
        for (int i = 0; i < TARGET_COUNT; i++)
            printf(" %s", target_names[i]);
        printf("\n");
        return TARGET_FAILED;
    }
    if (only && !(only & own)) {
        printf("SKIP %s: not in ISODROP_TEST_ONLY\n", name);
        return TARGET_SKIPPED;
    }

    isodrop_backend backend = ISODROP_CPU;
    if (strcmp(name, "cuda") == 0)
        backend = ISODROP_CUDA;
    else if (strcmp(name, "hip") == 0)
        backend = ISODROP_HIP;
    unsetenv("ISODROP_CPU_ISA");
    if (backend == ISODROP_CPU && strcmp(name, "host") != 0)
        setenv("ISODROP_CPU_ISA", name, 1);
    const isodrop_status status = isodrop_open(backend, -1, &target->context);
    unsetenv("ISODROP_CPU_ISA");
    if (status == ISODROP_OK)
        return TARGET_READY;
    const bool excused = status == ISODROP_ERROR_UNAVAILABLE && !(required & own);
    printf("%s %s: %s\n", excused ? "SKIP" : "FAIL", name, isodrop_last_error());
    return excused ? TARGET_SKIPPED : TARGET_FAILED;
}

void target_close(test_target *target) {
    if (target->arena)
        isodrop_free(target->context, target->arena);
    isodrop_close(target->context);
    *target = (test_target){0};
}

bool target_is_gpu(const test_target *target) {
    return isodrop_backend_of(target->context) != ISODROP_CPU;
}

void *target_arena(test_target *target, size_t bytes) {
    if (bytes > target->capacity) {
        const size_t capacity = bytes + bytes / 8 + (1 << 20);
        isodrop_free(target->context, target->arena);
        target->arena = NULL;
        target->capacity =
            isodrop_alloc(target->context, capacity, &target->arena) == ISODROP_OK ? capacity : 0;
    }
    return target->arena;
}

bool test_is_quick(void) {
    const char *quick = getenv("ISODROP_TEST_QUICK");
    return quick && *quick && strcmp(quick, "0") != 0;
}
