/* What subject.c exports, and compare.c expects of it. */
#ifndef TESTS_COMPILERS_SUBJECT_H
#define TESTS_COMPILERS_SUBJECT_H

#include "../gpu/philox/probe.h"

/* Odd, so that a vectorised loop has a scalar tail. */
enum { LENGTH = 4099 };

/* The range of the uniform values is [lo, hi), and that of the truncated ones [lo, cut). */
typedef struct parameters {
    double mean, std, lo, hi, cut;
} parameters;

/* The subject has these as constants too, which lets the compiler fold them into the formulas. */
#define CONSTANTS                                                                                  \
    { 0.7, 1.3, -0.001, 0, 1e300 }

/* One distribution's values in each type. */
typedef struct series {
    double f64[LENGTH];
    float f32[LENGTH];
    isodrop_u16 f16[LENGTH], bf16[LENGTH];
} series;

/* Loops over the elements' streams, whose parameters are constants. A row has the header's call and
 * the reference's, where `s` is the stream of element `i`. */
#define STREAM_LOOPS(LOOP)                                                                         \
    LOOP(isodrop_log_f32(isodrop_next_uniform_f32(&s)),                                            \
         ref_log(ISODROP_F32, ref_next_uniform(ISODROP_F32, &s)))                                  \
    LOOP(isodrop_log_f64(isodrop_next_exponential_f64(&s)),                                        \
         ref_log(ISODROP_F64, ref_next_exponential(ISODROP_F64, &s)))                              \
    LOOP(isodrop_exp_f32(isodrop_next_normal_f32(&s)),                                             \
         ref_exp(ISODROP_F32, ref_next_normal(ISODROP_F32, &s)))                                   \
    LOOP(isodrop_exp_f64(isodrop_next_uniform_f64(&s)),                                            \
         ref_exp(ISODROP_F64, ref_next_uniform(ISODROP_F64, &s)))                                  \
    LOOP(isodrop_next_gamma_f32(&s, 0.3), ref_next_gamma(ISODROP_F32, &s, 0.3, 1))                 \
    LOOP(isodrop_next_gamma_f64(&s, 2.5), ref_next_gamma(ISODROP_F64, &s, 2.5, 1))                 \
    LOOP(isodrop_next_beta_f32(&s, 3, 7), ref_next_beta(ISODROP_F32, &s, 3, 7))                    \
    LOOP(isodrop_next_beta_f64(&s, 0.4, 1), ref_next_beta(ISODROP_F64, &s, 0.4, 1))                \
    LOOP(isodrop_next_poisson(&s, 3.7), ref_next_poisson(&s, 3.7))                                 \
    LOOP(isodrop_next_poisson(&s, 1e15), ref_next_poisson(&s, 1e15))                               \
    LOOP(isodrop_next_binomial(&s, 20, 0.7), ref_next_binomial(&s, 20, 0.7))                       \
    LOOP(isodrop_next_binomial(&s, 1000, 0.3), ref_next_binomial(&s, 1000, 0.3))                   \
    LOOP(isodrop_permuted(key, LENGTH, i), ref_permuted(key, LENGTH, i))

enum { STREAM_LOOP_COUNT = 13 };

typedef struct drawn {
    series uniform, normal, log_normal, exponential, truncated_normal;
} drawn;

/* A double holds each of these values exactly. */
typedef struct streamed {
    double values[STREAM_LOOP_COUNT][LENGTH];
} streamed;

typedef struct subject {
    void (*probe_each)(const probe_input *in, probe_output *out, int n);
    /* Elements 0 to LENGTH - 1. Without `given`, it uses CONSTANTS. */
    void (*draw)(isodrop_key key, const parameters *given, drawn *out);
    void (*draw_streams)(isodrop_key key, streamed *out);
    /* (x + y) - y, in code that comes after the headers, and in the same code before them. */
    double (*sum_after)(double x, double y), (*sum_before)(double x, double y);
} subject;

#endif
