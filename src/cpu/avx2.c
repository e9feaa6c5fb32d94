/* The primitives for AVX2, with FMA and F16C. portable.c says what each must do. */
#include "config.h"

#include "cpu.h"

#include <immintrin.h>

#define WALK isodrop_walk_avx2

typedef uint32_t vec __attribute__((vector_size(32)));
enum { LANES = 8, CHAINS = 2 };

static const vec lane_blocks = {0, 2, 4, 6, 1, 3, 5, 7};

#define PIN(v) __asm__ volatile("" : "+x"(v))
#define SHUFFLE(a, b, order) (vec) _mm256_shuffle_ps((__m256)(a), (__m256)(b), order)
#define MULTIPLY_EVEN(a, m) (wide) _mm256_mul_epu32((__m256i)(a), _mm256_set1_epi32((int)(m)))
#define UNPACK(half, bits, a, b) (vec) _mm256_unpack##half##_epi##bits((__m256i)(a), (__m256i)(b))

#include "x86.h"

static inline product multiply_words(vec a, uint32_t m) {
    return (product){{MULTIPLY_EVEN(a, m), MULTIPLY_EVEN((wide)a >> 32, m)}};
}

/* Each half takes only one shuffle, but the middle two of every four lanes come out swapped. unswap
 * undoes that. */
static inline vec high_of(product p) {
    return SHUFFLE(p.half[0], p.half[1], 0xdd);
}

static inline vec low_of(product p) {
    return SHUFFLE(p.half[0], p.half[1], 0x88);
}

static inline vec unswap(vec a) {
    return SHUFFLE(a, a, 0xd8);
}

/* A 4x4 transposition within each group of four lanes. lane_blocks assigns the blocks to lanes so
 * that no words need to move between groups. */
static inline void store_words(uint32_t *to, const vec c[4]) {
    const vec ab01 = SHUFFLE(c[0], c[1], 0x44), ab23 = SHUFFLE(c[0], c[1], 0xee);
    const vec cd01 = SHUFFLE(c[2], c[3], 0x88), cd23 = SHUFFLE(c[2], c[3], 0xdd);
    const vec blocks[4] = {SHUFFLE(ab01, cd01, 0x88), SHUFFLE(ab01, cd01, 0xdd),
                           SHUFFLE(ab23, cd23, 0x88), SHUFFLE(ab23, cd23, 0xdd)};
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        __builtin_memcpy(to + i * LANES, &blocks[i], sizeof(vec));
}

#include "apart.h"

static inline void store_parts(char *to, ptrdiff_t apart, vec v) {
    _mm_storeu_si128((__m128i_u *)to, _mm256_castsi256_si128((__m256i)v));
    _mm_storeu_si128((__m128i_u *)(to + apart), _mm256_extracti128_si256((__m256i)v, 1));
}

static inline void widen_f16(float *to, const uint16_t *from) {
    _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)from)));
}

static inline void narrow_f16(uint16_t *to, const float *from) {
    _mm_storeu_si128((__m128i_u *)to,
                     _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
}

static inline void stream_line(void *to, const void *from) {
    for (int i = 0; i < 2; i++)
        _mm256_stream_si256((__m256i *)to + i, _mm256_loadu_si256((const __m256i_u *)from + i));
}

#include "walks.h"
