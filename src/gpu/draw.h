/* The random numbers of a run, from as few Philox blocks as its position allows. */
#ifndef ISODROP_GPU_DRAW_H
#define ISODROP_GPU_DRAW_H

#include "pack.h"

/* Word k of each slot, in groups of four. */
template <int N>
struct Words {
    static constexpr int blocks = (N + 3) / 4;
    isodrop_words groups[blocks + 1];

    DEVICE Words(isodrop_key key, const Run<false> &run, int k) : groups{} {
        const uint64_t index = run.at[INDEX];
        const uint32_t phase = uint32_t(key.offset + index) & 3;
        UNROLLED(b, blocks) groups[b] = isodrop_block(key, index + 4 * b, k);
        if (run.step[INDEX] == 0) {
            const uint32_t word = isodrop_pick_(groups[0], phase);
            UNROLLED(b, blocks) groups[b] = {{word, word, word, word}};
        } else if (phase) {
            if (int(phase) + run.end > 4 * blocks)
                groups[blocks] = isodrop_block(key, index + 4 * blocks, k);
            UNROLLED(b, blocks) groups[b] = isodrop_straddle_(groups[b], groups[b + 1], phase);
        }
    }

    DEVICE uint32_t operator[](int i) const { return groups[i / 4].w[i % 4]; }
};

/* Bit i says whether slot i is kept; bits from run.end up are unspecified. At an odd position it
 * shifts the bits, which is cheaper than moving the words. */
template <int N>
DEVICE uint32_t draw_keeps(isodrop_key key, const Run<false> &run, uint32_t threshold) {
    constexpr int blocks = (N + 3) / 4;
    const uint64_t index = run.at[INDEX];
    const uint32_t phase = uint32_t(key.offset + index) & 3;
    const auto block = [&](int b) {
        return isodrop_words_keep(isodrop_block(key, index + 4 * b, 0), threshold) << 4 * b;
    };
    uint32_t bits = 0;
    UNROLLED(b, blocks) bits |= block(b);
    if (run.step[INDEX] == 0)
        return 0 - (bits >> phase & 1);
    if (int(phase) + run.end > 4 * blocks)
        bits |= block(blocks);
    return bits >> phase;
}

/* Four bits as four bytes of 0 or 1. */
DEVICE uint32_t spread_bits(uint32_t bits) {
    return (bits & 15) * 0x00204081 & 0x01010101;
}

#endif
