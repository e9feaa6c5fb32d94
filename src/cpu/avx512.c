/* The primitives for AVX-512 F, BW, DQ and VL. portable.c says what each must do. */
#include "config.h"

#include "cpu.h"

#include <immintrin.h>

#define WALK isodrop_walk_avx512

typedef uint32_t vec __attribute__((vector_size(64)));
enum { LANES = 16, CHAINS = 4 };

static const vec lane_blocks = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};

#define SHUFFLE(a, b, order) (vec) _mm512_shuffle_ps((__m512)(a), (__m512)(b), order)
#define UNPACK(half, bits, a, b) (vec) _mm512_unpack##half##_epi##bits((__m512i)(a), (__m512i)(b))

#include "x86.h"

/* A pair's two words share a 64-bit lane, and lie as in the product that they come from: the first
 * word on top. So a product is never taken apart, and a masked XOR makes it the next pair. Of every
 * four lanes of a vec, half[0] has the first two and half[1] the others. */
typedef product pair;

#define PIN_PAIR(p) __asm__ volatile("" : "+v"((p).half[0]), "+v"((p).half[1]))

static inline pair pair_of(vec first, vec second) {
    return (pair){{(wide)UNPACK(lo, 32, second, first), (wide)UNPACK(hi, 32, second, first)}};
}

/* It moves both words to where the next round wants them, so multiply and mix share one. */
static inline __m512i exchanged(wide words) {
    return _mm512_shuffle_epi32((__m512i)words, _MM_PERM_CDAB);
}

static inline product multiply(pair a, uint32_t m) {
    const __m512i factor = _mm512_set1_epi32((int)m);
    return (product){{(wide)_mm512_mul_epu32(exchanged(a.half[0]), factor),
                      (wide)_mm512_mul_epu32(exchanged(a.half[1]), factor)}};
}

static inline wide mix_half(wide p, wide other, vec key) {
    enum { top_words = 0xaaaa, xor_of_three = 0x96 };
    return (wide)_mm512_mask_ternarylogic_epi32((__m512i)p, top_words, exchanged(other),
                                                (__m512i)key, xor_of_three);
}

static inline pair mix(product p, pair other, vec key) {
    return (pair){
        {mix_half(p.half[0], other.half[0], key), mix_half(p.half[1], other.half[1], key)}};
}

static inline void split_blocks(vec words[4], pair front, pair back) {
    words[0] = SHUFFLE(front.half[0], front.half[1], 0xdd);
    words[1] = SHUFFLE(front.half[0], front.half[1], 0x88);
    words[2] = SHUFFLE(back.half[0], back.half[1], 0xdd);
    words[3] = SHUFFLE(back.half[0], back.half[1], 0x88);
}

static inline void store_blocks(uint32_t *to, pair front, pair back) {
#pragma GCC unroll 2
    for (size_t h = 0; h < 2; h++) {
        _mm512_storeu_si512(to + 2 * h * LANES,
                            (__m512i)SHUFFLE(front.half[h], back.half[h], 0x11));
        _mm512_storeu_si512(to + (2 * h + 1) * LANES,
                            (__m512i)SHUFFLE(front.half[h], back.half[h], 0xbb));
    }
}

static inline void store_parts(char *to, ptrdiff_t apart, vec v) {
    _mm_storeu_si128((__m128i_u *)to, _mm512_castsi512_si128((__m512i)v));
    _mm_storeu_si128((__m128i_u *)(to + apart), _mm512_extracti32x4_epi32((__m512i)v, 1));
    _mm_storeu_si128((__m128i_u *)(to + 2 * apart), _mm512_extracti32x4_epi32((__m512i)v, 2));
    _mm_storeu_si128((__m128i_u *)(to + 3 * apart), _mm512_extracti32x4_epi32((__m512i)v, 3));
}

static inline void widen_f16(float *to, const uint16_t *from) {
    _mm512_storeu_ps(to, _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)from)));
}

static inline void narrow_f16(uint16_t *to, const float *from) {
    _mm256_storeu_si256((__m256i_u *)to, _mm512_maskz_cvtps_ph(0xffff, _mm512_loadu_ps(from),
                                                               _MM_FROUND_TO_NEAREST_INT));
}

static inline void stream_line(void *to, const void *from) {
    _mm512_stream_si512(to, _mm512_loadu_si512(from));
}

#include "walks.h"
