/* What the core's files call in each other. Every global name starts with isodrop_, so that the
 * static library clashes with no program; only those of the public header are exported. */
#ifndef ISODROP_CORE_CORE_H
#define ISODROP_CORE_CORE_H

#include "backend.h"
#include "calls.h"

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
    const isodrop_key *keys;
    /* Checks the numbers below, and turns them into the plan's constants. */
    isodrop_status (*prepare)(const struct call *call, plan *plan, failure *why);
    CALL_NUMBERS;
} call;

/* error.c: makes a failure the thread's last error. Returns the status. */
isodrop_status isodrop_report(const char *function, isodrop_status status, const failure *why);

/* modules.c */
isodrop_status isodrop_load_module(isodrop_backend kind, const backend **table, failure *why);

/* cpu/backend.c */
extern const backend isodrop_cpu_backend;

/* tensors.c: sets the plan's types, data, count, and its axes in the tensors' own order. */
isodrop_status isodrop_plan_tensors(const call *call, plan *plan, failure *why);
/* The same for a plan whose only operand is X, which may have these types. */
isodrop_status isodrop_plan_input(const tensor_argument *x, unsigned dtypes, plan *plan,
                                  failure *why);
const char *isodrop_dtype_name(int dtype);

/* overlap.c */
isodrop_status isodrop_check_overlap(const plan *plan, failure *why);
/* `rows` has the operands of a categorical draw that have one element for each row of `logits`. */
isodrop_status isodrop_check_row_overlap(const plan *rows, const plan *logits, failure *why);

/* draw.c: sets the plan's keys, INDEX strides and ids. The axes of `shared` count as shared too. */
isodrop_status isodrop_plan_draw(const isodrop_draw *draw, uint32_t shared, plan *plan,
                                 failure *why);
isodrop_status isodrop_check_key(const isodrop_key *key, const char *name, failure *why);

/* The choices for call.prepare, in values.c and rows.c. */
#define DECLARE_PREPARATION(tag, name, operation, preparation, ...)                                \
    isodrop_status isodrop_prepare_##preparation(const call *call, plan *plan, failure *why);
CALL_TABLE(DECLARE_PREPARATION)

/* values.c: refuses a number as "name: value cause", or as NaN. */
isodrop_status isodrop_refuse_number(const char *name, double value, const char *cause,
                                     failure *why);

/* rows.c: checks and plans the tensors and the draw of a categorical call. */
isodrop_status isodrop_plan_choices(const call *call, plan *plan, failure *why);

/* layout.c: orders and merges the axes, and names the layout. */
void isodrop_plan_layout(plan *plan);

static inline isodrop_status check_given(const void *pointer, const char *name, failure *why) {
    return pointer ? ISODROP_OK : REFUSE(why, "%s: is NULL", name);
}

#endif
