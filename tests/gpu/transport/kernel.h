/* The histories of examples/transport.h, on a GPU. */
#ifndef TESTS_TRANSPORT_KERNEL_H
#define TESTS_TRANSPORT_KERNEL_H

#include "../../../examples/transport.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    history own;
    particle heir; /* the secondary numbered own.secondaries, which every particle can name */
} transport_result;

/* Follows n particles in the device's memory, in one kernel on the default stream. */
void transport_kernel(const particle *particles, transport_result *results, int n);

#ifdef __cplusplus
}
#endif

#endif
