/* Checks an operation's scalar arguments, and works out the constants that its elements use. */
#include "config.h"

#include "core.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

/* The precision for %g that gives the value back, so that 0.1 reads as the caller wrote it. */
static int digits_of(double value) {
    char text[32];
    (void)snprintf(text, sizeof text, "%.*g", DBL_DIG, value);
    return strtod(text, NULL) == value ? DBL_DIG : DBL_DECIMAL_DIG;
}

isodrop_status isodrop_prepare_bits(const call *call, plan *plan, failure *why) {
    (void)call, (void)why;
    plan->words = 1;
    return ISODROP_OK;
}

/* Whether a value rounds to a finite one of the type: the bound is half a step past the largest. */
static bool fits(isodrop_dtype dtype, double value) {
    static const double bounds[] = {[ISODROP_F32] = 0x1.ffffffp127,
                                    [ISODROP_F64] = INFINITY,
                                    [ISODROP_F16] = 0x1.ffep15,
                                    [ISODROP_BF16] = 0x1.ffp127};
    return fabs(value) < bounds[dtype];
}

/* Returns what is wrong with the range, or NULL. */
static const char *make_range(double lo, double hi, isodrop_dtype dtype, plan_values *values) {
    if (!fits(dtype, lo) || !fits(dtype, hi))
        return "has an end that is not finite";
    if (lo > hi)
        return "is reversed";
    if (!fits(dtype == ISODROP_F64 ? ISODROP_F64 : ISODROP_F32, hi - lo))
        return "has a width that is not finite";
    if (dtype == ISODROP_F64) {
        values->f64.range = isodrop_range_f64(lo, hi);
        return NULL;
    }
    values->f32.range = dtype == ISODROP_F32   ? isodrop_range_f32(lo, hi)
                        : dtype == ISODROP_F16 ? isodrop_range_f16(lo, hi)
                                               : isodrop_range_bf16(lo, hi);
    return values->f32.range.first > values->f32.range.last ? "holds no value" : NULL;
}

isodrop_status isodrop_prepare_uniform(const call *call, plan *plan, failure *why) {
    const char *fault = make_range(call->lo, call->hi, plan->dtype, &plan->values);
    if (fault)
        return REFUSE(why, "lo, hi: the %s range [%.*g, %.*g) %s", isodrop_dtype_name(plan->dtype),
                      digits_of(call->lo), call->lo, digits_of(call->hi), call->hi, fault);
    plan->words = plan->dtype == ISODROP_F64 ? 2 : 1;
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_integer(const call *call, plan *plan, failure *why) {
    static const struct {
        int64_t least, most;
    } limits[] = {[ISODROP_I32] = {INT32_MIN, INT32_MAX},
                  [ISODROP_I64] = {INT64_MIN, INT64_MAX},
                  [ISODROP_U32] = {0, UINT32_MAX},
                  [ISODROP_U8] = {0, UINT8_MAX}};
    const int64_t lo = call->int_lo, hi = call->int_hi;
    if (lo >= hi)
        return REFUSE(why, "lo, hi: the range [%" PRId64 ", %" PRId64 ") is empty", lo, hi);
    if (lo < limits[plan->dtype].least || hi - 1 > limits[plan->dtype].most)
        return REFUSE(why, "lo, hi: %s cannot hold the range [%" PRId64 ", %" PRId64 ")",
                      isodrop_dtype_name(plan->dtype), lo, hi);
    plan->values.lo = (uint64_t)lo;
    plan->values.span = (uint64_t)hi - (uint64_t)lo;
    plan->words = isodrop_span_words(plan->values.span);
    return ISODROP_OK;
}

static isodrop_status check_dropout(const call *call, failure *why) {
    if (isnan(call->p))
        return REFUSE(why, "p: is NaN");
    if (call->p < 0 || call->p > 1)
        return REFUSE(why, "p: %.*g is outside [0, 1]", digits_of(call->p), call->p);
    if (call->flags & ~(uint32_t)(ISODROP_CLASSIC | ISODROP_MULTIPLY))
        return REFUSE(why, "flags: %#" PRIx32 " has unknown bits", call->flags);
    return ISODROP_OK;
}

static void set_scale(plan *plan, double scale) {
    plan->values.f64.scale = scale;
    plan->values.f32.scale = (float)scale;
}

isodrop_status isodrop_prepare_dropout(const call *call, plan *plan, failure *why) {
    TRY(check_dropout(call, why));
    plan->values.threshold = isodrop_keep_threshold(call->p);
    plan->values.multiply = call->flags & ISODROP_MULTIPLY;
    set_scale(plan, call->flags & ISODROP_CLASSIC ? 1 : isodrop_inverted_scale(call->p));
    if (plan->op == OP_MASKED && call->p == 1) { /* no draw keeps anything, so any will do */
        plan->op = OP_DROPOUT;
        plan->mask = MASK_NONE;
    }
    plan->words = plan->op != OP_MASKED;
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_test(const call *call, plan *plan, failure *why) {
    TRY(check_dropout(call, why));
    set_scale(plan, isodrop_classic_scale(call->p));
    const bool in_place = plan->op == OP_COPY && plan->data[X] == plan->data[OUT];
    if (in_place) /* the overlap check has refused any other view of the same address */
        plan->count = 0;
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_threshold(const call *call, plan *plan, failure *why) {
    (void)why;
    /* A float is below a real number exactly when it is below that number rounded up. */
    float limit = (float)call->threshold;
    if (limit < call->threshold)
        limit = nextafterf(limit, INFINITY);
    plan->values.f32 =
        (plan_reals32){.limit = limit, .low = (float)call->low, .high = (float)call->high};
    plan->values.f64 =
        (plan_reals64){.limit = call->threshold, .low = call->low, .high = call->high};
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_fill(const call *call, plan *plan, failure *why) {
    (void)why;
    plan->values.f32.low = (float)call->low;
    plan->values.f64.low = call->low;
    return ISODROP_OK;
}
