/* The random numbers of a run, from as few Philox blocks as its position allows. */
#ifndef ISODROP_GPU_DRAW_H
#define ISODROP_GPU_DRAW_H

#include "pack.h"

/* A key with its rounds worked out. */
struct Key {
    isodrop_key key;
    isodrop_schedule_ schedule;

    __host__ DEVICE explicit Key(isodrop_key key)
        : key(key), schedule(isodrop_schedule_of_(key.seed)) {}

    /* Which entry of its block an element has. */
    DEVICE uint32_t phase(uint64_t index) const { return uint32_t(key.offset + index) & 3; }

    DEVICE isodrop_words block(uint64_t index, int k) const {
        return isodrop_rounds_(&schedule, key.subsequence, isodrop_block_of(key, index, k));
    }
};

/* Word k of each slot, in groups of four. */
template <int N>
struct Words {
    static constexpr int blocks = (N + 3) / 4;
    isodrop_words groups[blocks + 1];

    template <class R>
    DEVICE Words(const Key &key, const R &run, int k) : groups{} {
        const uint64_t index = run.at[INDEX];
        const uint32_t phase = key.phase(index);
        UNROLLED(b, blocks) groups[b] = key.block(index + 4 * b, k);
        if (run.step[INDEX] == 0) {
            const uint32_t word = isodrop_pick_(groups[0], phase);
            UNROLLED(b, blocks) groups[b] = {{word, word, word, word}};
        } else if (phase) {
            if (int(phase) + run.end > 4 * blocks)
                groups[blocks] = key.block(index + 4 * blocks, k);
            UNROLLED(b, blocks) groups[b] = isodrop_straddle_(groups[b], groups[b + 1], phase);
        }
    }

    DEVICE uint32_t operator[](int i) const { return groups[i / 4].w[i % 4]; }
};

/* Bit i says whether slot i is kept; bits from run.end up are unspecified. At an odd position it
 * shifts the bits, which is cheaper than moving the words. */
template <int N, class R>
DEVICE uint32_t draw_keeps(const Key &key, const R &run, uint32_t threshold) {
    constexpr int blocks = (N + 3) / 4;
    const uint64_t index = run.at[INDEX];
    const uint32_t phase = key.phase(index);
    uint32_t dropped = 0;
    if (run.step[INDEX] != 0 && int(phase) + run.end > 4 * blocks)
        dropped = isodrop_add_dropped_(0, key.block(index + 4 * blocks, 0), threshold);
    UNROLLED(b, blocks)
    dropped = isodrop_add_dropped_(dropped, key.block(index + 4 * (blocks - 1 - b), 0), threshold);
    const uint32_t kept = ~dropped >> phase;
    return run.step[INDEX] != 0 ? kept : 0 - (kept & 1);
}

/* Four bits as four bytes of 0 or 1. */
DEVICE uint32_t spread_bits(uint32_t bits) {
    return (bits & 15) * 0x00204081 & 0x01010101;
}

#endif
