/* What the core's files call in each other. Every global name starts with isodrop_, so that the
 * static library clashes with no program; only those of the public header are exported. */
#ifndef ISODROP_CORE_CORE_H
#define ISODROP_CORE_CORE_H

#include "backend.h"

struct isodrop_context {
    isodrop_backend kind;
    const backend *backend;
    target target;
    const char *auto_reason;
};

typedef struct tensor_argument {
    const isodrop_tensor *tensor;
    const char *name; /* NULL where the operation has no such operand */
    bool optional, broadcasts;
} tensor_argument;

/* An operation as its caller gave it. */
typedef struct call {
    operation_name op;
    tensor_argument tensors[TENSORS];
    const isodrop_draw *draw;
    /* If not NULL, checks the scalar arguments below, and turns them into the plan's constants. */
    isodrop_status (*prepare)(const struct call *call, plan *plan, failure *why);
    double p, lo, hi, mean, std, threshold, low, high, value;
    uint32_t flags;
    int64_t int_lo, int_hi;
    bool includes_hi; /* int_hi is the last integer of the range, and not the one after it */
} call;

/* error.c: makes a failure the thread's last error. Returns the status. */
isodrop_status isodrop_report(const char *function, isodrop_status status, const failure *why);

/* modules.c */
isodrop_status isodrop_load_module(isodrop_backend kind, const backend **table, failure *why);

/* cpu/backend.c */
extern const backend isodrop_cpu_backend;

/* tensors.c: sets the plan's types, data, count, and its axes in the tensors' own order. */
isodrop_status isodrop_plan_tensors(const call *call, plan *plan, failure *why);
const char *isodrop_dtype_name(int dtype);

/* overlap.c */
isodrop_status isodrop_check_overlap(const plan *plan, failure *why);

/* draw.c: sets the plan's keys, INDEX strides and ids. */
isodrop_status isodrop_plan_draw(const isodrop_draw *draw, plan *plan, failure *why);
isodrop_status isodrop_check_key(const isodrop_key *key, const char *name, failure *why);

/* values.c: the choices for call.prepare. */
isodrop_status isodrop_prepare_uniform(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_integer(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_normal(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_log_normal(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_exponential(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_truncated_normal(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_dropout(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_test(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_threshold(const call *call, plan *plan, failure *why);
isodrop_status isodrop_prepare_fill(const call *call, plan *plan, failure *why);

/* layout.c: orders and merges the axes, and names the layout. */
void isodrop_plan_layout(plan *plan);

static inline isodrop_status check_given(const void *pointer, const char *name, failure *why) {
    return pointer ? ISODROP_OK : REFUSE(why, "%s: is NULL", name);
}

#endif
