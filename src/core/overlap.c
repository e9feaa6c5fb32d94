/* Refuses an output that shares memory with another operand, where the result would depend on the
 * order of the walk. */
#include "config.h"

#include "collision.h"
#include "core.h"

typedef struct footprint {
    view view;
    bool gapless; /* every byte belongs to an element */
    bool unique;  /* no two elements share memory, as far as sorted strides can tell */
} footprint;

static footprint footprint_of_bytes(const void *data, uint64_t bytes) {
    return (footprint){{.begin = (uintptr_t)data, .bytes = bytes, .size = bytes}, true, true};
}

static footprint footprint_of(const plan *plan, int operand) {
    if (plan->dtypes[operand] == ISODROP_BIT)
        return footprint_of_bytes(plan->data[MASK], divide_up(plan->count, 8));

    struct {
        uint64_t stride, steps;
    } sorted[ISODROP_MAX_RANK];
    const size_t size = plan_element_size(plan, operand);
    footprint print = {
        {(uintptr_t)plan->data[operand], 0, size, plan->rank, plan->axes, operand}, true, true};
    int count = 0;
    for (int axis = plan->rank - 1; axis >= 0; axis--) {
        const uint64_t stride = plan->axes[axis].strides[operand];
        const uint64_t steps = plan->axes[axis].length - 1;
        if (!steps)
            continue;
        if (stride != stride_size(stride))
            print.view.begin += stride * steps * size;
        int place = count++;
        for (; place > 0 && sorted[place - 1].stride > stride_size(stride); place--)
            sorted[place] = sorted[place - 1];
        sorted[place].stride = stride_size(stride);
        sorted[place].steps = steps;
    }

    uint64_t extent = 1;
    for (int i = 0; i < count; i++) {
        print.gapless &= sorted[i].stride <= extent;
        print.unique &= sorted[i].stride >= extent;
        extent += sorted[i].stride * sorted[i].steps;
    }
    print.view.bytes = extent * size;
    return print;
}

static bool is_output(const plan *plan, int operand) {
    return operand == OUT || (operand == MASK && plan_writes_mask(plan));
}

static bool same_view(const plan *plan, int a, int b) {
    bool same =
        plan->data[a] == plan->data[b] && plan_element_size(plan, a) == plan_element_size(plan, b);
    for (int axis = 0; axis < plan->rank; axis++)
        same &= plan->axes[axis].strides[a] == plan->axes[axis].strides[b];
    return same;
}

static bool spans_meet(const view *a, const view *b) {
    return b->begin - a->begin < a->bytes || a->begin - b->begin < b->bytes;
}

static isodrop_status check_pair(const plan *plan, const footprint prints[TENSORS], int output,
                                 int other, failure *why) {
    const footprint *a = &prints[output], *b = &prints[other];
    const bool input = !is_output(plan, other);
    if (!spans_meet(&a->view, &b->view) || (input && same_view(plan, output, other)))
        return ISODROP_OK;
    /* Two views that start at one address share that element, gaps or none. */
    const bool certain = (a->gapless && b->gapless) || plan->data[output] == plan->data[other];
    if (!certain && !isodrop_views_collide(&a->view, &b->view, input))
        return ISODROP_OK;
    return REFUSE(why, "%s: overlaps %s%s", plan->names[output], plan->names[other],
                  input ? " without being exactly it" : ", another output");
}

static bool collide(const footprint *output, const footprint *other) {
    return spans_meet(&output->view, &other->view) &&
           isodrop_views_collide(&output->view, &other->view, false);
}

static bool writes_over(const footprint *output, const void *data, uint64_t bytes) {
    const footprint read = footprint_of_bytes(data, bytes);
    return collide(output, &read);
}

/* Refuses an output that overlaps itself, or the draw's device_key or ids. */
static isodrop_status check_output(const plan *plan, const footprint *print, int output,
                                   failure *why) {
    if (!print->unique)
        return REFUSE(why, "%s: overlaps itself, judged by its strides", plan->names[output]);
    if (plan->device_key && writes_over(print, plan->device_key, sizeof *plan->device_key))
        return REFUSE(why, "%s: overlaps the draw's device_key", plan->names[output]);
    for (int axis = 0; axis < plan->rank; axis++) {
        const plan_axis *along = &plan->axes[axis];
        if (along->ids && writes_over(print, along->ids, along->length * sizeof *along->ids))
            return REFUSE(why, "%s: overlaps the draw's ids of axis %d", plan->names[output], axis);
    }
    return ISODROP_OK;
}

isodrop_status isodrop_check_overlap(const plan *plan, failure *why) {
    footprint prints[TENSORS];
    for (int operand = 0; operand < TENSORS; operand++)
        if (plan->data[operand])
            prints[operand] = footprint_of(plan, operand);

    for (int output = TENSORS - 1; output >= 0; output--) {
        if (!plan->data[output] || !is_output(plan, output))
            continue;
        TRY(check_output(plan, &prints[output], output, why));
        for (int other = 0; other < TENSORS; other++)
            if (plan->data[other] && other != output)
                TRY(check_pair(plan, prints, output, other, why));
    }
    return ISODROP_OK;
}

/* A GPU uses `choices` for intermediate results, so here an output may not share memory even with
 * an input of exactly the same view. */
isodrop_status isodrop_check_row_overlap(const plan *rows, const plan *logits, failure *why) {
    footprint prints[TENSORS];
    bool given[TENSORS];
    for (int operand = 0; operand < TENSORS; operand++) {
        given[operand] = logits->data[operand] && (operand != X || logits->count);
        if (given[operand] && operand == B) {
            prints[B] = footprint_of_bytes(logits->data[B], rows->count * sizeof(isodrop_key));
        } else if (given[operand]) {
            prints[operand] = footprint_of(operand == X ? logits : rows, operand);
            prints[operand].view.rank = logits->rank; /* two views need the same axes */
            prints[operand].view.axes = logits->axes;
        }
    }
    for (int output = OUT; output <= MASK; output += MASK - OUT) {
        if (!given[output])
            continue;
        TRY(check_output(logits, &prints[output], output, why));
        for (int other = 0; other < TENSORS; other++)
            if (given[other] && other != output && collide(&prints[output], &prints[other]))
                return REFUSE(why, "%s: overlaps %s", logits->names[output], logits->names[other]);
    }
    return ISODROP_OK;
}
