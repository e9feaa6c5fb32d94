#include "../test.h"

#include "../../support/streams.h"
#include "stream_compare.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static int dtype_of(const probe_step *step) {
    return step->is_f64 ? ISODROP_F64 : ISODROP_F32;
}

static void work_out(isodrop_key key, ref_stream *s, const probe_step *step, probe_result *out) {
    const int dtype = dtype_of(step);
    const double x = step->is_f64 ? step->a : step->narrow_a;
    double real[3] = {0};
    switch (step->function) {
    case PROBE_NEXT:
        out->whole[0] = ref_next(s);
        break;
    case PROBE_BELOW:
        out->whole[0] = ref_next_below(s, step->n);
        break;
    case PROBE_UNIFORM:
        real[0] = ref_next_uniform(dtype, s);
        break;
    case PROBE_NORMAL:
        real[0] = ref_next_normal(dtype, s);
        break;
    case PROBE_NORMAL_PAIR:
        ref_next_normal_pair(dtype, s, real);
        break;
    case PROBE_EXPONENTIAL:
        real[0] = ref_next_exponential(dtype, s);
        break;
    case PROBE_DIRECTION:
        ref_next_direction(dtype, s, real);
        break;
    case PROBE_GAMMA:
        real[0] = ref_next_gamma(dtype, s, step->a, 1);
        break;
    case PROBE_BETA:
        real[0] = ref_next_beta(dtype, s, step->a, step->b);
        break;
    case PROBE_LOG:
        real[0] = ref_log(dtype, x);
        break;
    case PROBE_EXP:
        real[0] = ref_exp(dtype, x);
        break;
    case PROBE_POISSON:
        out->whole[0] = ref_next_poisson(s, step->a);
        break;
    case PROBE_BINOMIAL:
        out->whole[0] = ref_next_binomial(s, (double)step->n, step->a);
        break;
    case PROBE_PERMUTED:
        out->whole[0] = ref_permuted(key, step->n, step->k);
        break;
    default: {
        const isodrop_key child = ref_child(key, step->n);
        memcpy(out->whole, &child, sizeof child);
    }
    }
    for (int k = 0; k < 3; k++)
        ref_store(dtype, step->is_f64 ? (void *)out->f64 : out->f32, k, ref_encode(dtype, real[k]));
    memcpy(&out->after, s, sizeof *s);
}

static bool is_subnormal(const probe_step *step, double x) {
    return x > 0 && x < (step->is_f64 ? DBL_MIN : FLT_MIN);
}

static bool has_subnormal_parameter(const probe_step *step) {
    return is_subnormal(step, fabs(step->a)) || is_subnormal(step, fabs(step->b));
}

static double first_real(const probe_step *step, const probe_result *result) {
    return step->is_f64 ? result->f64[0] : result->f32[0];
}

/* Whether a flush mode explains the result. Even then, a gamma or a beta is never 0. */
static bool is_flushed(const probe_step *step, const probe_result *found,
                       const probe_result *expected) {
    const double value = first_real(step, found);
    return is_subnormal(step, first_real(step, expected)) &&
           (step->function == PROBE_EXP ? value == 0 : is_subnormal(step, value));
}

static void print_result(const char *name, const probe_step *step, const probe_result *result) {
    fprintf(stderr, "  %s %a or %#" PRIx64 "\n", name, first_real(step, result), result->whole[0]);
}

int probe_stream_differs(const probe_stream_input *in, const probe_stream_output *found,
                         bool keeps_subnormals) {
    ref_stream s = ref_stream_at(in->key, in->index);
    if (UNLESS(sizeof found->start == sizeof s && !memcmp(&found->start, &s, sizeof s)))
        return 1;
    for (int i = 0; i < in->count; i++) {
        const probe_step *step = &in->steps[i];
        const probe_result *result = &found->results[i];
        if (!keeps_subnormals && has_subnormal_parameter(step))
            break;
        probe_result expected = {0};
        work_out(in->key, &s, step, &expected);
#define SAME(field) !memcmp(&result->field, &expected.field, sizeof expected.field)
        const bool reals_agree =
            (SAME(f32) && SAME(f64)) || (!keeps_subnormals && is_flushed(step, result, &expected));
        if (UNLESS(reals_agree) || UNLESS(SAME(whole)) || UNLESS(SAME(after))) {
            fprintf(
                stderr,
                "  step %d: probe_function %d in f%d, a %a, b %a, n %" PRId64 ", k %" PRId64 "\n",
                i, (int)step->function, step->is_f64 ? 64 : 32, step->a, step->b, step->n, step->k);
            print_result("found", step, result);
            print_result("expected", step, &expected);
            return 1;
        }
#undef SAME
    }
    return 0;
}
