/* What a backend gives the core. */
#ifndef ISODROP_CORE_BACKEND_H
#define ISODROP_CORE_BACKEND_H

#include "failure.h"
#include "plan.h"

/* The core loads only a module with the same number, so only one of the same release. Within a
 * release, raise the last byte with any change to this file, or to plan.h and what it includes. */
#define BACKEND_ABI                                                                                \
    (ISODROP_VERSION_MAJOR << 24 | ISODROP_VERSION_MINOR << 16 | ISODROP_VERSION_PATCH << 8 | 3U)

/* Where work runs: the backend's part of a context. */
typedef struct target {
    int device;
    const char *name;
    const void *state; /* the backend's own; it lives as long as the process */
    void *stream;
    int threads;
} target;

typedef struct backend {
    uint32_t abi; /* must stay the first field, so that any release can read it */
    isodrop_status (*count)(int *devices, failure *why);
    /* Sets the target's device, name and state. */
    isodrop_status (*open)(int device, target *target, failure *why);
    isodrop_status (*run)(const target *target, const plan *plan, failure *why);
    isodrop_status (*advance)(const target *target, isodrop_key *generator, uint64_t count,
                              isodrop_key *saved, failure *why);
    isodrop_status (*synchronize)(const target *target, failure *why);
    isodrop_status (*alloc)(const target *target, size_t bytes, void **memory, failure *why);
    isodrop_status (*free)(const target *target, void *memory, failure *why);
    isodrop_status (*copy)(const target *target, void *to, const void *from, size_t bytes,
                           bool upload, failure *why);
} backend;

#endif
