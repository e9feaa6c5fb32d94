/* A long run of small calls, each of which reads or overwrites what its neighbours use, mixed with
 * the application's kernels and copies. Any two that swap or overlap change the outcome. */
#ifndef TESTS_GPU_CHAIN_H
#define TESTS_GPU_CHAIN_H

#include <isodrop/isodrop.h>

enum { CHAIN_N = 5003, CHAIN_LINKS = 400 };

typedef struct {
    isodrop_key generator, saved;
    float sum[2][CHAIN_N], noise[CHAIN_N];
    uint8_t mask[(CHAIN_N + 7) / 8];
} chain;

/* Queues the chain that a seed names, on memory that starts as zeros. With a NULL context it works
 * the chain out on the host, with the reference. Returns the number of calls that failed. */
int chain_run(isodrop_context *context, void *stream, chain *memory, uint64_t seed);

#endif
