/* Which walk serves a plan. It is plain C, and a function of the plan alone, so that tests can
 * check it with no GPU.
 *
 * A *run* is what a thread moves in one access: neighbouring elements, usually 16 bytes of them.
 * A walk decides which runs each thread takes. */
#ifndef ISODROP_GPU_CHOICE_H
#define ISODROP_GPU_CHOICE_H

#include "../core/plan.h"

typedef enum gpu_walk {
    WALK_DENSE,   /* dense.h: one contiguous row */
    WALK_ROWS,    /* rows.h: rows of whole, aligned runs */
    WALK_STAGED,  /* staged.h: keep bits where memory is out of step with Philox or a bit mask */
    WALK_TILES,   /* tiles.h: channels-last and transposed data */
    WALK_COLUMNS, /* columns.h: keep bits for such data where it has no whole runs */
    WALK_GENERAL  /* rows.h: any strides and any size */
} gpu_walk;

/* Whether an operation has a kernel for a walk. `lead` is the type of its lead operand. */
TABLE_FUNCTION bool has_walk(operation row, int lead, gpu_walk walk) {
    switch (walk) {
    case WALK_ROWS:
        return row.tuning == TUNED;
    case WALK_STAGED:
        return row.source == DRAWN_KEEP;
    case WALK_TILES:
        return row.source != NOTHING && lead != ISODROP_BIT;
    case WALK_COLUMNS:
        return row.source == DRAWN_KEEP && lead != ISODROP_BIT;
    case WALK_DENSE:
    case WALK_GENERAL:
        break;
    }
    return true;
}

/* The elements of a run in a tile: 16 bytes of the wider type, and 8 elements at most, which is a
 * byte of a bit mask. `x` is the type of X, or of the lead operand where there is no X. */
TABLE_FUNCTION int tile_width(int lead, int x) {
    const size_t size = dtype_size(lead) > dtype_size(x) ? dtype_size(lead) : dtype_size(x);
    return size <= 2 ? 8 : 16 / (int)size;
}

/* The elements of a run along a row. Where Philox is the limit, it is at least a Philox block. */
TABLE_FUNCTION int run_width(operation row, int lead, int x) {
    const bool makes_values = row.source > DRAWN_KEEP;
    return makes_values && tile_width(lead, x) < 4 ? 4 : tile_width(lead, x);
}

/* Whether the dense walk is fast also where runs do not start their Philox blocks. With three
 * inputs, the registers for that would leave too few threads for the runs that do. */
TABLE_FUNCTION bool shifts_runs(operation row, int width) {
    return row.tuning == TUNED && row.inputs != ALL_INPUTS && width >= 4;
}

/* ---- What the host can tell of a plan's memory ---- */

static inline int plan_x_type(const plan *plan) {
    return plan->dtypes[plan->data[X] ? X : plan_lead(plan)];
}

/* An operand's address, in its own elements. */
static inline uint64_t skew_of(const plan *plan, int operand) {
    return (uintptr_t)plan->data[operand] >> __builtin_ctzl(plan_element_size(plan, operand));
}

/* Whether an operand is there, and has a byte or more for each element. */
static inline bool is_addressed(const plan *plan, int operand) {
    return plan->data[operand] && plan->dtypes[operand] != ISODROP_BIT;
}

/* Whether all steps of an operand, but those along one axis, are multiples of `width`. */
static inline bool keeps_alignment(const plan *plan, int operand, int except, uint64_t width) {
    uint64_t steps = 0;
    for (int axis = 0; axis < plan->rank; axis++)
        if (axis != except)
            steps |= plan->axes[axis].strides[operand] |
                     (operand == INDEX ? plan->axes[axis].id_stride : 0);
    return (steps & (width - 1)) == 0;
}

/* Whether every tensor is one stretch of memory, in the order of the plan's axes; or, with
 * `swapped`, in that order with the row axis and the cross axis exchanged. */
static inline bool is_gapless(const plan *plan, bool swapped) {
    bool gapless = true;
    uint64_t stride = 1;
    for (int i = 0; i < plan->rank; i++) {
        const plan_axis *axis = &plan->axes[plan->rank - 1 - (swapped && i < 2 ? 1 - i : i)];
        for (int operand = 0; operand < TENSORS; operand++)
            gapless &=
                !plan->data[operand] || axis->length == 1 || axis->strides[operand] == stride;
        stride *= axis->length;
    }
    return gapless;
}

/* Whether every run along an axis is whole: complete, contiguous and aligned in every tensor. With
 * `any_x`, X may have any other step than 1 instead. */
static inline bool is_whole_along(const plan *plan, int axis, uint64_t width, bool any_x) {
    bool whole = plan->axes[axis].length % width == 0;
    for (int operand = 0; operand < TENSORS; operand++) {
        if (!is_addressed(plan, operand))
            continue;
        whole &=
            plan->axes[axis].strides[operand] == 1
                ? skew_of(plan, operand) % width == 0 && keeps_alignment(plan, operand, axis, width)
                : any_x && operand == X;
    }
    return whole;
}

/* By how many elements the first run of gapless memory starts before it, so as to be aligned. Runs
 * that write a bit mask must start with its bytes. */
static inline uint64_t gapless_head(const plan *plan, uint64_t width) {
    return plan_writes_bits(plan) ? 0 : skew_of(plan, plan_lead(plan)) & (width - 1);
}

/* In gapless memory, a short innermost axis may be no good to draw along, as for the colours of a
 * pixel. Returns it, if the other of the last two axes is better, and otherwise -1. */
static inline int interleaved_axis(const plan *plan, uint64_t width) {
    if (plan->rank < 2 || plan->dtypes[MASK] == ISODROP_BIT)
        return -1;
    const bool crossed = plan->layout == LAYOUT_CROSSED;
    const int inner = plan->rank - (crossed ? 2 : 1), other = plan->rank - (crossed ? 1 : 2);
    const plan_axis *few = &plan->axes[inner], *along = &plan->axes[other];
    /* Whole runs have walks of their own. Those need a few of them side by side, except for tiles
     * whose runs have 8 elements. */
    const uint64_t fewest = crossed && width == 8 && along->strides[INDEX] == 1 ? width : 4 * width;
    const bool awkward = few->length % width != 0 || few->length < fewest;
    /* With more rows interleaved, the walk down columns is as fast. */
    const bool suits = awkward && few->length <= 64 && !few->ids && !along->ids &&
                       along->strides[INDEX] <= 1 && (crossed || along->length > few->length);
    return suits && is_gapless(plan, crossed) ? inner : -1;
}

/* ---- The choice ---- */

/* Whether the memory is gapless, but its runs do not line up with the rows or Philox's blocks. */
static inline bool is_out_of_step(const plan *plan, uint64_t width) {
    const int row = plan->rank - 1;
    if (interleaved_axis(plan, width) >= 0)
        return true;
    if (!is_gapless(plan, false))
        return false;
    if (row > 0 && !is_whole_along(plan, row, width, false))
        return true;
    const uint64_t block = width < 4 ? width : 4;
    const bool in_phase = ((plan->key.offset - gapless_head(plan, width)) & (block - 1)) == 0 &&
                          keeps_alignment(plan, INDEX, row, block);
    return plan->axes[row].strides[INDEX] == 1 && !in_phase;
}

/* Each row takes a thread, and a further one for every 8 points at most. */
static inline bool suits_tiles(const plan *plan, uint64_t width, uint64_t most_threads) {
    const plan_axis *row = &plan->axes[plan->rank - 1];
    return plan->layout == LAYOUT_CROSSED && !row[-1].ids &&
           plan->count / row->length + plan->count / 8 < most_threads / 2 &&
           (!plan_words(plan) || row->strides[INDEX] == 1) &&
           is_whole_along(plan, plan->rank - 2, width, false);
}

/* The kernel assumes that no operand, present or absent, is contiguous along the row. With no bit
 * mask to write either, `lanes_together` is 1, so each thread has its part to itself. A part holds
 * 8 points or a whole row, but for a row's last, so there are fewer than twice `most` threads. */
static inline bool suits_columns(const plan *plan, uint64_t most) {
    const plan_axis *row = &plan->axes[plan->rank - 1];
    bool suits = plan->layout == LAYOUT_CROSSED && row->strides[INDEX] == 1 &&
                 plan->count < most * (row->length < 8 ? row->length : 8);
    for (int operand = 0; operand < TENSORS; operand++)
        suits &= row->strides[operand] != 1;
    return suits && !plan_writes_bits(plan);
}

/* Runs of 32 bytes are stored by pairs of threads. */
static inline bool suits_rows(const plan *plan, uint64_t width) {
    const bool paired = width * plan_element_size(plan, plan_lead(plan)) == 32;
    return is_whole_along(plan, plan->rank - 1, width, true) &&
           (!paired || plan->axes[plan->rank - 1].length % (2 * width) == 0);
}

/* In the general walk, a short row pays for a thread's set-up and a Philox block alone. The staged
 * walk starts more slowly, so it takes many such rows to gain. */
static inline bool has_many_short_rows(const plan *plan, uint64_t width) {
    const uint64_t length = plan->axes[plan->rank - 1].length;
    return plan->layout == LAYOUT_ROWS && length < 8 * width && length < 32 &&
           plan->count >= length << 17;
}

/* `most_threads` is what one launch may have. */
static inline gpu_walk choose_walk(const plan *plan, uint64_t most_threads) {
    /* Below the first size only a call's latency matters. From the second, runs outgrow 31 bits. */
    const uint64_t small = 4096, huge = (uint64_t)1 << 30;
    const operation row = operations[plan->op];
    const int lead = plan->dtypes[plan_lead(plan)];
    const uint64_t width = run_width(row, lead, plan_x_type(plan));
    const uint64_t tile = tile_width(lead, plan_x_type(plan));

    if (plan->layout == LAYOUT_PACKED)
        return WALK_STAGED;
    const bool dense = plan->rank == 1 && is_gapless(plan, false) &&
                       (!plan_words(plan) || plan->axes[0].strides[INDEX] == 1) &&
                       plan->count < most_threads / 2 * width;
    if (dense && shifts_runs(row, (int)width))
        return WALK_DENSE;
    const bool stages = has_walk(row, lead, WALK_STAGED) && plan->count > small;
    if (stages && is_out_of_step(plan, width))
        return WALK_STAGED;
    if (dense && !(stages && plan->device_key))
        return WALK_DENSE;
    if (has_walk(row, lead, WALK_ROWS) && plan->count < huge * width && suits_rows(plan, width))
        return WALK_ROWS;
    if (has_walk(row, lead, WALK_TILES) && plan->count < huge * tile &&
        suits_tiles(plan, tile, most_threads))
        return WALK_TILES;
    if (has_walk(row, lead, WALK_COLUMNS) && suits_columns(plan, huge))
        return WALK_COLUMNS;
    if (dense)
        return WALK_DENSE;
    return stages && has_many_short_rows(plan, width) && !plan_writes_bits(plan) ? WALK_STAGED
                                                                                 : WALK_GENERAL;
}

#endif
