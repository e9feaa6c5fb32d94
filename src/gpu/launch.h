/* From a plan to its kernel: by the operation's name, then its types, then its walk. Every kernel
 * that the table allows is made here, and no other. */
#ifndef ISODROP_GPU_LAUNCH_H
#define ISODROP_GPU_LAUNCH_H

#include "columns.h"
#include "dense.h"
#include "gpu.h"
#include "rows.h"
#include "staged.h"
#include "tiles.h"

#include <utility>

/* The error for a plan that has no kernel. The core and choose_walk never make one. */
constexpr vendor::Error NO_KERNEL = GPU(ErrorInvalidDeviceFunction);

template <class Op>
vendor::Error launch_walk(const target &target, const plan &plan, gpu_walk walk) {
    constexpr operation row = operations[Op::name];
    switch (walk) {
    case WALK_DENSE:
        return launch_dense<Op>(target, plan);
    case WALK_GENERAL:
        return launch_general<Op>(target, plan);
    case WALK_ROWS:
        if constexpr (has_walk(row, Op::lead_type, WALK_ROWS))
            return launch_rows<Op>(target, plan);
        break;
    case WALK_STAGED:
        if constexpr (has_walk(row, Op::lead_type, WALK_STAGED))
            return launch_staged<Op>(target, plan);
        break;
    case WALK_TILES:
        if constexpr (has_walk(row, Op::lead_type, WALK_TILES))
            return launch_tiles<Op>(target, plan);
        break;
    case WALK_COLUMNS:
        if constexpr (has_walk(row, Op::lead_type, WALK_COLUMNS))
            return launch_columns<Op>(target, plan);
        break;
    }
    return NO_KERNEL;
}

/* Turns a run-time value into a compile-time one: returns f(std::integral_constant<int, value>()).
 * Bit `value` of Set must be 1, and f is instantiated once for each bit that is. */
template <uint64_t Set, class Function>
vendor::Error with_constant(int value, Function f) {
    if constexpr (Set == 0) {
        return NO_KERNEL;
    } else {
        constexpr int lowest = __builtin_ctzll(Set);
        return value == lowest ? f(std::integral_constant<int, lowest>())
                               : with_constant<Set &(Set - 1)>(value, f);
    }
}

/* I32 uses the kernels of U32, as no formula tells them apart. */
inline int kernel_type(int dtype) {
    return dtype == ISODROP_I32 ? ISODROP_U32 : dtype;
}

template <operation_name Name, isodrop_dtype Lead>
vendor::Error launch_paired(const target &target, const plan &plan, gpu_walk walk) {
    return with_constant<paired_types(operations[Name].x, Lead)>(
        kernel_type(plan_x_type(&plan)), [&](auto x) {
            return launch_walk<Operation<Name, Lead, isodrop_dtype(decltype(x)::value)>>(
                target, plan, walk);
        });
}

template <operation_name Name>
vendor::Error launch_typed(const target &target, const plan &plan, gpu_walk walk) {
    return with_constant<operations[Name].types & ~(1U << ISODROP_I32)>(
        kernel_type(plan.dtypes[plan_lead(&plan)]), [&](auto lead) {
            return launch_paired<Name, isodrop_dtype(decltype(lead)::value)>(target, plan, walk);
        });
}

/* A set with one bit for each operation of a family. */
constexpr uint64_t members_of(Family family) {
    uint64_t set = 0;
    for (size_t name = 0; name < sizeof operations / sizeof *operations; name++)
        set |= uint64_t(family_of(operations[name]) == family) << name;
    return set;
}

template <Family F>
vendor::Error launch_family(const target &target, const plan &plan) {
    const gpu_walk walk = choose_walk(&plan, vendor::most_threads);
    return with_constant<members_of(F)>(plan.op, [&](auto name) {
        return launch_typed<operation_name(decltype(name)::value)>(target, plan, walk);
    });
}

#endif
