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

/* Word k of element i. */
uint32_t ref_word(isodrop_key key, uint64_t i, int k);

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

/* The widest [lo, hi) that an integer type takes. */
void ref_int_limits(int dtype, int64_t *lo, int64_t *hi);

uint64_t ref_fill(int dtype, double value);
uint64_t ref_threshold(int dtype, double threshold, double low, double high, uint64_t x);

/* Train, backward and bias-dropout-add. Bias and residual may be NULL. */
uint64_t ref_train(int dtype, bool kept, double p, uint32_t flags, uint64_t x, const uint64_t *bias,
                   const uint64_t *residual);
uint64_t ref_test(int dtype, double p, uint32_t flags, uint64_t x);

#ifdef __cplusplus
}
#endif

#endif
