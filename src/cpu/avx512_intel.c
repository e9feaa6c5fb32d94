/* Philox's primitives for AVX-512 on Intel's cores. The walks are those of avx512.c.
 *
 * Each round must move a product's high half down to the low half of its lane. A shuffle does that,
 * but it takes one of the two ports that these cores have for 512-bit arithmetic. A store followed
 * by a duplicating load does the same, and takes neither port. Stores are limited too, so three
 * products in four go through memory, and the fourth through a shuffle. rounds.h explains `step`
 * and `shelf`. */
#include "config.h"

#include "cpu.h"

#include "avx512.h"
#include "body.h"

/* Where half of a product is kept: in a register, in memory (the shelf), or in both. The next round
 * reads its high words, and the round after that its low words. */
typedef enum place { IN_REGISTER, IN_BOTH, ON_SHELF } place;

/* Keeping two rounds' products of all chains would fill every register, so half[1] of each is kept
 * only on the shelf. */
ALWAYS_INLINE place place_of(int step, int h) {
    static const place front_and_back[2][2] = {{IN_REGISTER, ON_SHELF}, {IN_BOTH, ON_SHELF}};
    /* The products of steps 0 and 3 are the same for consecutive blocks, so the compiler moves them
     * out of the loop, which it would not do with assembly. The product of step 1 is made before
     * the rounds begin. */
    return step < 2 || step == 3 ? IN_REGISTER : front_and_back[step % 2][h];
}

/* In assembly, or a compiler would turn the store and the load back into a shuffle. */
ALWAYS_INLINE void shelve(wide *to, wide words) {
    __asm__ volatile("vmovdqa64 %1, %0" : "=m"(*to) : "v"(words));
}

ALWAYS_INLINE wide load_high_twice(const wide *from) {
    wide words;
    __asm__ volatile("vmovshdup %1, %0" : "=v"(words) : "m"(*from));
    return words;
}

ALWAYS_INLINE wide load_low_twice(const wide *from) {
    wide words;
    __asm__ volatile("vmovsldup %1, %0" : "=v"(words) : "m"(*from));
    return words;
}

/* A pair whose XOR has not been done yet: it holds the arguments of the mix that made it, and the
 * next multiply does the XOR. That puts a round of other work between a product's store and its
 * load. `other` is the product of two steps earlier. Before the first round and after the last,
 * `own` alone is the finished pair. */
typedef struct pair {
    product own, other;
    vec key;
} pair;

#define PIN_PAIR(p) (void)(p) /* not needed: volatile assembly keeps its order */

ALWAYS_INLINE pair pair_of(vec first, vec second) {
    return (pair){.own = interleaved(first, second)};
}

ALWAYS_INLINE wide first_at_bottom(wide own, wide other, vec key, int step, const product *shelf,
                                   int h) {
    if (step < 0)
        return exchanged(own);
    const wide high = place_of(step, h) == IN_REGISTER ? exchanged(own)
                                                       : load_high_twice(&shelf[step % 4].half[h]);
    const wide low = place_of(step - 2, h) == ON_SHELF ? shelf[(step - 2) % 4].half[h] : other;
    return (wide)_mm512_ternarylogic_epi32((__m512i)high, (__m512i)key, (__m512i)low, XOR_OF_THREE);
}

ALWAYS_INLINE product multiply(pair a, uint32_t m, int step, const product *shelf) {
    return (product){
        {multiply_bottom(first_at_bottom(a.own.half[0], a.other.half[0], a.key, step, shelf, 0), m),
         multiply_bottom(first_at_bottom(a.own.half[1], a.other.half[1], a.key, step, shelf, 1),
                         m)}};
}

ALWAYS_INLINE wide mix_half(wide p, wide other, vec key, int step, product *shelf, int h) {
    if (step / 2 == ISODROP_PHILOX_ROUNDS_ - 1) {
        const bool is_stored = place_of(step - 2, h) != IN_REGISTER;
        return mix_on_top(
            p, is_stored ? load_low_twice(&shelf[(step - 2) % 4].half[h]) : exchanged(other), key);
    }
    if (place_of(step, h) != IN_REGISTER)
        shelve(&shelf[step % 4].half[h], p);
    return p;
}

ALWAYS_INLINE pair mix(product p, pair other, vec key, int step, product *shelf) {
    return (pair){{{mix_half(p.half[0], other.own.half[0], key, step, shelf, 0),
                    mix_half(p.half[1], other.own.half[1], key, step, shelf, 1)}},
                  other.own,
                  key};
}

ALWAYS_INLINE void split_blocks(vec words[4], pair front, pair back) {
    split_lanes(words, front.own, back.own);
}

ALWAYS_INLINE void store_blocks(uint32_t *to, pair front, pair back) {
    store_lanes(to, front.own, back.own);
}

#include "rounds.h"

const philox_loops isodrop_intel_loops = {batches, batches_with_stretches, batches_with_errands,
                                          replace_blocks};
