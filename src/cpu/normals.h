/* Turns words into standard normal values, in place and a pair at a time. Each value is stored
 * where its element's words were, so the rest of the code can move values exactly as it moves
 * words. A float replaces the element's first word. The high and low half of a double replace its
 * first and second. */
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

/* The two elements of pair i are at i * step and i * step + apart. The number of pairs is rounded
 * up to whole vectors. */
ALWAYS_INLINE void make_pairs(int words, uint32_t *high, uint32_t *low, size_t pairs, size_t step,
                              size_t apart) {
    const size_t n = round_up(pairs, LANES);
    if (words == 2) {
        EACH(i, n) make_pair64(high, low, i * step, i * step + apart);
    } else {
        EACH(i, n) make_pair32(high, i * step, i * step + apart);
    }
}

/* For words that blocks_along has written. `words` is 2 for double values, and 1 for float. */
NO_INLINE FLATTEN static void normals_along(int words, uint32_t *high, uint32_t *low,
                                            size_t blocks) {
    make_pairs(words, high, low, 2 * blocks, 2, 1);
}

/* For words that blocks_across has written. */
NO_INLINE FLATTEN static void normals_across(int words, uint32_t *high, uint32_t *low, size_t width,
                                             size_t depth) {
    for (size_t row = 0; row < 4 * depth; row += 2)
        make_pairs(words, high + row * width, low + row * width, width, 1, width);
}
