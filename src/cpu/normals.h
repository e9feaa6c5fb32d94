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

/* The words of pair i are at i * step, and `apart` further on. It works on whole vectors. */
ALWAYS_INLINE void make_pairs(int words, uint32_t *high, uint32_t *low, size_t pairs, size_t step,
                              size_t apart) {
    const size_t n = round_up(pairs, LANES);
    if (words == 2) {
        EACH(i, n) make_pair64(high, low, i * step, i * step + apart);
    } else {
        EACH(i, n) make_pair32(high, i * step, i * step + apart);
    }
}

/* For what blocks_along has written. A double is made of two `words`, and a float of one. */
NO_INLINE FLATTEN static void normals_along(int words, uint32_t *high, uint32_t *low,
                                            size_t blocks) {
    make_pairs(words, high, low, 2 * blocks, 2, 1);
}

/* For what blocks_across has written. */
NO_INLINE FLATTEN static void normals_across(int words, uint32_t *high, uint32_t *low, size_t width,
                                             size_t depth) {
    for (size_t row = 0; row < 4 * depth; row += 2)
        make_pairs(words, high + row * width, low + row * width, width, 1, width);
}
