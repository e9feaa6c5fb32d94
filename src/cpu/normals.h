/* Turns words into standard normal values, by whole pairs and in place. A value then stands where
 * its element's words stood, so the walks select among values just as among words: a float takes
 * the place of the first word, and the halves of a double those of the first and the second. */
#include "body.h"

ALWAYS_INLINE float normal_of32(uint32_t high, uint32_t low) {
    (void)low;
    return isodrop_f32_of_(high);
}

ALWAYS_INLINE double normal_of64(uint32_t high, uint32_t low) {
    return isodrop_f64_of_((uint64_t)high << 32 | low);
}

ALWAYS_INLINE void make_pair32(uint32_t *high, size_t a, size_t b) {
    float even, odd;
    isodrop_pair32_(high[a], 0, high[b], 0, &even, &odd);
    high[a] = isodrop_f32_bits_(even);
    high[b] = isodrop_f32_bits_(odd);
}

ALWAYS_INLINE void make_pair64(uint32_t *high, uint32_t *low, size_t a, size_t b) {
    double even, odd;
    isodrop_pair64_(high[a], low[a], high[b], low[b], &even, &odd);
    high[a] = (uint32_t)(isodrop_f64_bits_(even) >> 32);
    low[a] = (uint32_t)isodrop_f64_bits_(even);
    high[b] = (uint32_t)(isodrop_f64_bits_(odd) >> 32);
    low[b] = (uint32_t)isodrop_f64_bits_(odd);
}

/* The words of pair i are at i * step and `apart` further on. */
ALWAYS_INLINE void make_pairs(const plan *plan, uint32_t *high, uint32_t *low, size_t pairs,
                              size_t step, size_t apart) {
    if (plan->dtypes[OUT] == ISODROP_F64) {
        EACH(i, pairs) make_pair64(high, low, i * step, i * step + apart);
    } else {
        EACH(i, pairs) make_pair32(high, i * step, i * step + apart);
    }
}

FLATTEN static void normals_along(const plan *plan, uint32_t *high, uint32_t *low, size_t blocks) {
    make_pairs(plan, high, low, 2 * blocks, 2, 1);
}

FLATTEN static void normals_across(const plan *plan, uint32_t high[][ACROSS_ROOM],
                                   uint32_t low[][ACROSS_ROOM], size_t blocks) {
    for (int entry = 0; entry < 4; entry += 2)
        make_pairs(plan, (uint32_t *)(high + entry), (uint32_t *)(low + entry), blocks, 1,
                   ACROSS_ROOM);
}
