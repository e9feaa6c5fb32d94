/* The part of probe.h that calls every public function of <isodrop/streams.h>. The samplers are
 * long, so each has one call site, and the input says which to call in which order. */
#ifndef TESTS_PHILOX_STREAM_PROBE_H
#define TESTS_PHILOX_STREAM_PROBE_H

#include <isodrop/streams.h>

enum { PROBE_STEPS = 8 };

typedef enum {
    PROBE_NEXT,
    PROBE_BELOW,
    PROBE_UNIFORM,
    PROBE_NORMAL,
    PROBE_NORMAL_PAIR,
    PROBE_EXPONENTIAL,
    PROBE_DIRECTION,
    PROBE_GAMMA,
    PROBE_BETA,
    PROBE_LOG,
    PROBE_EXP,
    PROBE_POISSON,
    PROBE_BINOMIAL,
    PROBE_CHILD,
    PROBE_PERMUTED,
    PROBE_FUNCTIONS
} probe_function;

/* One call. A function takes its real arguments from a and b, and its whole ones from n and k. */
typedef struct {
    probe_function function;
    int is_f64;
    double a, b;
    float narrow_a; /* for a float argument: a conversion might flush a subnormal */
    isodrop_i64 n, k;
} probe_step;

/* What the call does not give is 0. */
typedef struct {
    isodrop_stream after;
    isodrop_u64 whole[3];
    double f64[3];
    float f32[3];
} probe_result;

typedef struct {
    isodrop_key key;
    isodrop_u64 index;
    int count;
    probe_step steps[PROBE_STEPS];
} probe_stream_input;

typedef struct {
    isodrop_stream start;
    probe_result results[PROBE_STEPS];
} probe_stream_output;

ISODROP_INLINE void probe_step_f32(isodrop_stream *s, const probe_step *step, float value[3]) {
    switch (step->function) {
    case PROBE_UNIFORM:
        value[0] = isodrop_next_uniform_f32(s);
        break;
    case PROBE_NORMAL:
        value[0] = isodrop_next_normal_f32(s);
        break;
    case PROBE_NORMAL_PAIR:
        isodrop_next_normal_pair_f32(s, value);
        break;
    case PROBE_EXPONENTIAL:
        value[0] = isodrop_next_exponential_f32(s);
        break;
    case PROBE_DIRECTION:
        isodrop_next_direction_f32(s, value);
        break;
    case PROBE_GAMMA:
        value[0] = isodrop_next_gamma_f32(s, step->a);
        break;
    case PROBE_BETA:
        value[0] = isodrop_next_beta_f32(s, step->a, step->b);
        break;
    case PROBE_LOG:
        value[0] = isodrop_log_f32(step->narrow_a);
        break;
    case PROBE_EXP:
        value[0] = isodrop_exp_f32(step->narrow_a);
        break;
    default:
        break;
    }
}

ISODROP_INLINE void probe_step_f64(isodrop_stream *s, const probe_step *step, double value[3]) {
    switch (step->function) {
    case PROBE_UNIFORM:
        value[0] = isodrop_next_uniform_f64(s);
        break;
    case PROBE_NORMAL:
        value[0] = isodrop_next_normal_f64(s);
        break;
    case PROBE_NORMAL_PAIR:
        isodrop_next_normal_pair_f64(s, value);
        break;
    case PROBE_EXPONENTIAL:
        value[0] = isodrop_next_exponential_f64(s);
        break;
    case PROBE_DIRECTION:
        isodrop_next_direction_f64(s, value);
        break;
    case PROBE_GAMMA:
        value[0] = isodrop_next_gamma_f64(s, step->a);
        break;
    case PROBE_BETA:
        value[0] = isodrop_next_beta_f64(s, step->a, step->b);
        break;
    case PROBE_LOG:
        value[0] = isodrop_log_f64(step->a);
        break;
    case PROBE_EXP:
        value[0] = isodrop_exp_f64(step->a);
        break;
    default:
        break;
    }
}

ISODROP_INLINE void probe_step_whole(isodrop_key key, isodrop_stream *s, const probe_step *step,
                                     isodrop_u64 value[3]) {
    switch (step->function) {
    case PROBE_NEXT:
        value[0] = isodrop_next(s);
        break;
    case PROBE_BELOW:
        value[0] = isodrop_next_below(s, (isodrop_u64)step->n);
        break;
    case PROBE_POISSON:
        value[0] = (isodrop_u64)isodrop_next_poisson(s, step->a);
        break;
    case PROBE_BINOMIAL:
        value[0] = (isodrop_u64)isodrop_next_binomial(s, step->n, step->a);
        break;
    case PROBE_PERMUTED:
        value[0] = (isodrop_u64)isodrop_permuted(key, step->n, step->k);
        break;
    case PROBE_CHILD: {
        const isodrop_key child = isodrop_child(key, (isodrop_u64)step->n);
        value[0] = child.seed;
        value[1] = child.subsequence;
        value[2] = child.offset;
        break;
    }
    default:
        break;
    }
}

ISODROP_INLINE void probe_stream(const probe_stream_input *in, probe_stream_output *out) {
    isodrop_stream s = isodrop_stream_at(in->key, in->index);
    out->start = s;
    /* A bound that the compiler does not know keeps it from copying the samplers for each step. */
    for (int i = 0; i < in->count; i++) {
        const probe_step *step = &in->steps[i];
        probe_result *result = &out->results[i];
        for (int k = 0; k < 3; k++) {
            result->whole[k] = 0;
            result->f64[k] = 0;
            result->f32[k] = 0;
        }
        probe_step_whole(in->key, &s, step, result->whole);
        if (step->is_f64)
            probe_step_f64(&s, step, result->f64);
        else
            probe_step_f32(&s, step, result->f32);
        result->after = s;
    }
}

#endif
