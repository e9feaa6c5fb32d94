/* The primitives for AVX-512 F, BW, DQ and VL. portable.c says what each must do. */
#include "config.h"

#include "cpu.h"

#include <immintrin.h>

#define WALK isodrop_walk_avx512

typedef uint32_t vec __attribute__((vector_size(64)));
enum { LANES = 16, CHAINS = 4 };

static const vec lane_blocks = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};

#define PIN(v) __asm__ volatile("" : "+v"(v))
#define SHUFFLE(a, b, order) (vec) _mm512_shuffle_ps((__m512)(a), (__m512)(b), order)
#define MULTIPLY_EVEN(a, b) (vec) _mm512_mul_epu32((__m512i)(a), (__m512i)(b))
#define ODD_TO_EVEN(a) (vec) _mm512_srli_epi64((__m512i)(a), 32)
#define UNPACK(half, bits, a, b) (vec) _mm512_unpack##half##_epi##bits((__m512i)(a), (__m512i)(b))
#define XOR3(a, b, c)                                                                              \
    (vec) _mm512_ternarylogic_epi32((__m512i)(a), (__m512i)(b), (__m512i)(c), 0x96)

#include "x86.h"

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
