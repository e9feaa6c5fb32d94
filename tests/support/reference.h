/* The numbers, one element at a time, on Random123's Philox. It shares no code with the library.
 * Values of a tensor's type go in and out as bit patterns. It needs the default float modes. */
#ifndef TESTS_SUPPORT_REFERENCE_H
#define TESTS_SUPPORT_REFERENCE_H

#include <isodrop/isodrop.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

bool ref_is_float(int dtype);

/* Bytes of one element; 1 for ISODROP_BIT. */
size_t ref_size(int dtype);

/* Element `place` of an array of any type. The place may be negative, except for ISODROP_BIT. */
uint64_t ref_load(int dtype, const void *data, int64_t place);
void ref_store(int dtype, void *data, int64_t place, uint64_t bits);

/* Encoding rounds once, to nearest even, and gives the one NaN that the library writes. */
uint64_t ref_encode(int dtype, double value);
double ref_decode(int dtype, uint64_t bits);

/* Rounding to the type, and to its compute type; a * b + c, rounded once to the compute type. */
double ref_rounded(int dtype, double value);
double ref_computed(int dtype, double value);
double ref_fused(int dtype, double a, double b, double c);

/* The next value of the type above (+1) or below (-1) x. */
double ref_neighbour(int dtype, double x, int direction);

/* Word k of element i, and the same followed by word k + 1. */
uint32_t ref_word(isodrop_key key, uint64_t i, int k);
uint64_t ref_word_pair(isodrop_key key, uint64_t i, int k);

/* The counter at which Philox gives these words, under the seed 0. */
void ref_counter_of(const uint32_t words[4], uint32_t counter[4]);

/* A key under which word k of elements 0 and 1 has these values. Its offset is a multiple of 4. */
isodrop_key ref_key_with(int k, uint32_t first, uint32_t second);

bool ref_keep(isodrop_key key, uint64_t i, double p);

/* What a mask of this type holds for a kept or a dropped element, and how it is read. */
uint64_t ref_mask_value(int dtype, bool kept);
bool ref_mask_keeps(int dtype, uint64_t bits);

typedef struct ref_range {
    int dtype;
    bool valid; /* false: isodrop_uniform must refuse it */
    bool is_fill;
    double lo, span, first, last;
} ref_range;

ref_range ref_range_of(int dtype, double lo, double hi);
uint64_t ref_uniform(isodrop_key key, uint64_t i, const ref_range *range);
int64_t ref_uniform_int(isodrop_key key, uint64_t i, int64_t lo, int64_t hi);
int64_t ref_uniform_int_inclusive(isodrop_key key, uint64_t i, int64_t first, int64_t last);

/* The widest [lo, hi) that an integer type takes. */
void ref_int_limits(int dtype, int64_t *lo, int64_t *hi);

uint64_t ref_fill(int dtype, double value);
uint64_t ref_threshold(int dtype, double threshold, double low, double high, uint64_t x);

/* Train, backward and bias-dropout-add. Bias and residual may be NULL. x is a value and no
 * bit pattern, since its type need not be the result's. */
uint64_t ref_train(int dtype, bool kept, double p, uint32_t flags, double x, const uint64_t *bias,
                   const uint64_t *residual);
uint64_t ref_test(int dtype, double p, uint32_t flags, uint64_t x);

/* By the element's word 0. The addend may be NULL. */
uint64_t ref_stochastic_round(int dtype, uint32_t word, double x, const uint64_t *addend);

#ifdef __cplusplus
}
#endif

#endif
