/* Orders and merges a plan's axes, and names its layout. plan.h says what backends may rely on. */
#include "config.h"

#include "core.h"

static bool continues(const plan_axis *outer, const plan_axis *inner) {
    for (int operand = 0; operand < OPERANDS; operand++)
        if (outer->strides[operand] != inner->strides[operand] * inner->length)
            return false;
    return !outer->ids && !inner->ids;
}

/* Drops axes of length 1 that have no ids. Joins two neighbouring axes if, in every operand, the
 * outer stride is the inner stride times the inner length. */
static void merge_axes(plan *plan) {
    int kept = 0;
    for (int i = 0; i < plan->rank; i++) {
        plan_axis axis = plan->axes[i];
        if (axis.length == 1 && !axis.ids)
            continue;
        if (kept && continues(&plan->axes[kept - 1], &axis))
            axis.length *= plan->axes[--kept].length;
        plan->axes[kept++] = axis;
    }
    plan->rank = kept;
}

static void move_axis(plan *plan, int from, int to) {
    const plan_axis moved = plan->axes[from];
    for (int i = from; i != to; i += from < to ? 1 : -1)
        plan->axes[i] = plan->axes[from < to ? i + 1 : i - 1];
    plan->axes[to] = moved;
}

/* An axis of length 1 that has ids only adds a constant to INDEX. It is moved to the front, so that
 * it does not keep its neighbours from merging. */
static void put_single_ids_first(plan *plan) {
    for (int axis = 1; axis < plan->rank; axis++)
        if (plan->axes[axis].length == 1 && plan->axes[axis].ids)
            move_axis(plan, axis, 0);
}

static uint64_t distance(const plan *plan, int axis, int operand) {
    return plan->axes[axis].length == 1 ? UINT64_MAX
                                        : stride_size(plan->axes[axis].strides[operand]);
}

static void sort_axes(plan *plan, int operand) {
    for (int axis = 1; axis < plan->rank; axis++) {
        int place = axis;
        while (place > 0 && distance(plan, place - 1, operand) < distance(plan, axis, operand))
            place--;
        move_axis(plan, axis, place);
    }
}

/* The axis along which an operand has its smallest stride other than 0; the last one on a tie. */
static int nearest_axis(const plan *plan, int operand) {
    int nearest = plan->rank - 1;
    for (int axis = nearest - 1; axis >= 0; axis--)
        if (distance(plan, axis, operand) &&
            distance(plan, axis, operand) < distance(plan, nearest, operand))
            nearest = axis;
    return nearest;
}

static bool can_be_row(const plan *plan, int axis) {
    const uint64_t *strides = plan->axes[axis].strides;
    return strides[INDEX] <= 1 && !plan->axes[axis].ids &&
           (plan->dtypes[MASK] != ISODROP_BIT || strides[MASK] == 1);
}

/* The last axis that can be the row axis, or -1. */
static int find_row_axis(const plan *plan) {
    int axis = plan->rank - 1;
    while (axis >= 0 && !can_be_row(plan, axis))
        axis--;
    return axis;
}

/* Appends a row axis of length 1. Its strides are never used, so they are set to 1, which makes it
 * look contiguous in every operand. */
static void append_row_axis(plan *plan) {
    plan_axis *row = &plan->axes[plan->rank++];
    *row = (plan_axis){.length = 1};
    for (int operand = 0; operand < OPERANDS; operand++)
        row->strides[operand] = 1;
}

/* Whether a byte of a written bit mask may hold bits of several rows. The axes must still be in the
 * tensors' own order, in which a bit mask is dense along the last axis. */
static bool bytes_span_rows(const plan *plan) {
    if (!plan_writes_bits(plan) || plan->rank == 0)
        return false;
    const int last = plan->rank - 1;
    return !can_be_row(plan, last) || (last > 0 && plan->axes[last].length % 8 != 0);
}

void isodrop_plan_layout(plan *plan) {
    put_single_ids_first(plan);
    merge_axes(plan);
    if (bytes_span_rows(plan)) {
        plan->layout = LAYOUT_PACKED;
        if (find_row_axis(plan) < 0)
            append_row_axis(plan);
        return;
    }

    if (plan->rank > 1) {
        sort_axes(plan, plan_lead(plan));
        merge_axes(plan);
    }
    const int innermost = plan->rank - 1, row = find_row_axis(plan);
    bool crossed = innermost >= 0 && row != innermost;
    if (row < 0) {
        append_row_axis(plan);
    } else if (crossed) {
        move_axis(plan, row, innermost);
    } else {
        const int cross = nearest_axis(plan, X);
        crossed = cross != innermost;
        if (crossed)
            move_axis(plan, cross, innermost - 1);
    }
    plan->layout = crossed ? LAYOUT_CROSSED : LAYOUT_ROWS;
}
