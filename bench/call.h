/* A case made concrete: tensors of one type and size in a machine's buffers. */
#ifndef BENCH_CALL_H
#define BENCH_CALL_H

#include "machine.h"

#define DROP_SHARE 0.1
#define CUT 0.25 /* the threshold */
#define LOW (-0.5)
#define HIGH 0.75 /* also the value of a fill */

/* out = a + b, out = a, or a fill, by which inputs are NULL. Everything is a multiple of 64. */
typedef struct plain_move {
    void *out;
    const void *a, *b;
    size_t bytes;
} plain_move;

typedef struct call {
    machine *on;
    const bench_case *what;
    int64_t elements;
    size_t bytes; /* read and written */
    isodrop_draw draw;
    isodrop_key whole_key; /* with the device key added */
    /* A tensor that the operation lacks has type 0. */
    isodrop_tensor x, residual, bias, y, mask;
    plain_move plain; /* moves as many bytes */

    /* Successive runs take successive slots of the buffers, so that none finds its data cached. */
    size_t slots, slot_bytes, mask_slot_bytes, next_slot;
    size_t x_start, y_start; /* bytes from a slot to element 0 */
} call;

/* The tensors have about `elements`: the layout's inner axes are never cut. */
bool call_prepare(call *c, machine *on, const bench_case *what, int type, int64_t elements,
                  bool rotate);

/* Points the tensors at the next slot. Buffers move when they grow, so it precedes every run. */
void call_advance(call *c);

runner call_isodrop;

/* The end of uniform-int's range: one that reads two words for I32, and four for I64. */
int64_t integer_bound(int type);

/* Grows a buffer, and refills it with random data. */
bool reserve(machine *on, int buffer, size_t bytes);
void release_buffers(machine *on);

#endif
