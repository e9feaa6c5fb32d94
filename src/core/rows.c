/* Checks and plans the calls that work on rows: categorical and permutation. */
#include "config.h"

#include "core.h"
#include "scores.h"

#include <inttypes.h>

static isodrop_status check_has_row(const plan *plan, int operand, failure *why) {
    return plan->rank ? ISODROP_OK
                      : REFUSE(why, "%s: has rank 0, and so no row", plan->names[operand]);
}

/* Sets plan->constants.rows. isodrop_plan_draw must have run, and the rank must not be 0. */
static isodrop_status prepare_rows(const call *call, plan *plan, failure *why) {
    const isodrop_draw *draw = call->draw;
    const int last = plan->rank - 1;
    if (draw->shared_axes >> last & 1)
        return REFUSE(why, "draw: shared_axes has the last axis, along which the rows lie");
    const uint64_t global = (uint64_t)draw->global_shape[last];
    const uint64_t length = global ? global : plan->axes[last].length;
    if (plan->dtypes[OUT] == ISODROP_I32 && length > (uint64_t)1 << 31)
        return REFUSE(why, "%s: I32 cannot hold the coordinates of a row of length %" PRIu64,
                      plan->names[OUT], length);
    plan->constants.rows.length = length;
    plan->constants.rows.origin = (uint64_t)draw->origin[last];
    plan->constants.rows.first = plan->key.offset - draw->key.offset;
    return ISODROP_OK;
}

isodrop_status isodrop_prepare_permutation(const call *call, plan *plan, failure *why) {
    TRY(check_has_row(plan, OUT, why));
    return prepare_rows(call, plan, why);
}

isodrop_status isodrop_prepare_categorical(const call *call, plan *plan, failure *why) {
    plan->constants.rows.temperature = call->a;
    if (!plan->dtypes[A] && isnan(factor_of(call->a)))
        return isodrop_refuse_number("temperature", call->a,
                                     call->a < 0 ? "is negative" : "is too small; 0 is allowed",
                                     why);
    return prepare_rows(call, plan, why);
}

static isodrop_status check_one_choice_a_row(const plan *logits, const plan *rows, failure *why) {
    TRY(check_has_row(logits, X, why));
    if (rows->rank != logits->rank - 1)
        return REFUSE(why,
                      "choices: a shape of rank %d does not fit logits of rank %d; it must be %d",
                      rows->rank, logits->rank, logits->rank - 1);
    for (int axis = 0; axis < rows->rank; axis++)
        if (rows->axes[axis].length != logits->axes[axis].length)
            return REFUSE(why,
                          "choices: the shape does not match that of logits: axis %d has length "
                          "%" PRIu64 " against %" PRIu64,
                          axis, rows->axes[axis].length, logits->axes[axis].length);
    return ISODROP_OK;
}

/* Adds the operands of `rows`, which have one element for each row, to the plan of the logits.
 * Their stride along the last axis is 0. The row keys become operand B, whose strides count
 * keys. */
static void join_rows(const call *call, const plan *rows, plan *plan) {
    uint64_t keys = 1;
    for (int axis = rows->rank - 1; axis >= 0; keys *= rows->axes[axis--].length) {
        for (int operand = 0; operand < TENSORS; operand++)
            plan->axes[axis].strides[operand] |= rows->axes[axis].strides[operand];
        plan->axes[axis].strides[B] = keys;
    }
    for (int operand = 0; operand < TENSORS; operand++) {
        if (operand == X)
            continue;
        plan->data[operand] = rows->data[operand];
        plan->dtypes[operand] = rows->dtypes[operand];
        plan->names[operand] = rows->names[operand];
    }
    plan->data[B] = (void *)call->keys;
    plan->names[B] = "row_keys";
}

isodrop_status isodrop_plan_choices(const call *call, plan *plan, failure *why) {
    struct call of_rows = *call;
    of_rows.tensors[X].name = NULL;
    struct plan rows;
    rows.op = plan->op;
    TRY(isodrop_plan_input(&call->tensors[X], FLOATS, plan, why));
    TRY(isodrop_plan_tensors(&of_rows, &rows, why));
    TRY(check_one_choice_a_row(plan, &rows, why));
    TRY(isodrop_check_key(call->keys, "row_keys", why));
    join_rows(call, &rows, plan);
    TRY(isodrop_plan_draw(call->draw, call->keys ? (1U << rows.rank) - 1 : 0, plan, why));
    if (rows.count)
        TRY(isodrop_check_row_overlap(&rows, plan, why));
    if (!plan->count) { /* a row of no logits still gets its -1 */
        plan->data[X] = NULL;
        plan->count = rows.count;
    }
    return ISODROP_OK;
}
