/* *Stretches* are the contiguous memory of the current segment's input and output. They are
 * prefetched into L1 while the segment's words are drawn, one cache line for each line of words.
 *
 * Unlike errands, this needs no list and no test at run time, so it pays even for lines that are
 * already in L2. But it serves only contiguous operands, and only a long segment draws for long
 * enough that the lines arrive in time. */
#ifndef ISODROP_CPU_STRETCHES_H
#define ISODROP_CPU_STRETCHES_H

#include "body.h"

typedef struct stretches {
    uintptr_t next[2]; /* integers, since the last lines prefetched may lie outside the tensor */
    size_t pace;       /* bytes that each stretch advances for a block drawn: at most 16 */
    int count;         /* 1 or 2 */
} stretches;

/* Philox calls this 8 times for each chain, with consecutive values of `turn`. A chain makes four
 * vectors of words, so each of the two stretches gets one call for each vector. */
ALWAYS_INLINE void ask_for_stretches(const stretches *s, int turn) {
    const size_t offset = (size_t)turn / 2 * sizeof(vec);
    if (turn % 2 < s->count && offset % LINE == 0)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        __builtin_prefetch((const void *)(s->next[turn % 2] + offset), 0, 3 /* into L1 */);
}

ALWAYS_INLINE void pass_blocks(stretches *s, size_t blocks) {
    s->next[0] += blocks * s->pace;
    s->next[1] += blocks * s->pace;
}

#endif
