/* The operations of the public header. Each describes its call; run() does the rest. */
#include "config.h"

#include "core.h"
#include "float_mode.h"

#define REQUIRED(tensor)                                                                           \
    { tensor, #tensor, false, false }
#define OPTIONAL(tensor)                                                                           \
    { tensor, #tensor, true, false }
#define BROADCAST(tensor)                                                                          \
    { tensor, #tensor, true, true }

/* Not inlined, so that none of its arithmetic moves across a change of the float mode. */
__attribute__((noinline)) static isodrop_status plan_and_run(const isodrop_context *context,
                                                             const call *call,
                                                             const float_mode *callers,
                                                             failure *why) {
    plan plan; /* not cleared whole: most of its axes are never used */
    plan.op = call->op;
    plan.variant = false;
    plan.threshold = 0;
    plan.constants.f64 = (constants64){.truncated = {0}}; /* the largest member */
    plan.key = (isodrop_key){0};
    plan.device_key = NULL;

    TRY(check_given(context, "context", why));
    TRY(isodrop_plan_tensors(call, &plan, why));
    if (plan_words(&plan))
        TRY(isodrop_plan_draw(call->draw, &plan, why));
    if (plan.count)
        TRY(isodrop_check_overlap(&plan, why));
    if (call->prepare)
        TRY(call->prepare(call, &plan, why));
    if (!plan.count)
        return ISODROP_OK;
    isodrop_plan_layout(&plan);
    if (context->kind == ISODROP_CPU) /* it starts its threads in the caller's mode: cpu/team.c */
        float_mode_leave(callers);
    return context->backend->run(&context->target, &plan, why);
}

static isodrop_status run(const char *function, const isodrop_context *context, const call *call) {
    failure why;
    float_mode callers;
    float_mode_enter(&callers);
    const isodrop_status status = plan_and_run(context, call, &callers, &why);
    float_mode_leave(&callers);
    return isodrop_report(function, status, &why);
}

isodrop_status isodrop_bits(isodrop_context *context, const isodrop_draw *draw,
                            const isodrop_tensor *out) {
    const call call = {.op = OP_bits, .draw = draw, .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_uniform(isodrop_context *context, const isodrop_draw *draw, double lo,
                               double hi, const isodrop_tensor *out) {
    const call call = {.op = OP_uniform,
                       .prepare = isodrop_prepare_uniform,
                       .draw = draw,
                       .lo = lo,
                       .hi = hi,
                       .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_uniform_int(isodrop_context *context, const isodrop_draw *draw, int64_t lo,
                                   int64_t hi, const isodrop_tensor *out) {
    const call call = {.op = OP_integer,
                       .prepare = isodrop_prepare_integer,
                       .draw = draw,
                       .int_lo = lo,
                       .int_hi = hi,
                       .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_uniform_int_inclusive(isodrop_context *context, const isodrop_draw *draw,
                                             int64_t first, int64_t last,
                                             const isodrop_tensor *out) {
    const call call = {.op = OP_integer,
                       .prepare = isodrop_prepare_integer,
                       .draw = draw,
                       .int_lo = first,
                       .int_hi = last,
                       .includes_hi = true,
                       .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_normal(isodrop_context *context, const isodrop_draw *draw, double mean,
                              double std, const isodrop_tensor *out) {
    const call call = {.op = OP_normal,
                       .prepare = isodrop_prepare_normal,
                       .draw = draw,
                       .mean = mean,
                       .std = std,
                       .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_log_normal(isodrop_context *context, const isodrop_draw *draw, double mean,
                                  double std, const isodrop_tensor *out) {
    const call call = {.op = OP_log_normal,
                       .prepare = isodrop_prepare_log_normal,
                       .draw = draw,
                       .mean = mean,
                       .std = std,
                       .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_exponential(isodrop_context *context, const isodrop_draw *draw, double mean,
                                   const isodrop_tensor *out) {
    const call call = {.op = OP_exponential,
                       .prepare = isodrop_prepare_exponential,
                       .draw = draw,
                       .mean = mean,
                       .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_truncated_normal(isodrop_context *context, const isodrop_draw *draw,
                                        double mean, double std, double lo, double hi,
                                        const isodrop_tensor *out) {
    const call call = {.op = OP_truncated_normal,
                       .prepare = isodrop_prepare_truncated_normal,
                       .draw = draw,
                       .mean = mean,
                       .std = std,
                       .lo = lo,
                       .hi = hi,
                       .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_stochastic_round(isodrop_context *context, const isodrop_draw *draw,
                                        const isodrop_tensor *x, const isodrop_tensor *addend,
                                        const isodrop_tensor *y) {
    const call call = {
        .op = OP_stochastic_round,
        .draw = draw,
        .tensors = {[X] = REQUIRED(x), [RESIDUAL] = OPTIONAL(addend), [OUT] = REQUIRED(y)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_mask(isodrop_context *context, const isodrop_draw *draw, double p,
                            const isodrop_tensor *mask) {
    const call call = {.op = OP_mask,
                       .prepare = isodrop_prepare_dropout,
                       .draw = draw,
                       .p = p,
                       .tensors = {[MASK] = REQUIRED(mask)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_threshold(isodrop_context *context, double threshold, double low,
                                 double high, const isodrop_tensor *x, const isodrop_tensor *y) {
    const call call = {.op = OP_threshold,
                       .prepare = isodrop_prepare_threshold,
                       .threshold = threshold,
                       .low = low,
                       .high = high,
                       .tensors = {[X] = REQUIRED(x), [OUT] = REQUIRED(y)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_fill(isodrop_context *context, double value, const isodrop_tensor *out) {
    const call call = {.op = OP_fill,
                       .prepare = isodrop_prepare_fill,
                       .value = value,
                       .tensors = {[OUT] = REQUIRED(out)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_dropout_train(isodrop_context *context, const isodrop_draw *draw, double p,
                                     uint32_t flags, const isodrop_tensor *x,
                                     const isodrop_tensor *y, const isodrop_tensor *mask) {
    const call call = {
        .op = OP_dropout,
        .prepare = isodrop_prepare_dropout,
        .draw = draw,
        .p = p,
        .flags = flags,
        .tensors = {[X] = REQUIRED(x), [OUT] = REQUIRED(y), [MASK] = OPTIONAL(mask)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_dropout_test(isodrop_context *context, double p, uint32_t flags,
                                    const isodrop_tensor *x, const isodrop_tensor *y) {
    const call call = {.op = flags & ISODROP_CLASSIC ? OP_scale : OP_copy,
                       .prepare = isodrop_prepare_test,
                       .p = p,
                       .flags = flags,
                       .tensors = {[X] = REQUIRED(x), [OUT] = REQUIRED(y)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_dropout_backward(isodrop_context *context, const isodrop_draw *draw,
                                        double p, uint32_t flags, const isodrop_tensor *dy,
                                        const isodrop_tensor *dx) {
    const call call = {.op = OP_dropout,
                       .prepare = isodrop_prepare_dropout,
                       .draw = draw,
                       .p = p,
                       .flags = flags,
                       .tensors = {[X] = REQUIRED(dy), [OUT] = REQUIRED(dx)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_dropout_backward_masked(isodrop_context *context, double p, uint32_t flags,
                                               const isodrop_tensor *mask, const isodrop_tensor *dy,
                                               const isodrop_tensor *dx) {
    const call call = {
        .op = OP_masked_dropout,
        .prepare = isodrop_prepare_dropout,
        .p = p,
        .flags = flags,
        .tensors = {[MASK] = REQUIRED(mask), [X] = REQUIRED(dy), [OUT] = REQUIRED(dx)}};
    return run(__func__, context, &call);
}

isodrop_status isodrop_bias_dropout_add(isodrop_context *context, const isodrop_draw *draw,
                                        double p, uint32_t flags, const isodrop_tensor *x,
                                        const isodrop_tensor *bias, const isodrop_tensor *residual,
                                        const isodrop_tensor *y, const isodrop_tensor *mask) {
    const call call = {.op = bias || residual ? OP_bias_dropout_add : OP_dropout,
                       .prepare = isodrop_prepare_dropout,
                       .draw = draw,
                       .p = p,
                       .flags = flags,
                       .tensors = {[X] = REQUIRED(x),
                                   [BIAS] = BROADCAST(bias),
                                   [RESIDUAL] = BROADCAST(residual),
                                   [OUT] = REQUIRED(y),
                                   [MASK] = OPTIONAL(mask)}};
    return run(__func__, context, &call);
}
