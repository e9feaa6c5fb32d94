/* The reference's streams, samplers, scores and permutations, as docs/stream-numbers.md defines
 * them. Like the rest of the reference, it shares no code with the library.
 *
 * A float comes back as a value of dtype's compute type, and ref_encode gives its bits. As in the
 * library, a bad parameter gives NaN or -1 and leaves the stream as it was. */
#ifndef TESTS_SUPPORT_STREAMS_H
#define TESTS_SUPPORT_STREAMS_H

#include "distributions.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It has the bytes of a stored isodrop_stream. */
typedef struct ref_stream {
    uint64_t seed, subsequence, position;
    uint32_t words[4];
    uint64_t left;
} ref_stream;

isodrop_key ref_child(isodrop_key key, uint64_t index);
ref_stream ref_stream_at(isodrop_key key, uint64_t index);

/* A key under which the stream of element 0 begins with these four words. */
isodrop_key ref_key_with_stream(const uint32_t words[4]);

uint32_t ref_next(ref_stream *s);
uint64_t ref_next_number(int dtype, ref_stream *s);
uint64_t ref_next_below(ref_stream *s, uint64_t bound);

double ref_next_uniform(int dtype, ref_stream *s);
double ref_next_exponential(int dtype, ref_stream *s);
double ref_next_normal(int dtype, ref_stream *s);
void ref_next_normal_pair(int dtype, ref_stream *s, double z[2]);
void ref_next_direction(int dtype, ref_stream *s, double v[3]);

/* These two also take F16 and BF16, whose ranges bound the result. */
double ref_next_gamma(int dtype, ref_stream *s, double alpha, double scale);
double ref_next_beta(int dtype, ref_stream *s, double a, double b);

/* The trials are a double, since a tensor of floats may hold them. */
int64_t ref_next_poisson(ref_stream *s, double rate);
int64_t ref_next_binomial(ref_stream *s, double trials, double p);

/* Whether a parameter is good. A shape is that of a gamma or a beta. */
bool ref_is_shape(int dtype, double alpha);
bool ref_is_scale(int dtype, double scale);
bool ref_is_rate(double rate);
bool ref_is_trials(double trials);
bool ref_is_chance(double p);
bool ref_is_temperature(double temperature);

/* The constants of the transformed rejection for a mean m, with p = 0 for Poisson. */
typedef struct ref_hat {
    double a, b;
    double shift;   /* 0.37 */
    double top;     /* h is a uniform value times this */
    double squeeze; /* an h up to this is accepted at once, if edge >= inner */
    double inner;
} ref_hat;
ref_hat ref_hat_of(double m, double p);

/* The y of a count k, for trials < 0 that of Poisson. */
double ref_count_height(double trials, double m, double k);

double ref_log(int dtype, double x);
double ref_exp(int dtype, double x);

/* The score of element i, at a good temperature. */
double ref_score(isodrop_key key, uint64_t i, double logit, double temperature);

int64_t ref_permuted(isodrop_key key, int64_t n, int64_t k);

#ifdef __cplusplus
}
#endif

#endif
