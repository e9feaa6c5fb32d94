/* The primitives of rounds.h, for instruction sets that keep each word of a block in a separate
 * vector. rounds.h says what they must do. They are built from the simpler ones that portable.c
 * describes, which the including file must define. */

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

/* The product is xored in last, since it is ready last. The result then follows it by one
 * operation, and not two. */
static inline pair mix(product p, pair other, vec key, int step, const product *shelf) {
    (void)step, (void)shelf;
    return (pair){high_of(p) ^ (other.second ^ key), low_of(p)};
}

/* high_of and low_of may swap lanes, and a second multiplication swaps them back. After the last
 * round only the back pair is left with swapped lanes, so only it needs unswap. */
static inline void split_blocks(vec words[4], pair front, pair back) {
    words[0] = front.first;
    words[1] = front.second;
    words[2] = unswap(back.first);
    words[3] = unswap(back.second);
}

static inline void store_blocks(uint32_t *to, pair front, pair back) {
    store_words(to, (vec[]){front.first, front.second, back.first, back.second});
}
