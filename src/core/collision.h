/* Whether two strided views share a byte. */
#ifndef ISODROP_CORE_COLLISION_H
#define ISODROP_CORE_COLLISION_H

#include "plan.h"

typedef struct view {
    uint64_t begin, bytes; /* from its lowest byte to its highest */
    size_t size;           /* of an element */
    int rank;              /* 0: one piece of memory, whose `size` is `bytes` */
    const plan_axis *axes;
    int operand; /* whose strides in `axes` apply */
} view;

/* For views whose spans meet, and which have the same axes unless one has rank 0. Each stride of
 * the output must clear all that its smaller strides reach. With `in_place`, an element may share
 * memory with the other view's element of the same index. The answer is exact. */
bool isodrop_views_collide(const view *output, const view *other, bool in_place);

#endif
