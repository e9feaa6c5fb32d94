/* Checks a draw, and turns its global shape, origin, shared axes and ids into steps of INDEX. */
#include "config.h"

#include "core.h"

#include <inttypes.h>

isodrop_status isodrop_check_key(const isodrop_key *key, const char *name, failure *why) {
    if ((uintptr_t)key % _Alignof(isodrop_key))
        return REFUSE(why, "%s: is not aligned to %zu bytes", name, _Alignof(isodrop_key));
    return ISODROP_OK;
}

/* How many bytes of a draw to read: the whole struct, or for a smaller `size`, the fields of
 * version 1.0. */
static size_t known_size(const isodrop_draw *draw) {
    return draw->size < sizeof *draw ? offsetof(isodrop_draw, ids) : sizeof *draw;
}

static const int64_t *ids_of(const isodrop_draw *draw, int axis) {
    return known_size(draw) == sizeof *draw ? draw->ids[axis] : NULL;
}

/* A caller built against a later header may pass a larger struct, if its further fields are
 * zero. */
static isodrop_status check_size(const isodrop_draw *draw, failure *why) {
    enum { plausible = 4096 }; /* beyond it the size is garbage, and reading on would crash */
    if (draw->size < known_size(draw) || draw->size > plausible)
        return REFUSE(why, "draw: size %" PRIu32 " is too %s; start from isodrop_at()", draw->size,
                      draw->size > plausible ? "large" : "small");
    for (size_t byte = known_size(draw); byte < draw->size; byte++)
        if (((const unsigned char *)draw)[byte])
            return REFUSE(why,
                          "draw: size %" PRIu32 " has a tail that is not zero, with fields "
                          "that this version lacks",
                          draw->size);
    return ISODROP_OK;
}

static isodrop_status check_ids(const isodrop_draw *draw, const plan *plan, int axis, bool sharded,
                                failure *why) {
    if ((uintptr_t)draw->ids[axis] % sizeof(int64_t))
        return REFUSE(why, "draw: the ids of axis %d are not aligned to 8 bytes", axis);
    if (!sharded && plan->count)
        return REFUSE(why, "draw: has ids but no global_shape");
    if (draw->global_shape[axis] == 0 && plan->count)
        return REFUSE(why, "draw: axis %d has ids, so its length in global_shape must not be 0",
                      axis);
    return ISODROP_OK;
}

static isodrop_status check_shard(const isodrop_draw *draw, const plan *plan, bool *sharded,
                                  failure *why) {
    if (draw->shared_axes >> plan->rank)
        return REFUSE(why, "draw: shared_axes %#" PRIx32 " has bits beyond rank %d",
                      draw->shared_axes, plan->rank);
    for (int axis = plan->rank; axis < ISODROP_MAX_RANK; axis++)
        if (draw->global_shape[axis] || draw->origin[axis] || ids_of(draw, axis))
            return REFUSE(why, "draw: %s has an entry at axis %d, beyond rank %d",
                          draw->global_shape[axis] ? "global_shape"
                          : draw->origin[axis]     ? "origin"
                                                   : "ids",
                          axis, plan->rank);
    for (int axis = 0; axis < plan->rank; axis++)
        *sharded |= draw->global_shape[axis] != 0;
    for (int axis = 0; axis < plan->rank; axis++) {
        const int64_t origin = draw->origin[axis], global = draw->global_shape[axis];
        const int64_t length = (int64_t)plan->axes[axis].length;
        if (!*sharded && origin)
            return REFUSE(why, "draw: has an origin but no global_shape");
        if (global < 0)
            return REFUSE(why, "draw: length %" PRId64 " of axis %d in global_shape is negative",
                          global, axis);
        /* An empty shard may have NULL ids where the other shards have ids, so its origin and
         * lengths need not fit the global shape. */
        if (ids_of(draw, axis))
            TRY(check_ids(draw, plan, axis, *sharded, why));
        else if (*sharded && plan->count &&
                 (origin < 0 || global < origin || global - origin < length))
            return REFUSE(why,
                          "draw: the shard leaves its global_shape on axis %d: origin %" PRId64
                          ", length %" PRId64 ", global length %" PRId64,
                          axis, origin, length, global);
    }
    return ISODROP_OK;
}

isodrop_status isodrop_plan_draw(const isodrop_draw *draw, uint32_t shared, plan *plan,
                                 failure *why) {
    bool sharded = false, overflow = false, empty = false;
    TRY(check_given(draw, "draw", why));
    TRY(check_size(draw, why));
    TRY(check_shard(draw, plan, &sharded, why));
    TRY(isodrop_check_key(draw->device_key, "draw: device_key", why));
    plan->key = draw->key;
    plan->device_key = draw->device_key;

    uint64_t positions = 1;
    for (int axis = plan->rank - 1; axis >= 0; axis--) {
        if ((draw->shared_axes | shared) >> axis & 1)
            continue;
        const uint64_t global =
            sharded ? (uint64_t)draw->global_shape[axis] : plan->axes[axis].length;
        plan->axes[axis].ids = ids_of(draw, axis);
        if (plan->axes[axis].ids)
            plan->axes[axis].id_stride = positions;
        else
            plan->axes[axis].strides[INDEX] = positions;
        plan->key.offset += (uint64_t)draw->origin[axis] * positions;
        overflow |= __builtin_mul_overflow(positions, global, &positions);
        empty |= global == 0;
    }
    if (overflow && !empty)
        return REFUSE(why, "draw: the number of positions in global_shape overflows");
    if (draw->count && positions > draw->count)
        return REFUSE(why,
                      "draw: the global tensor needs %" PRIu64 " positions, but count is %" PRIu64,
                      positions, draw->count);
    return ISODROP_OK;
}
