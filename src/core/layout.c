/* Orders and merges a plan's axes, and chooses its walk. plan.h says what backends may rely on. */
#include "config.h"

#include "core.h"

static bool continues(const plan_axis *outer, const plan_axis *inner) {
    for (int operand = 0; operand < OPERANDS; operand++)
        if (outer->strides[operand] != inner->strides[operand] * inner->length)
            return false;
    return true;
}

/* Drops axes of length 1, and joins neighbours that every operand walks as one. */
static void merge_axes(plan *plan) {
    int kept = 0;
    for (int i = 0; i < plan->rank; i++) {
        plan_axis axis = plan->axes[i];
        if (axis.length == 1)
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

static uint64_t distance(const plan *plan, int axis, int operand) {
    return stride_size(plan->axes[axis].strides[operand]);
}

static void sort_axes(plan *plan, int operand) {
    for (int axis = 1; axis < plan->rank; axis++) {
        int place = axis;
        while (place > 0 && distance(plan, place - 1, operand) < distance(plan, axis, operand))
            place--;
        move_axis(plan, axis, place);
    }
}

/* The axis along which an operand moves least without standing still; the last one on a tie. */
static int nearest_axis(const plan *plan, int operand) {
    int nearest = plan->rank - 1;
    for (int axis = nearest - 1; axis >= 0; axis--)
        if (distance(plan, axis, operand) &&
            distance(plan, axis, operand) < distance(plan, nearest, operand))
            nearest = axis;
    return nearest;
}

static bool can_run(const plan *plan, int axis) {
    const uint64_t *strides = plan->axes[axis].strides;
    return strides[INDEX] <= 1 && (plan->mask != MASK_BIT || strides[MASK] == 1);
}

/* The last axis that can be the run axis, or -1. */
static int find_run_axis(const plan *plan) {
    int axis = plan->rank - 1;
    while (axis >= 0 && !can_run(plan, axis))
        axis--;
    return axis;
}

/* Nothing moves along an axis of length 1, so it may pass for contiguous in every operand. */
static void append_run_axis(plan *plan) {
    plan_axis *run = &plan->axes[plan->rank++];
    run->length = 1;
    for (int operand = 0; operand < OPERANDS; operand++)
        run->strides[operand] = 1;
}

/* In the tensors' own order, a bit mask is dense along the last axis. */
static bool bytes_span_rows(const plan *plan) {
    if (!plan_writes_bits(plan) || plan->rank == 0)
        return false;
    const int last = plan->rank - 1;
    return !can_run(plan, last) || (last > 0 && plan->axes[last].length % 8 != 0);
}

void isodrop_plan_layout(plan *plan) {
    merge_axes(plan);
    if (bytes_span_rows(plan)) {
        plan->walk = WALK_FLAT;
        if (find_run_axis(plan) < 0)
            append_run_axis(plan);
        return;
    }

    if (plan->rank > 1) {
        sort_axes(plan, plan_lead(plan));
        merge_axes(plan);
    }
    const int innermost = plan->rank - 1, run = find_run_axis(plan);
    bool tiles = innermost >= 0 && run != innermost;
    if (run < 0) {
        append_run_axis(plan);
    } else if (tiles) {
        move_axis(plan, run, innermost);
    } else {
        const int cross = nearest_axis(plan, X);
        tiles = cross != innermost;
        if (tiles)
            move_axis(plan, cross, innermost - 1);
    }
    plan->walk = tiles ? WALK_TILES : WALK_ROWS;
}
