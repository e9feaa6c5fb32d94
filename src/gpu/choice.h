/* Which walk serves a plan. This is plain C, and depends only on the plan, so that tests can check
 * it with no GPU.
 *
 * A *run* is the neighbouring elements that a thread moves in one access, usually 16 bytes of them.
 * Its *width* is their number. A walk decides which runs each thread takes. docs/architecture.md
 * defines the other terms. */
#ifndef ISODROP_GPU_CHOICE_H
#define ISODROP_GPU_CHOICE_H

#include "../core/plan.h"

typedef enum gpu_walk {
    WALK_DENSE,   /* dense.h: one contiguous row */
    WALK_ROWS,    /* rows.h: rows of whole, aligned runs */
    WALK_STAGED,  /* staged.h: dropout where runs do not line up with Philox or a bit mask */
    WALK_TILES,   /* tiles.h: channels-last and transposed data */
    WALK_COLUMNS, /* columns.h: dropout on such data, where it has no whole runs */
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

/* The width of a run in a tile: 16 bytes of the wider type, but at most 8 elements, which fill one
 * byte of a bit mask. `x` is the type of X, or of the lead operand where there is no X. */
TABLE_FUNCTION int tile_width(int lead, int x) {
    const size_t size = dtype_size(lead) > dtype_size(x) ? dtype_size(lead) : dtype_size(x);
    return size <= 2 ? 8 : 16 / (int)size;
}

/* The width of a run along a row. Operations that make random values are limited by Philox, so
 * their runs hold at least the 4 elements of a Philox block. */
TABLE_FUNCTION int run_width(operation row, int lead, int x) {
    const bool makes_values = row.source > DRAWN_KEEP;
    return makes_values && tile_width(lead, x) < 4 ? 4 : tile_width(lead, x);
}

/* Whether the dense kernel has a fast path (Batch::do_shifted) for runs that start inside a Philox
 * block. Operations with three inputs do not get it: its registers would leave too few threads for
 * the usual case. */
TABLE_FUNCTION bool shifts_runs(operation row, int width) {
    return row.tuning == TUNED && row.inputs != ALL_INPUTS && width >= 4;
}

/* ---- What the host can tell of a plan's memory ---- */

static inline int plan_x_type(const plan *plan) {
    return plan->dtypes[plan->data[X] ? X : plan_lead(plan)];
}

/* An operand's address divided by its element size. It shows how the operand is aligned. */
static inline uint64_t skew_of(const plan *plan, int operand) {
    return (uintptr_t)plan->data[operand] >> __builtin_ctzl(plan_element_size(plan, operand));
}

/* Whether an operand is present, and is not a bit mask. */
static inline bool is_addressed(const plan *plan, int operand) {
    return plan->data[operand] && plan->dtypes[operand] != ISODROP_BIT;
}

/* Whether an operand's strides are multiples of `width` along every axis other than `except`. */
static inline bool keeps_alignment(const plan *plan, int operand, int except, uint64_t width) {
    uint64_t steps = 0;
    for (int axis = 0; axis < plan->rank; axis++)
        if (axis != except)
            steps |= plan->axes[axis].strides[operand] |
                     (operand == INDEX ? plan->axes[axis].id_stride : 0);
    return (steps & (width - 1)) == 0;
}

/* Whether every tensor is contiguous, in the order of the plan's axes. With `swapped`, in that
 * order with the row axis and the cross axis exchanged. */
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

/* Whether every run along an axis is *whole*: it has all `width` elements, and is contiguous and
 * aligned in every tensor. With `any_x`, X may instead have a stride other than 1. */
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

/* The *head* of gapless memory: how many elements before its start the first run begins, so that
 * runs are aligned. It is 0 if a bit mask is written, since runs must then start where its bytes
 * do. */
static inline uint64_t gapless_head(const plan *plan, uint64_t width) {
    return plan_writes_bits(plan) ? 0 : skew_of(plan, plan_lead(plan)) & (width - 1);
}

/* Finds gapless memory whose innermost axis is too short or too ragged to draw along, as with the 3
 * colours of a pixel. If the other of the last two axes is better for drawing, it returns the
 * number of the short axis. Otherwise it returns -1. */
static inline int interleaved_axis(const plan *plan, uint64_t width) {
    if (plan->rank < 2 || plan->dtypes[MASK] == ISODROP_BIT)
        return -1;
    const bool crossed = plan->layout == LAYOUT_CROSSED;
    const int inner = plan->rank - (crossed ? 2 : 1), other = plan->rank - (crossed ? 1 : 2);
    const plan_axis *few = &plan->axes[inner], *along = &plan->axes[other];
    /* Other walks serve an axis that holds whole runs, if it holds at least 4. For the tiles walk,
     * one run is enough if it has 8 elements. */
    const uint64_t fewest = crossed && width == 8 && along->strides[INDEX] == 1 ? width : 4 * width;
    const bool awkward = few->length % width != 0 || few->length < fewest;
    /* For a short axis of more than 64 elements, the columns walk is usually as fast. With 32-bit
     * elements on an H100 it is up to a fifth slower, so their bound is higher. At 384, the longest
     * span still holds about 10 elements of each row. */
    const uint64_t most = crossed && width == 4 && along->strides[INDEX] == 1 ? 384 : 64;
    const bool suits = awkward && few->length <= most && !few->ids && !along->ids &&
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

/* The test on `count` bounds the launch: the walk uses at most one thread for each row, plus one
 * for every 8 elements. */
static inline bool suits_tiles(const plan *plan, uint64_t width, uint64_t most_threads) {
    const plan_axis *row = &plan->axes[plan->rank - 1];
    return plan->layout == LAYOUT_CROSSED && !row[-1].ids &&
           plan->count / row->length + plan->count / 8 < most_threads / 2 &&
           (!plan_words(plan) || row->strides[INDEX] == 1) &&
           is_whole_along(plan, plan->rank - 2, width, false);
}

/* The kernel assumes that no operand, present or absent, has the stride 1 along the row axis. It
 * also writes no bit mask. So `lanes_together` is 1, and no two threads share a part of a column.
 *
 * Every part but the last of its row has at least 8 elements, and a shorter row is one part. So the
 * test on `count` keeps the number of threads below 2 * most. */
static inline bool suits_columns(const plan *plan, uint64_t most) {
    const plan_axis *row = &plan->axes[plan->rank - 1];
    bool suits = plan->layout == LAYOUT_CROSSED && row->strides[INDEX] == 1 &&
                 plan->count < most * (row->length < 8 ? row->length : 8);
    for (int operand = 0; operand < TENSORS; operand++)
        suits &= row->strides[operand] != 1;
    return suits && !plan_writes_bits(plan);
}

/* Pairs of threads exchange halves of 32-byte runs (see Pack::store), so a row must hold an even
 * number of such runs. */
static inline bool suits_rows(const plan *plan, uint64_t width) {
    const bool paired = width * plan_element_size(plan, plan_lead(plan)) == 32;
    return is_whole_along(plan, plan->rank - 1, width, true) &&
           (!paired || plan->axes[plan->rank - 1].length % (2 * width) == 0);
}

/* In the general walk, each short row bears the whole cost of a thread's set-up and a Philox block.
 * The staged walk avoids that but starts more slowly, so it gains only if there are many rows. */
static inline bool has_many_short_rows(const plan *plan, uint64_t width) {
    const uint64_t length = plan->axes[plan->rank - 1].length;
    return plan->layout == LAYOUT_ROWS && length < 8 * width && length < 32 &&
           plan->count >= length << 17;
}

/* `most_threads` is the most threads that one launch may have. */
static inline gpu_walk choose_walk(const plan *plan, uint64_t most_threads) {
    /* Up to `small` elements, only a call's latency matters. From `huge` runs on, the numbers of
     * runs and threads might not fit in 31 bits. */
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
