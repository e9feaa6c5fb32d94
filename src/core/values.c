/* Checks an operation's scalar arguments, and works out the constants that its elements use. */
#include "config.h"

#include "core.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

/* The precision for %g: 15 digits if they identify the value, and else 17. So 0.1 is printed as the
 * caller wrote it. */
static int digits_of(double value) {
    char text[32];
    (void)snprintf(text, sizeof text, "%.*g", DBL_DIG, value);
    return strtod(text, NULL) == value ? DBL_DIG : DBL_DECIMAL_DIG;
}

isodrop_status isodrop_refuse_number(const char *name, double value, const char *cause,
                                     failure *why) {
    return isnan(value) ? REFUSE(why, "%s: is NaN", name)
                        : REFUSE(why, "%s: %.*g %s", name, digits_of(value), value, cause);
}

isodrop_status isodrop_prepare_nothing(const call *call, plan *plan, failure *why) {
    (void)call, (void)plan, (void)why;
    return ISODROP_OK;
}

/* Sets a constant of the plan, rounded to its compute type. */
#define SET(plan, field, to)                                                                       \
    ((plan)->dtypes[OUT] == ISODROP_F64 ? (void)((plan)->constants.f64.field = (to))               \
                                        : (void)((plan)->constants.f32.field = (float)(to)))

static isodrop_dtype compute_type(const plan *plan) {
    return plan->dtypes[OUT] == ISODROP_F64 ? ISODROP_F64 : ISODROP_F32;
}

/* Whether a value is finite after rounding to the type. Each bound is half an ulp above the type's
 * largest value. */
static bool fits(isodrop_dtype dtype, double value) {
    static const double bounds[] = {[ISODROP_F32] = 0x1.ffffffp127,
                                    [ISODROP_F64] = INFINITY,
                                    [ISODROP_F16] = 0x1.ffep15,
                                    [ISODROP_BF16] = 0x1.ffp127};
    return fabs(value) < bounds[dtype];
}

static isodrop_status refuse_range(const call *call, const plan *plan, const char *fault,
                                   failure *why) {
    return REFUSE(why, "lo, hi: the %s range [%.*g, %.*g) %s",
                  isodrop_dtype_name(plan->dtypes[OUT]), digits_of(call->lo), call->lo,
                  digits_of(call->hi), call->hi, fault);
}

/* These choose the variant of the uniform's formula: see formulas.h. The largest words give the
 * largest value, so they show whether any value needs the test against `last`. */
static uint8_t uniform_variant64(const isodrop_range64 *range) {
    const isodrop_range64 unbounded = {range->lo, range->span, range->first, INFINITY};
    return isodrop_ranged64(unbounded, UINT32_MAX, UINT32_MAX) > range->last ? 1 : 2;
}

static uint8_t uniform_variant32(const isodrop_range32 *range) {
    if (range->lo < range->first)
        return 0;
    const isodrop_range32 unbounded = {range->lo, range->span, range->first, INFINITY};
    const bool scales_exactly = range->span >= FLT_MIN * 0x1p24F;
    return isodrop_ranged32(unbounded, UINT32_MAX) > range->last || !scales_exactly ? 1 : 2;
}

isodrop_status isodrop_prepare_uniform(const call *call, plan *plan, failure *why) {
    const double lo = call->lo, hi = call->hi;
    const isodrop_dtype dtype = plan->dtypes[OUT];
    if (!fits(dtype, lo) || !fits(dtype, hi))
        return refuse_range(call, plan, "has an end that is not finite", why);
    if (lo > hi)
        return refuse_range(call, plan, "is reversed", why);
    if (!fits(compute_type(plan), hi - lo))
        return refuse_range(call, plan, "has a width that is not finite", why);
    if (dtype == ISODROP_F64) {
        plan->constants.f64.uniform = isodrop_range_f64(lo, hi);
        plan->variant = uniform_variant64(&plan->constants.f64.uniform);
        return ISODROP_OK;
    }
    isodrop_range32 *range = &plan->constants.f32.uniform;
    *range = dtype == ISODROP_F32   ? isodrop_range_f32(lo, hi)
             : dtype == ISODROP_F16 ? isodrop_range_f16(lo, hi)
                                    : isodrop_range_bf16(lo, hi);
    plan->variant = uniform_variant32(range);
    return range->first > range->last ? refuse_range(call, plan, "holds no value", why)
                                      : ISODROP_OK;
}

typedef enum parameter_sign { ANY_SIGN, NOT_NEGATIVE, POSITIVE } parameter_sign;

/* Checks a parameter's sign, and that value * factor, which the formula uses, is finite. */
static isodrop_status check_parameter(const plan *plan, const char *name, double value,
                                      double factor, parameter_sign sign, failure *why) {
    if (isnan(value) || (sign == NOT_NEGATIVE && value < 0) || (sign == POSITIVE && value <= 0))
        return isodrop_refuse_number(name, value,
                                     sign == POSITIVE ? "is not positive" : "is negative", why);
    if (!fits(compute_type(plan), value * factor))
        return REFUSE(why, "%s: %.*g is not finite in the call's %s arithmetic", name,
                      digits_of(value), value, isodrop_dtype_name(compute_type(plan)));
    return ISODROP_OK;
}

static isodrop_status prepare_scaled_normal(const call *call, double factor, plan *plan,
                                            failure *why) {
    TRY(check_parameter(plan, "mean", call->mean, factor, ANY_SIGN, why));
    TRY(check_parameter(plan, "std", call->std, factor, NOT_NEGATIVE, why));
    SET(plan, normal.mean, call->mean * factor);
    SET(plan, normal.std, call->std * factor);
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_normal(const call *call, plan *plan, failure *why) {
    return prepare_scaled_normal(call, 1, plan, why);
}

isodrop_status isodrop_prepare_log_normal(const call *call, plan *plan, failure *why) {
    /* A standard normal value is always below 10 in size, and 2^120 and 2^-120 are well inside
     * either compute type. */
    plan->variant = (fabs(call->mean) + 10 * call->std) * ISODROP_LOG2E_ < 120;
    return prepare_scaled_normal(call, ISODROP_LOG2E_, plan, why);
}

/* Each type's smallest positive value. */
static const double least[] = {[ISODROP_F32] = 0x1p-149,
                               [ISODROP_F64] = 0x1p-1074,
                               [ISODROP_F16] = 0x1p-24,
                               [ISODROP_BF16] = 0x1p-133};

isodrop_status isodrop_prepare_exponential(const call *call, plan *plan, failure *why) {
    TRY(check_parameter(plan, "mean", call->mean, ISODROP_LN2_, POSITIVE, why));
    SET(plan, exponential.scale, call->mean * ISODROP_LN2_);
    SET(plan, exponential.least, least[plan->dtypes[OUT]]);
    return ISODROP_OK;
}

static isodrop_status check_truncation(const call *call, const plan *plan, bool has_value,
                                       isodrop_window_ window, failure *why) {
    if (window.extent >> 32 == 0)
        return refuse_range(call, plan, "holds less than 2^-32 of the probability", why);
    return has_value ? ISODROP_OK : refuse_range(call, plan, "holds no value", why);
}

isodrop_status isodrop_prepare_truncated_normal(const call *call, plan *plan, failure *why) {
    const double mean = call->mean, std = call->std, lo = call->lo, hi = call->hi;
    const isodrop_dtype dtype = plan->dtypes[OUT];
    TRY(check_parameter(plan, "mean", mean, 1, ANY_SIGN, why));
    TRY(check_parameter(plan, "std", std, 1, POSITIVE, why));
    if (isnan(lo) || isnan(hi))
        return refuse_range(call, plan, "has an end that is NaN", why);
    if (lo >= hi)
        return refuse_range(call, plan, lo > hi ? "is reversed" : "is empty", why);
    if (dtype == ISODROP_F64) {
        const isodrop_truncation64 made = isodrop_truncation_f64(mean, std, lo, hi);
        plan->constants.f64.truncated = made;
        return check_truncation(call, plan, made.first <= made.last, made.window_, why);
    }
    const isodrop_truncation32 made =
        dtype == ISODROP_F32   ? isodrop_truncation_f32(mean, std, lo, hi)
        : dtype == ISODROP_F16 ? isodrop_truncation_f16(mean, std, lo, hi)
                               : isodrop_truncation_bf16(mean, std, lo, hi);
    plan->constants.f32.truncated = made;
    return check_truncation(call, plan, made.first <= made.last, made.window_, why);
}

static isodrop_status prepare_integers(const call *call, bool includes_hi, plan *plan,
                                       failure *why) {
    static const struct {
        int64_t least, most;
    } limits[] = {[ISODROP_I32] = {INT32_MIN, INT32_MAX},
                  [ISODROP_I64] = {INT64_MIN, INT64_MAX},
                  [ISODROP_U32] = {0, UINT32_MAX},
                  [ISODROP_U8] = {0, UINT8_MAX}};
    const int64_t lo = call->int_lo, hi = call->int_hi;
    const char *names = includes_hi ? "first, last" : "lo, hi";
    const char bracket = includes_hi ? ']' : ')';
    if (includes_hi ? lo > hi : lo >= hi)
        return REFUSE(why, "%s: the range [%" PRId64 ", %" PRId64 "%c is empty", names, lo, hi,
                      bracket);
    const int64_t last = includes_hi ? hi : hi - 1;
    if (lo < limits[plan->dtypes[OUT]].least || last > limits[plan->dtypes[OUT]].most)
        return REFUSE(why, "%s: %s cannot hold the range [%" PRId64 ", %" PRId64 "%c", names,
                      isodrop_dtype_name(plan->dtypes[OUT]), lo, hi, bracket);
    const uint64_t span = (uint64_t)last - (uint64_t)lo + 1; /* 0 for all 2^64 */
    plan->constants.f32.integer.lo = (uint64_t)lo;
    plan->constants.f32.integer.span = span;
    if (isodrop_span_words(span) == 4)
        plan->op = OP_wide_integer;
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_integer(const call *call, plan *plan, failure *why) {
    return prepare_integers(call, false, plan, why);
}

isodrop_status isodrop_prepare_inclusive_integer(const call *call, plan *plan, failure *why) {
    return prepare_integers(call, true, plan, why);
}

static isodrop_status check_p(double p, failure *why) {
    return p >= 0 && p <= 1 ? ISODROP_OK : isodrop_refuse_number("p", p, "is outside [0, 1]", why);
}

static isodrop_status check_dropout(const call *call, failure *why) {
    TRY(check_p(call->p, why));
    if (call->flags & ~(uint32_t)(ISODROP_CLASSIC | ISODROP_MULTIPLY))
        return REFUSE(why, "flags: %#" PRIx32 " has unknown bits", call->flags);
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_dropout(const call *call, plan *plan, failure *why) {
    TRY(check_dropout(call, why));
    plan->threshold = isodrop_keep_threshold(call->p);
    plan->variant = (call->flags & ISODROP_MULTIPLY) != 0;
    SET(plan, dropout.scale, call->flags & ISODROP_CLASSIC ? 1 : isodrop_inverted_scale(call->p));
    SET(plan, dropout.zero, plan->data[B] ? -0.0 : 0.0);
    if (plan->op == OP_bias_dropout_add && !plan->dtypes[A] && !plan->dtypes[B])
        plan->op = OP_dropout;
    if (plan->op == OP_masked_dropout && call->p == 1) {
        /* p = 1 drops every element, whatever the stored mask says. Plain dropout does that with
         * any key, so it is run instead, without the mask. */
        plan->op = OP_dropout;
        plan->data[MASK] = NULL;
        plan->dtypes[MASK] = 0;
    }
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_test(const call *call, plan *plan, failure *why) {
    TRY(check_dropout(call, why));
    SET(plan, value, isodrop_classic_scale(call->p));
    if (!(call->flags & ISODROP_CLASSIC))
        plan->op = OP_copy;
    const bool in_place = plan->op == OP_copy && plan->data[X] == plan->data[OUT];
    if (in_place) /* nothing to do: the overlap check has shown that x and y are one view */
        plan->count = 0;
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_threshold(const call *call, plan *plan, failure *why) {
    (void)why;
    SET(plan, threshold.limit, call->threshold);
    SET(plan, threshold.low, call->lo);
    SET(plan, threshold.high, call->hi);
    /* A float is below a real number exactly when it is below that number rounded up. */
    float *limit = &plan->constants.f32.threshold.limit;
    if (compute_type(plan) == ISODROP_F32 && *limit < call->threshold)
        *limit = nextafterf(*limit, INFINITY);
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_fill(const call *call, plan *plan, failure *why) {
    (void)why;
    SET(plan, value, call->lo);
    return ISODROP_OK;
}

/* ---- Samplers. A parameter's number is not checked where a tensor takes its place. ---- */

static isodrop_status check_shape(const plan *plan, int operand, const char *name, double value,
                                  failure *why) {
    if (plan->dtypes[operand])
        return ISODROP_OK;
    TRY(check_parameter(plan, name, value, 1, POSITIVE, why));
    if (compute_type(plan) == ISODROP_F32 && (float)value == 0)
        return isodrop_refuse_number(name, value, "is 0 in the call's F32 arithmetic", why);
    return ISODROP_OK;
}

static void set_sampler(plan *plan, double a, double b, double first, double last) {
    const bool wide = compute_type(plan) == ISODROP_F64;
    plan->constants.sampler.a = a;
    plan->constants.sampler.b = b;
    plan->constants.sampler.first =
        wide ? isodrop_f64_bits_(first) : isodrop_f32_bits_((float)first);
    plan->constants.sampler.last = wide ? isodrop_f64_bits_(last) : isodrop_f32_bits_((float)last);
}

isodrop_status isodrop_prepare_gamma(const call *call, plan *plan, failure *why) {
    TRY(check_shape(plan, A, "alpha", call->a, why));
    TRY(check_parameter(plan, "scale", call->b, 1, POSITIVE, why));
    if (call->b < (compute_type(plan) == ISODROP_F64 ? DBL_MIN : FLT_MIN))
        return isodrop_refuse_number("scale", call->b, "is subnormal in the call's arithmetic",
                                     why);
    set_sampler(plan, call->a, call->b, least[plan->dtypes[OUT]], INFINITY);
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_beta(const call *call, plan *plan, failure *why) {
    static const double step_below_one[] = {[ISODROP_F32] = 0x1p-24,
                                            [ISODROP_F64] = 0x1p-53,
                                            [ISODROP_F16] = 0x1p-11,
                                            [ISODROP_BF16] = 0x1p-8};
    const isodrop_dtype dtype = plan->dtypes[OUT];
    TRY(check_shape(plan, A, "a", call->a, why));
    TRY(check_shape(plan, B, "b", call->b, why));
    set_sampler(plan, call->a, call->b, least[dtype], 1 - step_below_one[dtype]);
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_poisson(const call *call, plan *plan, failure *why) {
    if (!plan->dtypes[A] && !isodrop_is_law_(false, call->a, 0))
        return isodrop_refuse_number("rate", call->a, "is outside [0, 2^51]", why);
    set_sampler(plan, call->a, 0, 0, 0);
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_binomial(const call *call, plan *plan, failure *why) {
    if (!plan->dtypes[A] && !isodrop_is_law_(true, (double)call->count, 0))
        return REFUSE(why, "count: %" PRId64 " is outside [0, 2^51]", call->count);
    if (!plan->dtypes[B])
        TRY(check_p(call->p, why));
    set_sampler(plan, (double)call->count, call->p, 0, 0);
    return ISODROP_OK;
}
