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
#define MULTIPLY_EVEN(a, b) (vec) _mm256_mul_epu32((__m256i)(a), (__m256i)(b))
#define ODD_TO_EVEN(a) (vec) _mm256_srli_epi64((__m256i)(a), 32)
#define UNPACK(half, bits, a, b) (vec) _mm256_unpack##half##_epi##bits((__m256i)(a), (__m256i)(b))

#include "x86.h"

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
