/* Philox over many blocks at once: isodrop_philox, with vectors for words. */
#include "body.h"

#ifndef XOR3 /* a comes last from a multiplication, so it waits for one operation and not two */
#define XOR3(a, b, c) ((a) ^ ((b) ^ (c)))
#endif

enum { BATCH = CHAINS * LANES };

typedef struct generator {
    vec round_keys[ISODROP_PHILOX_ROUNDS_][2];
    isodrop_key key;
} generator;

static inline vec broadcast(uint32_t word) {
    return (vec){0} + word;
}

static inline void generator_start(generator *g, isodrop_key key) {
    g->key = key;
    const isodrop_schedule_ schedule = isodrop_schedule_of_(key.seed);
    for (int i = 0; i < ISODROP_PHILOX_ROUNDS_; i++)
        for (int half = 0; half < 2; half++)
            g->round_keys[i][half] = broadcast(schedule.k[i][half]);
}

/* Takes the halves of the block numbers in c[][0] and c[][1]. Words 2 and 3 always come from one
 * more multiplication than words 0 and 1, so they stay in multiply's lane order throughout. */
ALWAYS_INLINE void philox_chains(const generator *g, vec c[][4], int chains) {
#pragma GCC unroll 4
    for (int j = 0; j < chains; j++) {
        c[j][2] = broadcast((uint32_t)g->key.subsequence);
        c[j][3] = broadcast((uint32_t)(g->key.subsequence >> 32));
    }
#pragma GCC unroll 10
    for (int i = 0; i < ISODROP_PHILOX_ROUNDS_; i++) {
#pragma GCC unroll 4
        for (int j = 0; j < chains; j++) {
            vec p_high, p_low, q_high, q_low;
            multiply(c[j][0], ISODROP_PHILOX_M0_, &p_high, &p_low);
            multiply(c[j][2], ISODROP_PHILOX_M1_, &q_high, &q_low);
            c[j][0] = XOR3(q_high, c[j][1], g->round_keys[i][0]);
            c[j][1] = q_low;
            c[j][2] = XOR3(p_high, c[j][3], g->round_keys[i][1]);
            c[j][3] = p_low;
            if (i > 0) { /* left free, the constant half of two rounds is hoisted */
                PIN(c[j][0]);
                PIN(c[j][2]);
            }
        }
    }
}

ALWAYS_INLINE void store_chains(const generator *restrict g, uint32_t low, uint32_t high,
                                int chains, uint32_t *restrict to) {
    vec c[CHAINS][4];
#pragma GCC unroll 4
    for (int j = 0; j < chains; j++) {
        c[j][0] = lane_blocks + (low + (uint32_t)j * LANES);
        c[j][1] = broadcast(high);
    }
    philox_chains(g, c, chains);
#pragma GCC unroll 4
    for (int j = 0; j < chains; j++)
        store_blocks(to + (size_t)j * 4 * LANES, c[j]);
}

/* Writes `count` blocks that share the high half of their number, and up to LANES more. */
static void consecutive_blocks(const generator *restrict g, uint64_t first, size_t count,
                               uint32_t *restrict to) {
    const uint32_t low = (uint32_t)first, high = (uint32_t)(first >> 32);
    size_t done = 0;
    for (; done + BATCH - LANES + 1 < count; done += BATCH)
        store_chains(g, low + (uint32_t)done, high, CHAINS, to + 4 * done);
    for (; done + 1 < count; done += LANES)
        store_chains(g, low + (uint32_t)done, high, 1, to + 4 * done);
    if (done < count) { /* what an odd offset adds; the scalar units are idle anyway */
        const isodrop_words last = isodrop_philox(g->key.seed, g->key.subsequence, first + done);
        memcpy(to + 4 * done, &last, sizeof last);
    }
}

enum { ALONG_ROOM = SEGMENT + 4 * LANES + LINE / 4 };

/* Word k of `count` consecutive elements, made in a buffer of ALONG_ROOM. */
static inline const uint32_t *words_along(const generator *g, uint64_t index, size_t count, int k,
                                          uint32_t *buffer) {
    const size_t phase = (g->key.offset + index) & 3, blocks = divide_up(phase + count, 4);
    for (size_t done = 0; done < blocks;) {
        const uint64_t block = isodrop_block_of(g->key, index + 4 * done, k);
        const size_t before_carry =
            least(blocks - done, (uint64_t)UINT32_MAX + 1 - (uint32_t)block);
        consecutive_blocks(g, block, before_carry, buffer + 4 * done);
        done += before_carry;
    }
    return buffer + phase;
}

enum { ACROSS = 256, ACROSS_ROOM = (ACROSS + BATCH - 1) / BATCH * BATCH };

/* The blocks of word k for the elements `indices[i] + shift`. Entry e of the i-th block goes
 * to planes[e][i], so a lane is a channel, and channels-last data needs no transposition. */
static void blocks_across(const generator *restrict g, const uint64_t *indices, uint64_t shift,
                          size_t count, int k, uint32_t planes[restrict][ACROSS_ROOM]) {
    EACH(i, count) {
        const uint64_t block = isodrop_block_of(g->key, indices[i] + shift, k);
        planes[0][i] = (uint32_t)block;
        planes[1][i] = (uint32_t)(block >> 32);
    }
    for (size_t i = count; i % BATCH; i++)
        planes[0][i] = planes[1][i] = 0;
    for (size_t done = 0; done < count; done += BATCH) {
        vec c[CHAINS][4];
#pragma GCC unroll 4
        for (size_t j = 0; j < CHAINS; j++) {
            memcpy(&c[j][0], &planes[0][done + j * LANES], sizeof(vec));
            memcpy(&c[j][1], &planes[1][done + j * LANES], sizeof(vec));
        }
        philox_chains(g, c, CHAINS);
#pragma GCC unroll 16
        for (size_t i = 0; i < (size_t)4 * CHAINS; i++) {
            const size_t j = i / 4, e = i % 4;
            const vec entry = e < 2 ? c[j][e] : unswap(c[j][e]);
            memcpy(&planes[e][done + j * LANES], &entry, sizeof entry);
        }
    }
}
