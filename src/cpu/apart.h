/* Philox's primitives where each word of a block is in a vector of its own. rounds.h says what they
 * must do. The including file gives the simpler ones that portable.c describes. */

typedef struct pair {
    vec first, second;
} pair;

#define PIN_PAIR(p) PIN((p).first)

static inline pair pair_of(vec first, vec second) {
    return (pair){first, second};
}

static inline product multiply(pair a, uint32_t m, int step, const product *shelf) {
    (void)step, (void)shelf;
    return multiply_words(a.first, m);
}

/* The product comes last, so it waits for one operation and not two. */
static inline pair mix(product p, pair other, vec key, int step, const product *shelf) {
    (void)step, (void)shelf;
    return (pair){high_of(p) ^ (other.second ^ key), low_of(p)};
}

/* The back pair always comes from one more multiplication than the front one. So it alone has the
 * lanes in a product's order. */
static inline void split_blocks(vec words[4], pair front, pair back) {
    words[0] = front.first;
    words[1] = front.second;
    words[2] = unswap(back.first);
    words[3] = unswap(back.second);
}

static inline void store_blocks(uint32_t *to, pair front, pair back) {
    store_words(to, (vec[]){front.first, front.second, back.first, back.second});
}
