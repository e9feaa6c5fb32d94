/* What the examples share: stopping at an error, and a digest of their results. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <isodrop/isodrop.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void must(isodrop_status status) {
    if (status != ISODROP_OK) {
        fprintf(stderr, "%s\n", isodrop_last_error());
        exit(EXIT_FAILURE);
    }
}

/* A program that asks for ISODROP_AUTO should say so when it gets no GPU, and why. */
static inline void print_auto_reason(const isodrop_context *context) {
    if (*isodrop_auto_reason(context))
        puts(isodrop_auto_reason(context));
}

static inline void *host_alloc(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory) {
        perror("calloc");
        exit(EXIT_FAILURE);
    }
    return memory;
}

static inline void *device_alloc(isodrop_context *context, size_t bytes) {
    void *memory = NULL;
    must(isodrop_alloc(context, bytes, &memory));
    return memory;
}

/* A hash of n floats, the first of which has the global index `first`. It is a sum over the
 * elements, so the digests of a tensor's pieces add up to that of the whole. */
static inline uint64_t digest_of(const float *values, int64_t n, int64_t first) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < n; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        uint64_t hash = ((uint64_t)(first + i) << 32 | bits) * 0x9E3779B97F4A7C15U;
        hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15U;
        sum += hash ^ hash >> 32;
    }
    return sum;
}

#endif
