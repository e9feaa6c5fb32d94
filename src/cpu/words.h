/* Philox over many blocks at once: isodrop_philox, with vectors for words. */
#include "body.h"
#include "errands.h"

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
ALWAYS_INLINE void philox_chains(const generator *g, vec c[][4], int chains, errands *e) {
    UNROLLED
    for (int j = 0; j < chains; j++) {
        c[j][2] = broadcast((uint32_t)g->key.subsequence);
        c[j][3] = broadcast((uint32_t)(g->key.subsequence >> 32));
    }
    const vec(*keys)[2] = g->round_keys;
    UNROLLED
    for (int i = 0; i < ISODROP_PHILOX_ROUNDS_; i++) {
        if (i == 2) /* or the later keys would be hoisted too, and so copied to the stack */
            __asm__ volatile("" : "+r"(keys));
        UNROLLED
        for (int j = 0; j < chains; j++) {
            vec p_high, p_low, q_high, q_low;
            multiply(c[j][0], ISODROP_PHILOX_M0_, &p_high, &p_low);
            multiply(c[j][2], ISODROP_PHILOX_M1_, &q_high, &q_low);
            c[j][0] = XOR3(q_high, c[j][1], keys[i][0]);
            c[j][1] = q_low;
            c[j][2] = XOR3(p_high, c[j][3], keys[i][1]);
            c[j][3] = p_low;
            if (i > 0) { /* left free, the constant half of two rounds is hoisted */
                PIN(c[j][0]);
                PIN(c[j][2]);
            }
            if (e && i > 1)
                run_errands(e, j % 2);
        }
    }
}

ALWAYS_INLINE void store_chains(const generator *restrict g, vec *low, uint32_t high, int chains,
                                uint32_t *restrict to, errands *e) {
    vec c[CHAINS][4];
    UNROLLED
    for (int j = 0; j < chains; j++) {
        c[j][0] = *low;
        *low += LANES;
        c[j][1] = broadcast(high);
    }
    philox_chains(g, c, chains, e);
    UNROLLED
    for (int j = 0; j < chains; j++)
        store_blocks(to + (size_t)j * 4 * LANES, c[j]);
}

/* Writes `count` blocks that share the high half of their number, and fewer than LANES more. */
NO_INLINE static void consecutive_blocks(const generator *restrict g, uint64_t first, size_t count,
                                         uint32_t *restrict to, errands *pending) {
    const uint32_t high = (uint32_t)(first >> 32);
    vec low = lane_blocks + (uint32_t)first;
    errands e = *pending; /* in registers */
    size_t done = 0;
    for (; done + BATCH - LANES + 1 < count && has_errands(&e); done += BATCH)
        store_chains(g, &low, high, CHAINS, to + 4 * done, &e);
    for (; done + BATCH - LANES + 1 < count; done += BATCH)
        store_chains(g, &low, high, CHAINS, to + 4 * done, NULL);
    for (; done + 1 < count; done += LANES)
        store_chains(g, &low, high, 1, to + 4 * done, &e);
    if (done < count) { /* what an odd offset adds; the scalar units are idle anyway */
        const isodrop_words last = isodrop_philox(g->key.seed, g->key.subsequence, first + done);
        memcpy(to + 4 * done, &last, sizeof last);
    }
    *pending = e;
}

/* Word k in `count` blocks, one after the other, from the one that holds element `index`. It may
 * write up to LANES - 1 blocks more. */
static inline void blocks_along(const generator *g, uint64_t index, size_t count, int k,
                                uint32_t *to, errands *pending) {
    for (size_t done = 0; done < count;) {
        const uint64_t block = isodrop_block_of(g->key, index + 4 * done, k);
        const size_t before_carry = least(count - done, (uint64_t)UINT32_MAX + 1 - (uint32_t)block);
        consecutive_blocks(g, block, before_carry, to + 4 * done, pending);
        done += before_carry;
    }
}

/* Blocks that are drawn across lie in rows of `width` words, a multiple of LANES. Each column is a
 * piece of the stream, so a block takes four rows. This is the next vector of blocks to make. */
typedef struct cursor {
    uint32_t *rows;
    size_t column, width;
} cursor;

/* Replaces the halves of blocks' numbers, in the first two of their rows, by their words. */
ALWAYS_INLINE void replace_chains(const generator *restrict g, cursor *at, int chains, errands *e) {
    vec c[CHAINS][4];
    uint32_t *places[CHAINS];
    UNROLLED
    for (int j = 0; j < chains; j++) {
        places[j] = at->rows + at->column;
        memcpy(&c[j][0], places[j], sizeof(vec));
        memcpy(&c[j][1], places[j] + at->width, sizeof(vec));
        at->column += LANES;
        if (at->column == at->width)
            *at = (cursor){at->rows + 4 * at->width, 0, at->width};
    }
    philox_chains(g, c, chains, e);
    UNROLLED
    for (size_t i = 0; i < (size_t)4 * chains; i++) {
        const size_t j = i / 4, entry = i % 4;
        const vec words = entry < 2 ? c[j][entry] : unswap(c[j][entry]);
        memcpy(places[j] + entry * at->width, &words, sizeof words);
    }
}

/* The same for `depth` blocks down each column. */
NO_INLINE static void replace_blocks(const generator *restrict g, uint32_t *rows, size_t width,
                                     size_t depth, errands *pending) {
    errands e = *pending;
    cursor at = {rows, 0, width};
    size_t left = depth * width / LANES;
    for (; left >= CHAINS && has_errands(&e); left -= CHAINS)
        replace_chains(g, &at, CHAINS, &e);
    for (; left >= CHAINS; left -= CHAINS)
        replace_chains(g, &at, CHAINS, NULL);
    for (; left; left--)
        replace_chains(g, &at, 1, &e);
    *pending = e;
}

/* Word k in `depth` blocks down each column, from the block that holds element starts[column]. */
static void blocks_across(const generator *restrict g, const uint64_t *starts, size_t width,
                          size_t depth, int k, uint32_t *rows, errands *pending) {
    const isodrop_key key = g->key;
    for (size_t b = 0; b < depth; b++) {
        uint32_t *low = rows + 4 * b * width, *high = low + width;
        EACH(i, width / LANES * LANES) {
            const uint64_t block = isodrop_block_of(key, starts[i] + 4 * b, k);
            low[i] = (uint32_t)block;
            high[i] = (uint32_t)(block >> 32);
        }
    }
    replace_blocks(g, rows, width, depth, pending);
}
