/* What the two forms of Philox for AVX-512 share: avx512.c and avx512_intel.c.
 *
 * A pair's two words share a 64-bit lane, and lie as they do in the product that they come from:
 * the first word is the high half ("on top"). Of every four lanes of a vec, half[0] has the first
 * two and half[1] the other two. */
#include <immintrin.h>

typedef uint32_t vec __attribute__((vector_size(64)));
enum { LANES = 16, CHAINS = 4 };

static const vec lane_blocks = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};

#define SHUFFLE(a, b, order) (vec) _mm512_shuffle_ps((__m512)(a), (__m512)(b), order)
#define UNPACK(half, bits, a, b) (vec) _mm512_unpack##half##_epi##bits((__m512i)(a), (__m512i)(b))

#include "x86.h"

/* The loops of rounds.h, as avx512_intel.c compiles them. */
extern const struct philox_loops isodrop_intel_loops;

static inline product interleaved(vec first, vec second) {
    return (product){{(wide)UNPACK(lo, 32, second, first), (wide)UNPACK(hi, 32, second, first)}};
}

static inline wide exchanged(wide words) {
    return (wide)_mm512_shuffle_epi32((__m512i)words, _MM_PERM_CDAB);
}

static inline wide multiply_bottom(wide words, uint32_t m) {
    return (wide)_mm512_mul_epu32((__m512i)words, _mm512_set1_epi32((int)m));
}

enum { XOR_OF_THREE = 0x96 };

/* Turns a product into the next pair. `seconds` has the other pair's second words in the high half
 * of each lane. */
static inline wide mix_on_top(wide p, wide seconds, vec key) {
    enum { top_words = 0xaaaa };
    return (wide)_mm512_mask_ternarylogic_epi32((__m512i)p, top_words, (__m512i)seconds,
                                                (__m512i)key, XOR_OF_THREE);
}

static inline void split_lanes(vec words[4], product front, product back) {
    words[0] = SHUFFLE(front.half[0], front.half[1], 0xdd);
    words[1] = SHUFFLE(front.half[0], front.half[1], 0x88);
    words[2] = SHUFFLE(back.half[0], back.half[1], 0xdd);
    words[3] = SHUFFLE(back.half[0], back.half[1], 0x88);
}

static inline void store_lanes(uint32_t *to, product front, product back) {
#pragma GCC unroll 2
    for (size_t h = 0; h < 2; h++) {
        _mm512_storeu_si512(to + 2 * h * LANES,
                            (__m512i)SHUFFLE(front.half[h], back.half[h], 0x11));
        _mm512_storeu_si512(to + (2 * h + 1) * LANES,
                            (__m512i)SHUFFLE(front.half[h], back.half[h], 0xbb));
    }
}

static inline void stream_line(void *to, const void *from) {
    _mm512_stream_si512(to, _mm512_loadu_si512(from));
}
