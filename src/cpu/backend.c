/* The CPU backend: picks an instruction set, and hands each plan to a team of threads.
 * It is compiled without vector flags, so that the choice itself runs anywhere. */
#include "config.h"

#include "../core/core.h"
#include "../core/element.h"
#include "cpu.h"
#include "team.h"

#include <stdlib.h>
#include <string.h>

typedef struct isa {
    const char *name;
    cpu_walk *walk;
    bool (*present)(void); /* NULL if this build is for another architecture */
    bool (*suits)(void);   /* if false, it is used only when asked for by name */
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

static bool is_intel(void) {
    return __builtin_cpu_is("intel");
}
#endif

/* Best first. */
static const isa isas[] = {
#ifdef __x86_64__
    {"avx512-intel", isodrop_walk_avx512_intel, has_avx512, is_intel},
    {"avx512", isodrop_walk_avx512, has_avx512, always},
    {"avx2", isodrop_walk_avx2, has_avx2, always},
#else
    {.name = "avx512-intel"},
    {.name = "avx512"},
    {.name = "avx2"},
#endif
#ifdef __aarch64__
    {"neon", isodrop_walk_neon, always, always},
#else
    {.name = "neon"},
#endif
    {"portable", isodrop_walk_portable, always, always},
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
        if (isa->present && isa->present() && (forced || isa->suits())) {
            target->name = isa->name;
            target->state = isa;
            return ISODROP_OK;
        }
        if (forced)
            return FAIL(why, ISODROP_ERROR_UNAVAILABLE,
                        "ISODROP_CPU_ISA: this processor does not have %s", wanted);
    }
    return REFUSE(
        why, "ISODROP_CPU_ISA: \"%s\" is not portable, avx2, avx512, avx512-intel or neon", wanted);
}

static isodrop_status cpu_run(const target *target, const plan *given, failure *why) {
    (void)why;
    plan keyed;
    if (given->device_key) {
        keyed = *given;
        keyed.key = isodrop_key_add(given->key, *given->device_key);
        given = &keyed;
    }
    isodrop_walk_in_team(((const isa *)target->state)->walk, given, target->threads);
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
