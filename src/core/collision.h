/* Whether two strided views share a byte. */
#ifndef ISODROP_CORE_COLLISION_H
#define ISODROP_CORE_COLLISION_H

#include "plan.h"

typedef struct view {
    uint64_t begin, bytes; /* its lowest address, and the bytes up to its highest */
    size_t size;           /* bytes in an element */
    int rank;              /* 0 for a plain range of memory, whose `size` is then `bytes` */
    const plan_axis *axes;
    int operand; /* whose strides in `axes` apply */
} view;

/* Returns the exact answer. The caller must see to it that:
 * - the address ranges of the two views overlap;
 * - they have the same axes, unless one has rank 0;
 * - each stride of the output steps past all the elements that its smaller strides reach.
 *
 * With `in_place`, two elements of the same index may share memory, and that is no collision. */
bool isodrop_views_collide(const view *output, const view *other, bool in_place);

#endif
