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

/* A key for the elements from `first` on, while their block numbers share a high half. Indices
 * count from there, in multiples of 4. It saves the 64-bit arithmetic, and a part of two rounds. */
struct NearKey {
    const Key &far;
    uint64_t first;
    bool in_phase; /* `first` is known to start a block */

    DEVICE bool reaches(uint32_t count) const {
        return uint32_t(isodrop_block_of(far.key, first, 0)) < UINT32_MAX - count;
    }

    DEVICE uint32_t phase(uint64_t) const { return in_phase ? 0 : far.phase(first); }

    DEVICE isodrop_words block(uint64_t index, int k) const {
        const uint64_t base = isodrop_block_of(far.key, first, k);
        const uint32_t low = uint32_t(base) + uint32_t(index / 4);
        return isodrop_rounds_(&far.schedule, far.key.subsequence, base >> 32 << 32 | low);
    }
};

/* Word k of each slot, in groups of four. */
template <int N>
struct Words {
    static constexpr int blocks = (N + 3) / 4;
    isodrop_words groups[blocks + 1];

    template <class K, class R>
    DEVICE Words(const K &key, const R &run, int k) : groups{} {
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

/* Shifts `kept` up, and adds a bit for each element of some blocks, from that of `index` on. The
 * test is isodrop_word_keeps with the threshold moved up to meet the word, which 0 does not
 * survive. */
template <int Blocks, class K>
DEVICE uint32_t append_keeps(uint32_t kept, const K &key, uint64_t index, uint32_t threshold) {
    UNROLLED(b, Blocks) {
        const isodrop_words w0 = key.block(index + 4 * (Blocks - 1 - b), 0);
        UNROLLED(i, 4) kept = vendor::append_above(kept, w0.w[3 - i], (threshold << 8) - 1);
    }
    return threshold ? kept : UINT32_MAX;
}

/* Bit i says whether slot i is kept; bits from run.end up are unspecified. At an odd position it
 * shifts the bits, which is cheaper than moving the words. */
template <int N, class K, class R>
DEVICE uint32_t draw_keeps(const K &key, const R &run, uint32_t threshold) {
    constexpr int blocks = (N + 3) / 4;
    const uint64_t index = run.at[INDEX];
    const uint32_t phase = key.phase(index);
    if (run.step[INDEX] == 0)
        return 0 -
               uint32_t(isodrop_word_keeps(isodrop_pick_(key.block(index, 0), phase), threshold));
    uint32_t kept = 0;
    if (int(phase) + run.end > 4 * blocks)
        kept = append_keeps<1>(0, key, index + 4 * blocks, threshold);
    return append_keeps<blocks>(kept, key, index, threshold) >> phase;
}

/* Four bits as four bytes of 0 or 1. */
DEVICE uint32_t spread_bits(uint32_t bits) {
    return (bits & 15) * 0x00204081 & 0x01010101;
}

#endif
