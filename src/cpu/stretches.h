/* Brings a segment's own memory into L1 while its words are drawn, a line for each line of words.
 *
 * Unlike errands, this needs no list and no test. So it pays even for lines that are in L2 already.
 * But it serves only contiguous operands, and only a long draw gives their lines time to arrive. */
#ifndef ISODROP_CPU_STRETCHES_H
#define ISODROP_CPU_STRETCHES_H

#include "body.h"

typedef struct stretches {
    uintptr_t next[2]; /* integers, since the last lines asked for may lie outside the tensor */
    size_t pace;       /* the bytes of each for a block drawn: at most a block's own size */
    int count;         /* 1 or 2 */
} stretches;

/* Philox takes 8 turns for each chain, which makes four vectors of words. */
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
