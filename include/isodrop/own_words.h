/* Private to <isodrop/streams.h>: how an element's own stream hands out its words.
 *
 * Block b of an element is the Philox block whose counter is the element's position, under the seed
 * key.seed + b * ISODROP_SEED_STEP_. */
#ifndef ISODROP_OWN_WORDS_H
#define ISODROP_OWN_WORDS_H

#include "philox.h"

/* What each block adds to the seed. Up to 2^32 such steps never bring a seed back to within 2^31 of
 * where it started, so the streams of nearby seeds do not meet. */
#define ISODROP_SEED_STEP_ ((isodrop_u64)0x59f355c1 << 32 | 0x1d75bda7)

/* Block 1 of an element makes its child key, and its stream starts at block 2. */
enum { ISODROP_CHILD_BLOCK_ = 1, ISODROP_FIRST_BLOCK_ = 2 };

/* 48 bytes of plain data, whose layout is the same in every release. */
typedef struct isodrop_stream {
    isodrop_key next_;    /* the seed, subsequence and counter of the next block */
    isodrop_words block_; /* the latest block */
    isodrop_u64 left_;    /* how many of its words are still to come */
} isodrop_stream;

ISODROP_INLINE isodrop_u64 isodrop_own_seed_(isodrop_u64 seed, isodrop_u64 block) {
    return seed + block * ISODROP_SEED_STEP_;
}

ISODROP_INLINE isodrop_stream isodrop_stream_from_(isodrop_key key, isodrop_u64 index,
                                                   isodrop_u64 block) {
    const isodrop_stream s = {
        {isodrop_own_seed_(key.seed, block), key.subsequence, key.offset + index},
        {{0, 0, 0, 0}},
        0};
    return s;
}

/* Takes the next `count` words, 1 to 4, and returns them as the first entries of the result. Philox
 * is called in only one place, which keeps the inlined code of a sampler short. */
ISODROP_INLINE isodrop_words isodrop_next_words_(isodrop_stream *s, isodrop_u32 count) {
    const isodrop_u32 left = (isodrop_u32)s->left_;
    const isodrop_words before = s->block_;
    if (left < count) {
        s->block_ = isodrop_philox(s->next_.seed, s->next_.subsequence, s->next_.offset);
        s->next_.seed += ISODROP_SEED_STEP_;
    }
    s->left_ = (left - count) & 3;
    if (left == 0)
        return s->block_;
    return isodrop_straddle_(before, s->block_, 4 - left);
}

#endif
