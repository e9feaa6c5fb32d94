/* The functions that the core's files share. Every global name starts with isodrop_, so that the
 * static library clashes with no program. The shared library exports only the public ones. */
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

/* A public call, with its arguments as the caller gave them. */
typedef struct call {
    operation_name op;
    tensor_argument tensors[TENSORS];
    const isodrop_draw *draw;
    const isodrop_key *keys;
    /* Checks the scalar arguments below, and turns them into the plan's constants. */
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
/* The same for a plan whose only operand is X. `dtypes` is the set of types that X may have. */
isodrop_status isodrop_plan_input(const tensor_argument *x, unsigned dtypes, plan *plan,
                                  failure *why);
const char *isodrop_dtype_name(int dtype);

/* overlap.c */
isodrop_status isodrop_check_overlap(const plan *plan, failure *why);
/* For a categorical call. `rows` is the plan of the operands that have one element for each row of
 * the logits, and `logits` is the plan of the whole call. */
isodrop_status isodrop_check_row_overlap(const plan *rows, const plan *logits, failure *why);

/* draw.c: checks the draw, and sets the plan's keys, INDEX strides and ids. `shared` has a bit for
 * each axis to treat as shared, besides the draw's own shared_axes. */
isodrop_status isodrop_plan_draw(const isodrop_draw *draw, uint32_t shared, plan *plan,
                                 failure *why);
isodrop_status isodrop_check_key(const isodrop_key *key, const char *name, failure *why);

/* The functions that call.prepare may point to. They are in values.c and rows.c. */
#define DECLARE_PREPARATION(tag, name, operation, preparation, ...)                                \
    isodrop_status isodrop_prepare_##preparation(const call *call, plan *plan, failure *why);
CALL_TABLE(DECLARE_PREPARATION)

/* values.c: refuses a number with the message "<name>: <value> <cause>", or "<name>: is NaN". */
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
