/* The operations of the public header. Each is made from its row of calls.h. */
#include "config.h"

#include "core.h"
#include "float_mode.h"

static isodrop_status plan_elements(const call *call, plan *plan, failure *why) {
    TRY(isodrop_plan_tensors(call, plan, why));
    if (plan_has_draw(plan))
        TRY(isodrop_plan_draw(call->draw, 0, plan, why));
    return plan->count ? isodrop_check_overlap(plan, why) : ISODROP_OK;
}

/* Not inlined, so that none of its arithmetic moves across a change of the float mode. */
__attribute__((noinline)) static isodrop_status plan_and_run(const isodrop_context *context,
                                                             const call *call,
                                                             const float_mode *callers,
                                                             failure *why) {
    plan plan; /* not cleared whole: most of its axes are never used */
    plan.op = call->op;
    plan.variant = 0;
    plan.threshold = 0;
    plan.constants.f64 = (constants64){.truncated = {0}}; /* clears the largest member */
    plan.key = (isodrop_key){0};
    plan.device_key = NULL;

    TRY(check_given(context, "context", why));
    const bool chooses = operations[plan.op].source == WHOLE_ROW;
    TRY((chooses ? isodrop_plan_choices : plan_elements)(call, &plan, why));
    TRY(call->prepare(call, &plan, why));
    if (!plan.count)
        return ISODROP_OK;
    if (!chooses)
        isodrop_plan_layout(&plan);
    if (context->kind == ISODROP_CPU) /* workers must inherit the caller's mode: see cpu/team.c */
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

#define DECLARE_DRAW(name, place) , const isodrop_draw *name
#define DECLARE_KEYS(name, place) , const isodrop_key *name
#define DECLARE_REAL(name, place) , double name
#define DECLARE_INTEGER(name, place) , int64_t name
#define DECLARE_FLAGS(name, place) , uint32_t name
#define DECLARE_READS(name, place) , const isodrop_tensor *name
#define DECLARE_WRITES DECLARE_READS
#define DECLARE_MAY_READ DECLARE_READS
#define DECLARE_MAY_WRITE DECLARE_READS
#define DECLARE_BROADCASTS DECLARE_READS

#define STORE_DRAW(name, place) .place = (name),
#define STORE_KEYS STORE_DRAW
#define STORE_REAL STORE_DRAW
#define STORE_INTEGER STORE_DRAW
#define STORE_FLAGS STORE_DRAW
#define STORE_READS(name, place) .tensors[place] = {name, #name, false, false},
#define STORE_WRITES STORE_READS
#define STORE_MAY_READ(name, place) .tensors[place] = {name, #name, true, false},
#define STORE_MAY_WRITE STORE_MAY_READ
#define STORE_BROADCASTS(name, place) .tensors[place] = {name, #name, true, true},

#define DEFINE_CALL(tag, name, operation, preparation, ...)                                        \
    isodrop_status isodrop_##name(                                                                 \
        isodrop_context *context EACH_PARAMETER(DECLARE_, __VA_ARGS__)) {                          \
        const call call = {.op = OP_##operation,                                                   \
                           .prepare = isodrop_prepare_##preparation,                               \
                           EACH_PARAMETER(STORE_, __VA_ARGS__)};                                   \
        return run(__func__, context, &call);                                                      \
    }
CALL_TABLE(DEFINE_CALL)
