/* Philox over many blocks at once: isodrop_philox, with vectors for words.
 *
 * A `pair` is the front two or the back two words of LANES blocks, in whatever form suits the
 * instruction set. apart.h has the usual form. The including file defines these primitives:
 *
 *   pair_of(first, second)              makes a pair
 *   multiply(pair, m, step, shelf)      the 64-bit `product` of its first word and m
 *   add_to(product, term)               adds a 64-bit number to a product
 *   mix(product, other, key,            the pair (high half ^ other's second word ^ key, low half)
 *       step, shelf)
 *   split_blocks(words, front, back)    puts each of the four words in a vector of its own
 *   store_blocks(to, front, back)       writes the blocks one after the other: see lane_blocks
 *   PIN_PAIR(pair)                      makes the compiler compute the pair at this place
 *
 * `step` and `shelf` are for a form that passes products through memory (avx512_intel.c). Round i
 * makes the front pair in step 2i, and the back pair in step 2i + 1. multiply is told the step that
 * made its pair, or GIVEN. `shelf` has room for the products of the chain's last four steps. */
#include "body.h"
#include "errands.h"

enum { GIVEN = -1 }; /* the step of a pair that pair_of made */

typedef struct philox_loops philox_loops;

typedef struct generator {
    vec round_keys[ISODROP_PHILOX_ROUNDS_][2];
    isodrop_key key;
    const philox_loops *loops;
} generator;

/* The loops of this file. They are called through a table, so that one compiled copy of the walks
 * can use either form of AVX-512's primitives. */
struct philox_loops {
    size_t (*batches)(const generator *g, uint64_t first, size_t count, uint32_t *to);
    size_t (*batches_with_stretches)(const generator *g, uint64_t first, size_t count, uint32_t *to,
                                     stretches *pending);
    size_t (*batches_with_errands)(const generator *g, uint64_t first, size_t count, uint32_t *to,
                                   errands *pending);
    void (*replace_blocks)(const generator *g, uint32_t *rows, size_t width, size_t depth,
                           errands *pending);
};

static inline vec broadcast(uint32_t word) {
    return (vec){0} + word;
}

/* A *chain* is LANES blocks on their way through the rounds. */
typedef struct chain {
    product first; /* the first round's product, from the low halves of the block numbers */
    pair front, back;
} chain;

/* The values that all chains of a loop start with. The loop keeps a local copy, which no store can
 * change. The compiler can then move out of the loop the parts of the first two rounds that are the
 * same for every block. */
enum { OPENING_ROUNDS = 2 };
typedef struct opening {
    pair back;
    vec keys[OPENING_ROUNDS][2];
} opening;

static inline opening opening_of(const generator *g) {
    const uint64_t subsequence = g->key.subsequence;
    const vec(*keys)[2] = g->round_keys;
    return (opening){
        pair_of(broadcast((uint32_t)subsequence), broadcast((uint32_t)(subsequence >> 32))),
        {{keys[0][0], keys[0][1]}, {keys[1][0], keys[1][1]}}};
}

/* Runs all the rounds on each chain. On entry, a chain needs `first`, and the high halves of its
 * block numbers as the second word of `front`. */
ALWAYS_INLINE void philox_chains(const generator *g, const opening *o, chain c[], int chains,
                                 errands *e, const stretches *s) {
    product shelves[CHAINS][4];
    /* The pointer is hidden from the compiler. It would otherwise move the loads of these keys out
     * of the loop too, and have to copy them to the stack. */
    const vec(*later_keys)[2] = g->round_keys;
    __asm__ volatile("" : "+r"(later_keys));
    UNROLLED
    for (int i = 0; i < ISODROP_PHILOX_ROUNDS_; i++) {
        const vec *keys = i < OPENING_ROUNDS ? o->keys[i] : later_keys[i];
        /* Local copies, so that the keys are not read again after each store. */
        const vec front_key = keys[0], back_key = keys[1];
        UNROLLED
        for (int j = 0; j < chains; j++) {
            const pair back = i ? c[j].back : o->back;
            const product p =
                i ? multiply(c[j].front, ISODROP_PHILOX_M0_, 2 * i - 2, shelves[j]) : c[j].first;
            const product q = multiply(back, ISODROP_PHILOX_M1_, 2 * i - 1, shelves[j]);
            c[j].front = mix(q, c[j].front, front_key, 2 * i, shelves[j]);
            c[j].back = mix(p, back, back_key, 2 * i + 1, shelves[j]);
            if (i > 0) { /* or the compiler would finish one chain before the next */
                PIN_PAIR(c[j].front);
                PIN_PAIR(c[j].back);
            }
            if (s && i > 1)
                ask_for_stretches(s, (i - 2) * chains + j);
            if (e && i > 1)
                run_errands(e, j % 2);
        }
    }
}

/* The chain of LANES consecutive blocks that share the high half of their number. */
static inline chain chain_from(uint64_t block) {
    const vec low = lane_blocks + (uint32_t)block, high = broadcast((uint32_t)(block >> 32));
    return (chain){.first = multiply(pair_of(low, high), ISODROP_PHILOX_M0_, GIVEN, NULL),
                   .front = pair_of(high, high)};
}

/* Whether the blocks that remain need that many more chains. A chain is not used for just one
 * block: last_blocks draws that one in scalar code. */
static inline bool fills(int chains, size_t done, size_t count) {
    return done + (size_t)(chains - 1) * LANES + 1 < count;
}

/* Draws consecutive blocks, `chains` chains at a time, and returns how many blocks it has written.
 * The first round's products of consecutive blocks are evenly spaced, so an addition replaces that
 * multiplication. */
ALWAYS_INLINE size_t store_chains(const generator *restrict g, uint64_t first, size_t count,
                                  int chains, uint32_t *restrict to, errands *e, stretches *s) {
    const opening o = opening_of(g);
    chain next = chain_from(first);
    size_t done = 0;
    while (fills(chains, done, count)) {
        chain c[CHAINS];
        UNROLLED
        for (int j = 0; j < chains; j++) {
            c[j] = next;
            next.first = add_to(next.first, (uint64_t)LANES * ISODROP_PHILOX_M0_);
        }
        philox_chains(g, &o, c, chains, e, s);
        if (s)
            pass_blocks(s, (size_t)chains * LANES);
        UNROLLED
        for (int j = 0; j < chains; j++, done += LANES)
            store_blocks(to + 4 * done, c[j].front, c[j].back);
    }
    return done;
}

/* Each kind of loop has a function of its own, so that a call sets up only the one that it runs. */
NO_INLINE static size_t batches(const generator *restrict g, uint64_t first, size_t count,
                                uint32_t *restrict to) {
    return store_chains(g, first, count, CHAINS, to, NULL, NULL);
}

NO_INLINE static size_t batches_with_one_stretch(const generator *restrict g, uint64_t first,
                                                 size_t count, uint32_t *restrict to,
                                                 const stretches *s) {
    stretches one = {{s->next[0]}, s->pace, 1}; /* a copy in registers, with a constant count */
    return store_chains(g, first, count, CHAINS, to, NULL, &one);
}

NO_INLINE static size_t batches_with_two_stretches(const generator *restrict g, uint64_t first,
                                                   size_t count, uint32_t *restrict to,
                                                   const stretches *s) {
    stretches two = {{s->next[0], s->next[1]}, s->pace, 2};
    return store_chains(g, first, count, CHAINS, to, NULL, &two);
}

static size_t batches_with_stretches(const generator *g, uint64_t first, size_t count, uint32_t *to,
                                     stretches *pending) {
    const size_t done = pending->count == 1
                            ? batches_with_one_stretch(g, first, count, to, pending)
                            : batches_with_two_stretches(g, first, count, to, pending);
    pass_blocks(pending, done);
    return done;
}

NO_INLINE static size_t batches_with_errands(const generator *restrict g, uint64_t first,
                                             size_t count, uint32_t *restrict to,
                                             errands *pending) {
    errands e = *pending; /* a copy in registers */
    const size_t done = store_chains(g, first, count, CHAINS, to, &e, NULL);
    *pending = e;
    return done;
}

/* Blocks that are drawn across (see draw.h) lie in rows of `width` words, a multiple of LANES. Each
 * column is a piece of the stream, so a block takes four rows. A cursor points at the next LANES
 * blocks to make. */
typedef struct cursor {
    uint32_t *rows;
    size_t column, width;
} cursor;

/* Replaces block numbers by the blocks' words. On entry, the first two of a block's four rows hold
 * the low and the high half of its number. */
ALWAYS_INLINE void replace_chains(const generator *restrict g, cursor *at, int chains, errands *e) {
    chain c[CHAINS];
    uint32_t *places[CHAINS];
    UNROLLED
    for (int j = 0; j < chains; j++) {
        places[j] = at->rows + at->column;
        vec low, high;
        memcpy(&low, places[j], sizeof low);
        memcpy(&high, places[j] + at->width, sizeof high);
        c[j].front = pair_of(low, high);
        c[j].first = multiply(c[j].front, ISODROP_PHILOX_M0_, GIVEN, NULL);
        at->column += LANES;
        if (at->column == at->width)
            *at = (cursor){at->rows + 4 * at->width, 0, at->width};
    }
    /* Made anew in each call. If it were kept across the caller's loop, it would be spilled to the
     * stack, and its loads would wait behind the output's stores. */
    const opening o = opening_of(g);
    philox_chains(g, &o, c, chains, e, NULL);
    vec words[CHAINS][4];
    UNROLLED
    for (int j = 0; j < chains; j++)
        split_blocks(words[j], c[j].front, c[j].back);
    /* One loop: given two nested ones, icx 2025.3 keeps only the last chain's stores. */
    UNROLLED
    for (size_t i = 0; i < (size_t)4 * chains; i++)
        memcpy(places[i / 4] + i % 4 * at->width, &words[i / 4][i % 4], sizeof(vec));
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
