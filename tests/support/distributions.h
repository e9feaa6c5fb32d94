/* The reference's normal, log-normal, exponential and truncated normal, as docs/numbers.md defines
 * them. Like the rest of the reference, it shares no code with the library. */
#ifndef TESTS_SUPPORT_DISTRIBUTIONS_H
#define TESTS_SUPPORT_DISTRIBUTIONS_H

#include "reference.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The pieces, in the compute type of dtype. A number is two words, as ref_number reads them. */
uint64_t ref_number(int dtype, uint64_t words);
double ref_depth(int dtype, uint64_t number);
double ref_pair(int dtype, uint64_t a, uint64_t b, int entry);
double ref_quantile(int dtype, uint64_t number);

typedef struct ref_distribution {
    int dtype;
    bool valid; /* false: the library must refuse the parameters */
    double centre, spread;
    /* Of a truncated normal: the ends of its values, and of the numbers that give them. */
    double first, last;
    uint64_t a, b;
} ref_distribution;

ref_distribution ref_normal_of(int dtype, double mean, double std);
ref_distribution ref_log_normal_of(int dtype, double mean, double std);
ref_distribution ref_exponential_of(int dtype, double mean);
ref_distribution ref_truncated_normal_of(int dtype, double mean, double std, double lo, double hi);

uint64_t ref_normal(isodrop_key key, uint64_t i, const ref_distribution *d);
uint64_t ref_log_normal(isodrop_key key, uint64_t i, const ref_distribution *d);
uint64_t ref_exponential(isodrop_key key, uint64_t i, const ref_distribution *d);
uint64_t ref_truncated_normal(isodrop_key key, uint64_t i, const ref_distribution *d);

#ifdef __cplusplus
}
#endif

#endif
