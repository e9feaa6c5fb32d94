/* The CPU backend: picks an instruction set, and divides a plan among OpenMP's threads.
 * It is compiled without vector flags, so that the choice itself runs anywhere. */
#include "config.h"

#include "../core/core.h"
#include "../core/element.h"
#include "../core/float_mode.h"
#include "cpu.h"

#include <stdlib.h>
#include <string.h>

typedef struct isa {
    const char *name;
    cpu_walk *walk;
    bool (*present)(void); /* NULL: not for this processor */
} isa;

static bool always(void) {
    return true;
}

#ifdef __x86_64__
/* The builtin also asks whether the OS saves the registers. Every processor with AVX2 has F16C. */
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

/* Best first. */
static const isa isas[] = {
#ifdef __x86_64__
    {"avx512", isodrop_walk_avx512, has_avx512},
    {"avx2", isodrop_walk_avx2, has_avx2},
#else
    {.name = "avx512"},
    {.name = "avx2"},
#endif
#ifdef __aarch64__
    {"neon", isodrop_walk_neon, always},
#else
    {.name = "neon"},
#endif
    {"portable", isodrop_walk_portable, always},
};

static isodrop_status cpu_count(int *devices, failure *why) {
    (void)why;
    *devices = 1;
    return ISODROP_OK;
}

static isodrop_status cpu_open(int device, target *target, failure *why) {
    (void)device;
    const char *wanted = getenv("ISODROP_CPU_ISA");
    const bool forced = wanted && *wanted;
    for (const isa *isa = isas; isa < isas + sizeof isas / sizeof *isas; isa++) {
        if (forced && strcmp(wanted, isa->name) != 0)
            continue;
        if (isa->present && isa->present()) {
            target->name = isa->name;
            target->state = isa;
            return ISODROP_OK;
        }
        if (forced)
            return FAIL(why, ISODROP_ERROR_UNAVAILABLE,
                        "ISODROP_CPU_ISA: this processor does not have %s", wanted);
    }
    return REFUSE(why, "ISODROP_CPU_ISA: \"%s\" is not portable, avx2, avx512 or neon", wanted);
}

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

enum {
    GRAIN = 16384,      /* the fewest elements that pay for waking a thread */
    MOST_THREADS = 1024 /* libgomp ends the process when it cannot start a thread */
};

/* libgomp hangs in a forked child unless it uses one thread. */
static bool forked;
static void note_fork(void) {
    forked = true;
}
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

static void walk_in_team(cpu_walk *walk, const plan *plan, int threads) {
    const uint64_t most_parts = plan->count / GRAIN;
    if (most_parts < 2 || forked)
        threads = 1;
    else if (threads == 0)
        threads = omp_get_max_threads();
    if (threads == 1) {
        walk(plan, 0, 1);
        return;
    }
    /* A smaller team for fewer parts would make libgomp end the threads it leaves out. */
#pragma omp parallel num_threads(threads < MOST_THREADS ? threads : MOST_THREADS)
    {
        const uint64_t team = (uint64_t)omp_get_num_threads(); /* 1 inside the caller's region */
        const uint64_t parts = team < most_parts ? team : most_parts;
        const uint64_t part = (uint64_t)omp_get_thread_num();
        float_mode workers;
        float_mode_enter(&workers);
        if (part < parts)
            walk(plan, part, parts);
        float_mode_leave(&workers);
    }
}
#else
static void walk_in_team(cpu_walk *walk, const plan *plan, int threads) {
    (void)threads;
    walk(plan, 0, 1);
}
#endif

static isodrop_status cpu_run(const target *target, const plan *given, failure *why) {
    (void)why;
    plan keyed;
    if (given->device_key) {
        keyed = *given;
        keyed.key = isodrop_key_add(given->key, *given->device_key);
        given = &keyed;
    }
    walk_in_team(((const isa *)target->state)->walk, given, target->threads);
    return ISODROP_OK;
}

static isodrop_status cpu_advance(const target *target, isodrop_key *generator, uint64_t count,
                                  isodrop_key *saved, failure *why) {
    (void)target, (void)why;
    advance_key(generator, count, saved);
    return ISODROP_OK;
}

static isodrop_status cpu_synchronize(const target *target, failure *why) {
    (void)target, (void)why;
    return ISODROP_OK;
}

static isodrop_status cpu_alloc(const target *target, size_t bytes, void **memory, failure *why) {
    (void)target;
    if (posix_memalign(memory, 64, bytes) != 0)
        return FAIL(why, ISODROP_ERROR_MEMORY, "bytes: cannot allocate %zu: out of memory", bytes);
    return ISODROP_OK;
}

static isodrop_status cpu_free(const target *target, void *memory, failure *why) {
    (void)target, (void)why;
    free(memory);
    return ISODROP_OK;
}

static isodrop_status cpu_copy(const target *target, void *to, const void *from, size_t bytes,
                               bool upload, failure *why) {
    (void)target, (void)upload, (void)why;
    memmove(to, from, bytes);
    return ISODROP_OK;
}

const backend isodrop_cpu_backend = {BACKEND_ABI,     cpu_count, cpu_open, cpu_run, cpu_advance,
                                     cpu_synchronize, cpu_alloc, cpu_free, cpu_copy};
