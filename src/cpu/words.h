/* Draws the words of the stream's blocks, by the loops of rounds.h. */
#include "body.h"
#include "rounds.h"

static const philox_loops own_loops = {batches, batches_with_stretches, batches_with_errands,
                                       replace_blocks};

static inline void generator_start(generator *g, const philox_loops *loops, isodrop_key key) {
    g->loops = loops;
    g->key = key;
    const isodrop_schedule_ schedule = isodrop_schedule_of_(key.seed);
    for (int i = 0; i < ISODROP_PHILOX_ROUNDS_; i++)
        for (int half = 0; half < 2; half++)
            g->round_keys[i][half] = broadcast(schedule.k[i][half]);
}

/* Draws the blocks that are left over, one chain at a time. It is not called through the table: a
 * single chain has no other work to do while avx512_intel.c's products pass through memory. */
NO_INLINE static void last_blocks(const generator *restrict g, uint64_t first, size_t count,
                                  uint32_t *restrict to, errands *pending) {
    errands e = *pending;
    const size_t done = store_chains(g, first, count, 1, to, &e, NULL);
    *pending = e;
    if (done < count) {
        /* One last block, as an odd offset adds: the scalar units are idle anyway. */
        const isodrop_words last = isodrop_philox(g->key.seed, g->key.subsequence, first + done);
        memcpy(to + 4 * done, &last, sizeof last);
    }
}

/* Writes `count` blocks that share the high half of their number. It may write up to LANES - 1
 * blocks more. */
ALWAYS_INLINE void consecutive_blocks(const generator *g, uint64_t first, size_t count,
                                      uint32_t *to, errands *pending) {
    size_t done = 0;
    if (fills(CHAINS, 0, count))
        done = pending->instead
                   ? g->loops->batches_with_stretches(g, first, count, to, pending->instead)
               : has_errands(pending) ? g->loops->batches_with_errands(g, first, count, to, pending)
                                      : g->loops->batches(g, first, count, to);
    if (done < count)
        last_blocks(g, first + done, count - done, to + 4 * done, pending);
}

/* Writes `count` consecutive blocks of word k, starting with the block that holds element `index`.
 * It may write up to LANES - 1 blocks more. */
static inline void blocks_along(const generator *g, uint64_t index, size_t count, int k,
                                uint32_t *to, errands *pending) {
    for (size_t done = 0; done < count;) {
        const uint64_t block = isodrop_block_of(g->key, index + 4 * done, k);
        const size_t before_carry = least(count - done, (uint64_t)UINT32_MAX + 1 - (uint32_t)block);
        consecutive_blocks(g, block, before_carry, to + 4 * done, pending);
        done += before_carry;
    }
}

/* Writes `depth` consecutive blocks of word k down each column of `rows`, starting with the block
 * that holds element starts[column]. */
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
    g->loops->replace_blocks(g, rows, width, depth, pending);
}
