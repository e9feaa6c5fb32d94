/* The primitives for AVX-512 F, BW, DQ and VL. portable.c says what each must do. */
#include "config.h"

#include "cpu.h"

#include "avx512.h"

#define WALK isodrop_walk_avx512

/* A pair has the form of a product, so a product is never split into halves: a masked XOR turns it
 * into the next pair. One exchange of the two words puts the first where multiply needs it and the
 * second where mix does, so the compiler computes it once for both. */
typedef product pair;

#define PIN_PAIR(p) __asm__ volatile("" : "+v"((p).half[0]), "+v"((p).half[1]))
#define pair_of interleaved
#define split_blocks split_lanes
#define store_blocks store_lanes

static inline product multiply(pair a, uint32_t m, int step, const product *shelf) {
    (void)step, (void)shelf;
    return (product){
        {multiply_bottom(exchanged(a.half[0]), m), multiply_bottom(exchanged(a.half[1]), m)}};
}

static inline pair mix(product p, pair other, vec key, int step, const product *shelf) {
    (void)step, (void)shelf;
    return (pair){{mix_on_top(p.half[0], exchanged(other.half[0]), key),
                   mix_on_top(p.half[1], exchanged(other.half[1]), key)}};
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

#include "walks.h"

void isodrop_walk_avx512_intel(const plan *plan, uint64_t part, uint64_t parts) {
    walk_share(&isodrop_intel_loops, plan, part, parts);
}
