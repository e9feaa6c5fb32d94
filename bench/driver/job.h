/* A case made concrete: a call of one type and size, on tensors in a machine's buffers. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include "machine.h"

#define DROP_SHARE 0.1

/* The baseline for a job's memory traffic: out = a + b, or out = a if b is NULL, or a fill if both
 * are. The addresses and the size are multiples of 64. */
typedef struct plain_move {
    void *out;
    const void *a, *b;
    size_t bytes;
} plain_move;

typedef struct job {
    machine *on;
    const bench_case *what;
    int64_t elements;
    size_t bytes; /* read and written */
    api_call call;
    isodrop_key whole_key; /* with the device key added */
    plain_move plain;      /* moves as many bytes */

    /* Successive runs take successive slots of the buffers, so that none finds its data cached. */
    size_t slots, next_slot, slot_bytes[ROLE_COUNT];
    size_t start[ROLE_COUNT]; /* bytes from a slot to element 0 */
} job;

static inline const isodrop_tensor *job_x(const job *j) {
    return &j->call.tensor[ROLE_X];
}

static inline const isodrop_tensor *job_out(const job *j) {
    return &j->call.tensor[ROLE_OUT];
}

/* The tensors get only about `elements` elements, since the layout's inner axes keep their
 * lengths. */
bool job_prepare(job *j, machine *on, const bench_case *what, int type, int64_t elements,
                 bool rotate);

/* Points the tensors at the next slot. Call it before every run, since buffers move when they
 * grow. */
void job_advance(job *j);

runner job_isodrop;

/* Grows a buffer, and refills it with random data. */
bool reserve(machine *on, int buffer, size_t bytes);
void release_buffers(machine *on);

#endif
