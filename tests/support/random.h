/* Seeded choices and input data for tests. The state is any 64-bit number. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include "../../calls/call.h"

#ifdef __cplusplus
extern "C" {
#endif

uint64_t random_next(uint64_t *state);

/* From lo to hi, both included. */
int64_t random_between(uint64_t *state, int64_t lo, int64_t hi);

bool random_one_in(uint64_t *state, int n);

#define RANDOM_PICK(state, array)                                                                  \
    ((array)[random_next(state) % (sizeof(array) / sizeof((array)[0]))])

/* Often a little before position 2^32, 2^34 or 2^64, so that `count` elements run across it. */
isodrop_key random_key(uint64_t *state, int64_t count);

/* Any p in [0, 1], and often an extreme one. */
double random_p(uint64_t *state);

/* Ends at, near and between the values of a float type. Some such ranges are not valid. */
void random_range(uint64_t *state, int dtype, double *lo, double *hi);

/* A valid range for an integer type. */
void random_int_range(uint64_t *state, int dtype, int64_t *lo, int64_t *hi);

/* Parameters for any of the distributions, from ordinary to extreme. Many are not valid. */
typedef struct parameters {
    double mean, std, lo, hi;
} parameters;
parameters random_parameters(uint64_t *state, int dtype);

/* Ids of one of several kinds: small and repeated, in runs that rise or fall, or any at all. */
void random_ids(uint64_t *state, int64_t *ids, int64_t count);

/* The edges of a float type in both signs: zero, subnormals, the ends of the normal range, values
 * around 1, infinity, and quiet and signalling NaNs with payloads. */
enum { FINITE_SPECIAL_COUNT = 20, SPECIAL_COUNT = 30 };
uint64_t special_value(int dtype, int which);

/* A bit pattern of the type. Most floats are of ordinary size, and the rest are anything. */
uint64_t random_value(uint64_t *state, int dtype);

/* What a sampler's tensor holds. A shape is that of a gamma or a beta. */
typedef enum parameter_kind { SHAPE, RATE, TRIALS, CHANCE, TEMPERATURE, LOGIT } parameter_kind;
parameter_kind parameter_kind_of(call_op op, int role);

/* A bit pattern of the type. Most are good, and lie on either side of each change of method; the
 * rest are anything. A logit is never NaN or plus infinity, which would spoil every long row. */
uint64_t random_parameter(uint64_t *state, parameter_kind kind, int dtype);

/* Keys under which the stream of element 0 begins with four words that are each at an end of their
 * range, or beside its middle. */
enum { EXTREME_STREAM_COUNT = 256 };
isodrop_key extreme_stream(int which);

/* An element of a mask to be read: half are zeros, of either sign, and not all others are 1. */
uint64_t random_mask_value(uint64_t *state, int dtype);

#ifdef __cplusplus
}
#endif

#endif
