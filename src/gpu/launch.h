/* Picks the kernel and the grid that suit a plan. */
#ifndef ISODROP_GPU_LAUNCH_H
#define ISODROP_GPU_LAUNCH_H

#include "gpu.h"
#include "walks.h"

#include <algorithm>

template <class... Parameters>
vendor::Error launch(const target &target, void (*kernel)(Parameters...), uint64_t blocks,
                     const Parameters &...arguments) {
    void *pointers[] = {const_cast<Parameters *>(&arguments)...};
    return vendor::launch(target, reinterpret_cast<const void *>(kernel), uint32_t(blocks), THREADS,
                          pointers);
}

/* An operand's address, in its own elements. */
inline uint64_t skew_of(const plan &plan, int operand) {
    return reinterpret_cast<uintptr_t>(plan.data[operand]) >>
           __builtin_ctzl(plan_element_size(&plan, operand));
}

/* Whether an operand is there and has a byte or more for each element. */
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

inline bool is_dense(const plan &plan) {
    bool dense =
        plan.rank == 1 && !plan.device_key && (!plan.words || plan.axes[0].strides[INDEX] == 1);
    for (int operand = 0; operand < TENSORS; operand++)
        dense &= !is_addressed(plan, operand) || plan.axes[0].strides[operand] == 1;
    return dense;
}

inline bool has_whole_tiles(const plan &plan, uint64_t width) {
    const int cross = plan.rank - 2;
    bool whole = plan.axes[cross].length % width == 0;
    for (int operand = 0; operand < TENSORS; operand++)
        whole &= !is_addressed(plan, operand) ||
                 (plan.axes[cross].strides[operand] == 1 && skew_of(plan, operand) % width == 0 &&
                  keeps_alignment(plan, operand, cross, width));
    return whole;
}

/* The most elements by which a row's first run starts before the row, so as to be aligned. Runs
 * that write a bit mask must start with its bytes. */
inline uint64_t most_head(const plan &plan, uint64_t width) {
    const int lead = plan_lead(&plan), run = plan.rank - 1;
    if (plan.walk != WALK_ROWS || plan_writes_bits(&plan) || plan.axes[run].strides[lead] != 1)
        return 0;
    return keeps_alignment(plan, lead, run, width) ? skew_of(plan, lead) % width : width - 1;
}

/* For thread blocks of `each` elements. */
inline Row row_of(const plan &plan, uint64_t width, uint64_t head, uint64_t each) {
    const uint64_t first = head > 0, end = std::max(first, (plan.count + head) / each);
    bool aligned = true;
    for (int operand = 0; operand < TENSORS; operand++)
        aligned &= !is_addressed(plan, operand) || skew_of(plan, operand) % width == head;
    return {int64_t(plan.count), int(head), uint32_t(first), uint32_t(aligned ? end - first : 0)};
}

/* Neighbouring threads follow a row. Where memory runs across the rows they soon turn that way:
 * after 32 bytes if some operand follows the row, and after a whole byte of a bit mask. */
inline Grid grid_of_rows(const plan &plan, uint64_t width, uint64_t head) {
    Grid grid(plan);
    const uint64_t runs = divide_up(grid.run.length + head, width);
    if (plan.walk == WALK_ROWS) {
        grid.add(grid.run, runs, width, 1);
        grid.add_outer(plan, plan.rank - 1);
        return grid;
    }
    const bool followed = grid.run.strides[OUT] == 1 || grid.run.strides[X] == 1;
    const uint64_t along =
        std::max<uint64_t>(followed ? 2 : 1, plan_writes_bits(&plan) ? 8 / width : 1);
    const plan_axis &cross = plan.axes[plan.rank - 2];
    grid.add(grid.run, along, width, 1);
    grid.add(cross, cross.length, 1);
    grid.add(grid.run, divide_up(runs, along), along * width, uint32_t(along));
    grid.add_outer(plan, plan.rank - 2);
    return grid;
}

inline Grid grid_of_tiles(const plan &plan, uint64_t width) {
    Grid grid(plan);
    const plan_axis &cross = plan.axes[plan.rank - 2];
    grid.add(cross, cross.length / width, width);
    grid.add(grid.run, divide_up(grid.run.length, TILE_ROWS), TILE_ROWS, 1);
    grid.add_outer(plan, plan.rank - 2);
    return grid;
}

inline Grid grid_of_elements(const plan &plan) {
    Grid grid(plan);
    grid.add(grid.run, grid.run.length, 1, 1);
    grid.add_outer(plan, plan.rank - 1);
    return grid;
}

template <class Op>
vendor::Error launch_walk(const target &target, const plan &plan) {
    Job job = {{}, Key(plan.key), plan.device_key, plan.mask, plan.values};
    std::copy_n(plan.data, TENSORS, job.data);
    const uint64_t width = Op::width, head = most_head(plan, width);

    if (is_dense(plan)) {
        const uint64_t each = width * Op::dense_runs * THREADS,
                       blocks = divide_up(plan.count + head, each);
        if (blocks <= vendor::most_threads / THREADS)
            return launch(target, dense<Op>, blocks, job, row_of(plan, width, head, each));
    }
    if constexpr (Op::tile_depth > 0) {
        if (plan.walk == WALK_TILES && has_whole_tiles(plan, width)) {
            const Grid grid = grid_of_tiles(plan, width);
            if (grid.threads < Grid::small)
                return launch(target, tiles<Op>, divide_up(grid.threads, THREADS), job, grid,
                              plan.axes[plan.rank - 2]);
        }
    }
    if (plan.walk != WALK_FLAT) {
        const Grid grid = grid_of_rows(plan, width, head);
        if (grid.threads < Grid::small)
            return launch(target, rows<Op>, divide_up(grid.threads, THREADS * TUNE_ROW_RUNS), job,
                          grid, uint32_t(skew_of(plan, Op::lead)), uint32_t(head ? width - 1 : 0));
    }
    const uint64_t threads = std::min(divide_up(plan.count, 8), Grid::small);
    return launch(target, flat<Op>, divide_up(threads, THREADS), job, grid_of_elements(plan));
}

/* Launches Op for the plan's float type. A mask of bits or bytes takes the type of 8 to a run. */
template <template <class> class Op>
vendor::Error launch_typed(const target &target, const plan &plan) {
    switch (plan.dtype) {
    case ISODROP_F64:
        return launch_walk<Op<F64>>(target, plan);
    case ISODROP_F32:
        return launch_walk<Op<F32>>(target, plan);
    case ISODROP_F16:
        return launch_walk<Op<F16>>(target, plan);
    default:
        return launch_walk<Op<BF16>>(target, plan);
    }
}

#endif
