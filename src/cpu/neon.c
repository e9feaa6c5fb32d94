/* The primitives for AArch64's NEON. portable.c says what each must do. */
#include "config.h"

#include "cpu.h"

#include <arm_neon.h>

#define WALK isodrop_walk_neon

typedef uint32x4_t vec;
enum { LANES = 4, CHAINS = 4 };

static const vec lane_blocks = {0, 1, 2, 3};

#define PIN(v) __asm__ volatile("" : "+w"(v))

typedef struct product {
    uint64x2_t half[2];
} product;

static inline product multiply_words(vec a, uint32_t m) {
    return (product){{vmull_n_u32(vget_low_u32(a), m), vmull_high_n_u32(a, m)}};
}

static inline product add_to(product p, uint64_t term) {
    return (product){{p.half[0] + term, p.half[1] + term}};
}

static inline vec high_of(product p) {
    return vuzp2q_u32((vec)p.half[0], (vec)p.half[1]);
}

static inline vec low_of(product p) {
    return vuzp1q_u32((vec)p.half[0], (vec)p.half[1]);
}

static inline vec unswap(vec a) {
    return a;
}

static inline void store_words(uint32_t *to, const vec c[4]) {
    const uint32x4x4_t words = {{c[0], c[1], c[2], c[3]}};
    vst4q_u32(to, words);
}

#include "apart.h"

#define ZIPS 1

static inline void zip(vec a, vec b, ptrdiff_t size, vec *low, vec *high) {
    if (size == 1) {
        *low = (vec)vzip1q_u8((uint8x16_t)a, (uint8x16_t)b);
        *high = (vec)vzip2q_u8((uint8x16_t)a, (uint8x16_t)b);
    } else if (size == 2) {
        *low = (vec)vzip1q_u16((uint16x8_t)a, (uint16x8_t)b);
        *high = (vec)vzip2q_u16((uint16x8_t)a, (uint16x8_t)b);
    } else if (size == 4) {
        *low = vzip1q_u32(a, b);
        *high = vzip2q_u32(a, b);
    } else {
        *low = (vec)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b);
        *high = (vec)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b);
    }
}

static inline void store_parts(char *to, ptrdiff_t apart, vec v) {
    (void)apart;
    vst1q_u8((uint8_t *)to, (uint8x16_t)v);
}

static inline void widen_f16(float *to, const uint16_t *from) {
    vst1q_f32(to, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from))));
}

static inline void narrow_f16(uint16_t *to, const float *from) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(from))));
}

/* Neoverse cores notice long sequences of stores, and bypass the caches for them on their own. */
#define STREAMS 0

#include "walks.h"
