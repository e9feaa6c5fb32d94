/* Normal, log-normal, exponential and truncated normal values, for kernels of your own: what the
 * library's functions of the same names write at element `index`.
 *
 * What <isodrop/philox.h> says of languages, flags and float modes holds here too, and no argument
 * is checked. 16-bit values are bit patterns. Names that end in an underscore are private.
 */
#ifndef ISODROP_DISTRIBUTIONS_H
#define ISODROP_DISTRIBUTIONS_H

#include "philox.h"
#include "polynomials.h"

#define ISODROP_WIDTH_ 32
#include "pieces.h"
#define ISODROP_WIDTH_ 64
#include "pieces.h"

#define ISODROP_LN2_ 0.6931471805599453
#define ISODROP_LOG2E_ 1.4426950408889634

/* ---- Normal ---- */

ISODROP_INLINE float isodrop_normal_f32(isodrop_key key, isodrop_u64 index, double mean,
                                        double std) {
    return isodrop_fma32_(isodrop_standard32_(key, index), (float)std, (float)mean);
}

ISODROP_INLINE double isodrop_normal_f64(isodrop_key key, isodrop_u64 index, double mean,
                                         double std) {
    return isodrop_fma64_(isodrop_standard64_(key, index), std, mean);
}

ISODROP_INLINE isodrop_u16 isodrop_normal_f16(isodrop_key key, isodrop_u64 index, double mean,
                                              double std) {
    return isodrop_f16_from_f32(isodrop_normal_f32(key, index, mean, std));
}

ISODROP_INLINE isodrop_u16 isodrop_normal_bf16(isodrop_key key, isodrop_u64 index, double mean,
                                               double std) {
    return isodrop_bf16_from_f32(isodrop_normal_f32(key, index, mean, std));
}

/* Writes the standard normal values z of the four elements that share a Philox block with element
 * `index`, for little more than the cost of one. Element `index` has z[(key.offset + index) % 4],
 * and its normal value is fma(z, std, mean). */
ISODROP_INLINE void isodrop_normal_block_f32(isodrop_key key, isodrop_u64 index, float z[4]) {
    const isodrop_words high = isodrop_block(key, index, 2);
    isodrop_pair32_(high.w[0], 0, high.w[1], 0, &z[0], &z[1]);
    isodrop_pair32_(high.w[2], 0, high.w[3], 0, &z[2], &z[3]);
}

ISODROP_INLINE void isodrop_normal_block_f64(isodrop_key key, isodrop_u64 index, double z[4]) {
    const isodrop_words high = isodrop_block(key, index, 2), low = isodrop_block(key, index, 3);
    isodrop_pair64_(high.w[0], low.w[0], high.w[1], low.w[1], &z[0], &z[1]);
    isodrop_pair64_(high.w[2], low.w[2], high.w[3], low.w[3], &z[2], &z[3]);
}

/* ---- Log-normal: mean and std are those of the logarithm ---- */

ISODROP_INLINE float isodrop_log_normal_f32(isodrop_key key, isodrop_u64 index, double mean,
                                            double std) {
    return isodrop_power32_(isodrop_normal_f32(key, index, isodrop_times64_(mean, ISODROP_LOG2E_),
                                               isodrop_times64_(std, ISODROP_LOG2E_)),
                            0);
}

ISODROP_INLINE double isodrop_log_normal_f64(isodrop_key key, isodrop_u64 index, double mean,
                                             double std) {
    return isodrop_power64_(isodrop_normal_f64(key, index, isodrop_times64_(mean, ISODROP_LOG2E_),
                                               isodrop_times64_(std, ISODROP_LOG2E_)),
                            0);
}

ISODROP_INLINE isodrop_u16 isodrop_log_normal_f16(isodrop_key key, isodrop_u64 index, double mean,
                                                  double std) {
    return isodrop_f16_from_f32(isodrop_log_normal_f32(key, index, mean, std));
}

ISODROP_INLINE isodrop_u16 isodrop_log_normal_bf16(isodrop_key key, isodrop_u64 index, double mean,
                                                   double std) {
    return isodrop_bf16_from_f32(isodrop_log_normal_f32(key, index, mean, std));
}

/* ---- Exponential ---- */

ISODROP_INLINE float isodrop_exponential_narrow_(isodrop_key key, isodrop_u64 index, double mean,
                                                 float least) {
    return isodrop_exponential32_(isodrop_word(key, index, 0), 0,
                                  (float)isodrop_times64_(mean, ISODROP_LN2_), least);
}

ISODROP_INLINE float isodrop_exponential_f32(isodrop_key key, isodrop_u64 index, double mean) {
    return isodrop_exponential_narrow_(key, index, mean, isodrop_f32_of_(1));
}

ISODROP_INLINE double isodrop_exponential_f64(isodrop_key key, isodrop_u64 index, double mean) {
    return isodrop_exponential64_(isodrop_word(key, index, 0), isodrop_word(key, index, 1),
                                  isodrop_times64_(mean, ISODROP_LN2_), isodrop_f64_of_(1));
}

ISODROP_INLINE isodrop_u16 isodrop_exponential_f16(isodrop_key key, isodrop_u64 index,
                                                   double mean) {
    return isodrop_f16_from_f32(
        isodrop_exponential_narrow_(key, index, mean, isodrop_f32_from_f16(1)));
}

ISODROP_INLINE isodrop_u16 isodrop_exponential_bf16(isodrop_key key, isodrop_u64 index,
                                                    double mean) {
    return isodrop_bf16_from_f32(
        isodrop_exponential_narrow_(key, index, mean, isodrop_f32_from_bf16(1)));
}

/* ---- Truncated normal ---- */

/* The 64-bit numbers whose normal quantiles lie in [lo, hi): from `start` to `start + extent`. */
typedef struct isodrop_window_ {
    isodrop_u64 start, extent;
} isodrop_window_;

/* A truncated normal prepared for one type, by isodrop_truncation_f32 or its siblings. `first` and
 * `last` are the smallest and the largest finite value of the type in [lo, hi), and first > last
 * means that there is none. Making one takes microseconds, so do it once, outside the loop. */
typedef struct isodrop_truncation32 {
    float mean, std, first, last;
    isodrop_window_ window_;
} isodrop_truncation32;

typedef struct isodrop_truncation64 {
    double mean, std, first, last;
    isodrop_window_ window_;
} isodrop_truncation64;

/* The largest 64-bit number whose quantile is below (end - mean) / std, found by bisection. The
 * operands are hidden so that no compiler sees an infinity, or multiplies both ends by one rounded
 * 1 / std. */
ISODROP_INLINE isodrop_u64 isodrop_last_below_(double end, double mean, double std) {
    const isodrop_i64 bound = isodrop_place_(isodrop_hidden_(
        isodrop_over_(isodrop_minus64_(isodrop_hidden_(end), mean), isodrop_hidden_(std))));
    isodrop_u64 n = 0;
    for (isodrop_u64 bit = (isodrop_u64)1 << 63; bit; bit >>= 1)
        if (isodrop_place_(isodrop_quantile64_(n | bit)) < bound)
            n |= bit;
    return n;
}

ISODROP_INLINE isodrop_window_ isodrop_window_of_(double mean, double std, double lo, double hi) {
    const isodrop_u64 start = isodrop_last_below_(lo, mean, std);
    const isodrop_u64 end = isodrop_last_below_(hi, mean, std);
    const isodrop_window_ window = {start, end > start ? end - start : 0};
    return window;
}

/* Maps the random number high:low into the window: start + (high:low * (extent + 1) >> 64). */
ISODROP_INLINE isodrop_u64 isodrop_within_(isodrop_window_ window, isodrop_u32 high,
                                           isodrop_u32 low) {
    const isodrop_u64 carry = isodrop_carry_(window.extent, low, low);
    return window.start + isodrop_carry_(window.extent, high, carry + high);
}

/* The places (see isodrop_place_) of the first and the last double that lie both in [lo, hi) and in
 * [-top, top]. */
typedef struct isodrop_ends_ {
    isodrop_i64 first, last;
} isodrop_ends_;

ISODROP_INLINE isodrop_ends_ isodrop_ends_of_(double lo, double hi, double top) {
    const isodrop_i64 first = isodrop_place_(lo), last = isodrop_place_(hi) - 1;
    const isodrop_i64 most = isodrop_place_(top);
    const isodrop_ends_ ends = {first < -most ? -most : first, last > most ? most : last};
    return ends;
}

ISODROP_INLINE isodrop_truncation64 isodrop_truncation_f64(double mean, double std, double lo,
                                                           double hi) {
    const isodrop_ends_ ends = isodrop_ends_of_(lo, hi, 1.7976931348623157e308);
    const isodrop_truncation64 made = {mean, std, isodrop_f64_at_(ends.first),
                                       isodrop_f64_at_(ends.last),
                                       isodrop_window_of_(mean, std, lo, hi)};
    return made;
}

/* `fraction` and `lowest` describe the format as for isodrop_floor_to_. `top` is its largest finite
 * value. */
ISODROP_INLINE isodrop_truncation32 isodrop_truncation_narrow_(double mean, double std, double lo,
                                                               double hi, int fraction, int lowest,
                                                               float top) {
    const isodrop_ends_ ends = isodrop_ends_of_(lo, hi, (double)top);
    isodrop_truncation32 made = {(float)mean, (float)std, 1, 0,
                                 isodrop_window_of_(mean, std, lo, hi)};
    if (ends.first <= ends.last) {
        made.first = isodrop_first_from_(ends.first, fraction, lowest);
        made.last = isodrop_last_up_to_(ends.last, fraction, lowest);
    }
    return made;
}

ISODROP_INLINE isodrop_truncation32 isodrop_truncation_f32(double mean, double std, double lo,
                                                           double hi) {
    return isodrop_truncation_narrow_(mean, std, lo, hi, 23, -126, isodrop_f32_of_(0x7f7fffff));
}

ISODROP_INLINE isodrop_truncation32 isodrop_truncation_f16(double mean, double std, double lo,
                                                           double hi) {
    return isodrop_truncation_narrow_(mean, std, lo, hi, 10, -14, isodrop_f32_from_f16(0x7bff));
}

ISODROP_INLINE isodrop_truncation32 isodrop_truncation_bf16(double mean, double std, double lo,
                                                            double hi) {
    return isodrop_truncation_narrow_(mean, std, lo, hi, 7, -126, isodrop_f32_from_bf16(0x7f7f));
}

/* The truncated normal value, from an element's words. For a 16-bit type, narrow the result. */
ISODROP_INLINE float isodrop_truncated32(isodrop_truncation32 t, isodrop_u32 w0) {
    const float z = isodrop_quantile32_(isodrop_within_(t.window_, w0, isodrop_low32_(0)));
    return isodrop_clamp32_(isodrop_fma32_(z, t.std, t.mean), t.first, t.last);
}

ISODROP_INLINE double isodrop_truncated64(isodrop_truncation64 t, isodrop_u32 w0, isodrop_u32 w1) {
    const double z = isodrop_quantile64_(isodrop_within_(t.window_, w0, w1));
    return isodrop_clamp64_(isodrop_fma64_(z, t.std, t.mean), t.first, t.last);
}

/* Each function needs the truncation that was made for its type: isodrop_truncated_normal_f16 needs
 * that of isodrop_truncation_f16, for example. */
ISODROP_INLINE float isodrop_truncated_normal_f32(isodrop_key key, isodrop_u64 index,
                                                  isodrop_truncation32 truncation) {
    return isodrop_truncated32(truncation, isodrop_word(key, index, 0));
}

ISODROP_INLINE double isodrop_truncated_normal_f64(isodrop_key key, isodrop_u64 index,
                                                   isodrop_truncation64 truncation) {
    return isodrop_truncated64(truncation, isodrop_word(key, index, 0),
                               isodrop_word(key, index, 1));
}

ISODROP_INLINE isodrop_u16 isodrop_truncated_normal_f16(isodrop_key key, isodrop_u64 index,
                                                        isodrop_truncation32 truncation) {
    return isodrop_f16_from_f32(isodrop_truncated_normal_f32(key, index, truncation));
}

ISODROP_INLINE isodrop_u16 isodrop_truncated_normal_bf16(isodrop_key key, isodrop_u64 index,
                                                         isodrop_truncation32 truncation) {
    return isodrop_bf16_from_f32(isodrop_truncated_normal_f32(key, index, truncation));
}

#endif
