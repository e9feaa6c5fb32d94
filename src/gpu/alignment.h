/* What the host can tell of a plan's memory before it picks a walk. */
#ifndef ISODROP_GPU_ALIGNMENT_H
#define ISODROP_GPU_ALIGNMENT_H

#include "../core/plan.h"

/* An operand's address, in its own elements. */
inline uint64_t skew_of(const plan &plan, int operand) {
    return reinterpret_cast<uintptr_t>(plan.data[operand]) >>
           __builtin_ctzl(plan_element_size(&plan, operand));
}

/* Whether an operand is there, and has a byte or more for each element. */
inline bool is_addressed(const plan &plan, int operand) {
    return plan.data[operand] && (operand != MASK || plan.mask != MASK_BIT);
}

/* Whether all steps of an operand, but those along one axis, keep it aligned as it is. */
inline bool keeps_alignment(const plan &plan, int operand, int except, uint64_t width) {
    bool keeps = true;
    for (int axis = 0; axis < plan.rank; axis++)
        keeps &= axis == except || plan.axes[axis].strides[operand] % width == 0;
    return keeps;
}

/* Whether every tensor is one contiguous row, in the order of the plan's axes. */
inline bool is_contiguous(const plan &plan) {
    bool contiguous = true;
    uint64_t stride = 1;
    for (int axis = plan.rank - 1; axis >= 0; stride *= plan.axes[axis--].length)
        for (int operand = 0; operand < TENSORS; operand++)
            contiguous &= !plan.data[operand] || plan.axes[axis].strides[operand] == stride;
    return contiguous;
}

/* Whether every run along an axis is Whole. */
inline bool is_whole_along(const plan &plan, int axis, uint64_t width) {
    bool whole = plan.axes[axis].length % width == 0;
    for (int operand = 0; operand < TENSORS; operand++)
        whole &= !is_addressed(plan, operand) ||
                 (plan.axes[axis].strides[operand] == 1 && skew_of(plan, operand) % width == 0 &&
                  keeps_alignment(plan, operand, axis, width));
    return whole;
}

/* The most elements by which a row's first run starts before the row, so as to be aligned. Runs
 * that write a bit mask must start with its bytes, and a strided operand gains nothing. */
inline uint64_t most_head(const plan &plan, uint64_t width) {
    const int lead = plan_lead(&plan), run = plan.rank - 1;
    bool aligns = plan.walk == WALK_ROWS && !plan_writes_bits(&plan);
    for (const uint64_t step : plan.axes[run].strides)
        aligns &= step <= 1;
    if (!aligns)
        return 0;
    return keeps_alignment(plan, lead, run, width) ? skew_of(plan, lead) % width : width - 1;
}

#endif
