#include "rules.h"

/* Products are capped here, far above every limit and far below overflow. */
__extension__ typedef __int128 wide;
#define VAST ((wide)1 << 100)

static wide times(wide a, wide b) {
    return b != 0 && a > VAST / b ? VAST : a * b;
}

static wide stride_size(const isodrop_tensor *tensor, int axis) {
    return tensor->strides[axis] < 0 ? -(wide)tensor->strides[axis] : tensor->strides[axis];
}

static wide elements(const isodrop_tensor *tensor) {
    wide count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count = times(count, tensor->shape[axis]);
    return count;
}

static bool bad_header(const isodrop_tensor *tensor) {
    bool bad = tensor->reserved || tensor->rank < 0 || tensor->rank > ISODROP_MAX_RANK;
    for (int axis = 0; !bad && axis < tensor->rank; axis++)
        bad = tensor->shape[axis] < 0;
    return bad || elements(tensor) > INT64_MAX;
}

static bool disagrees(const api_call *call, int role) {
    const isodrop_tensor *tensor = &call->tensor[role], *out = &call->tensor[ROLE_OUT];
    const bool broadcasts = call_broadcasts(call->op, role);
    const int own_axes = role == ROLE_X && call->op == OP_CATEGORICAL; /* the row's */
    const int rank = tensor->rank - own_axes, left_out = out->rank - rank;
    bool bad = !call_takes_operand_type(call->op, role, tensor->dtype, out->dtype) ||
               left_out < 0 || (left_out > 0 && !broadcasts);
    for (int axis = 0; !bad && axis < rank; axis++)
        bad = tensor->shape[axis] != out->shape[axis + left_out] &&
              !(broadcasts && tensor->shape[axis] == 1);
    return bad;
}

/* Each stride of an output must clear everything that the strides up to its size reach. */
static bool folds_on_itself(const isodrop_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++) {
        wide inside = 0;
        for (int other = 0; other < tensor->rank; other++)
            if (other != axis && stride_size(tensor, other) <= stride_size(tensor, axis))
                inside += times(stride_size(tensor, other), tensor->shape[other] - 1);
        if (tensor->shape[axis] > 1 && stride_size(tensor, axis) <= inside)
            return true;
    }
    return false;
}

static bool bad_memory(const isodrop_tensor *tensor, bool written) {
    const size_t size = ref_size(tensor->dtype);
    bool bad = !tensor->data || (uintptr_t)tensor->data % size != 0;
    wide extent = 1, dense = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->dtype == ISODROP_BIT && tensor->shape[axis] > 1)
            bad |= tensor->strides[axis] != dense;
        dense *= tensor->shape[axis];
        extent += times(stride_size(tensor, axis), tensor->shape[axis] - 1);
    }
    return bad || extent * size > PTRDIFF_MAX || (written && folds_on_itself(tensor));
}

/* An empty tensor reads no ids, so it needs no global shape for them. Any of its axes may have ids
 * that are NULL. */
static bool bad_ids(const isodrop_draw *draw, int axis, bool sharded, bool empty) {
    return (uintptr_t)draw->ids[axis] % sizeof(int64_t) != 0 ||
           draw->global_shape[axis] < (empty ? 0 : 1) || (!sharded && draw->origin[axis]);
}

/* A draw that is too short for all ids has none, and is bad if its own bytes hold part of one. */
static bool bad_draw(const api_call *call) {
    const isodrop_draw *draw = &call->draw;
    const isodrop_tensor *out = call_placed(call);
    const bool one_row = call->op == OP_CATEGORICAL && call->keys;
    bool bad = draw->size < offsetof(isodrop_draw, ids) || draw->shared_axes >> out->rank != 0 ||
               (uintptr_t)draw->device_key % _Alignof(isodrop_key) != 0;
    for (size_t byte = offsetof(isodrop_draw, ids); byte < draw->size; byte++)
        bad |= draw->size < sizeof *draw && ((const unsigned char *)draw)[byte];
    bool sharded = false;
    for (int axis = 0; axis < ISODROP_MAX_RANK; axis++)
        sharded |= draw->global_shape[axis] != 0;
    const bool empty = elements(out) == 0;
    wide positions = 1;
    for (int axis = 0; !bad && axis < ISODROP_MAX_RANK; axis++) {
        if (axis >= out->rank) {
            bad = draw->global_shape[axis] || draw->origin[axis] || draw->ids[axis];
            continue;
        }
        const wide length = sharded ? draw->global_shape[axis] : out->shape[axis];
        if (draw->ids[axis] || empty)
            bad = bad_ids(draw, axis, sharded, empty);
        else
            bad = draw->origin[axis] < 0 || (wide)draw->origin[axis] + out->shape[axis] > length;
        if (!bad && !(draw->shared_axes >> axis & 1) && !(one_row && axis < out->rank - 1))
            positions = times(positions, length);
    }
    return bad || positions > (draw->count ? draw->count : UINT64_MAX);
}

bool breaks_a_rule(const api_call *call) {
    const isodrop_tensor *out = &call->tensor[ROLE_OUT];
    if (!call->given[ROLE_OUT] || bad_header(out) || !call_takes_type(call->op, out->dtype))
        return true;
    for (int role = 0; role < ROLE_COUNT; role++) {
        const isodrop_tensor *tensor = &call->tensor[role];
        if (!call->given[role]) {
            if (call_needs(call->op, role))
                return true;
        } else if (bad_header(tensor) || disagrees(call, role) ||
                   (elements(role == ROLE_X ? tensor : out) > 0 &&
                    bad_memory(tensor, call_writes(call, role)))) {
            return true;
        }
    }
    return (call_has_draw(call->op) && bad_draw(call)) || call_has_bad_rows(call) ||
           (call->op == OP_CATEGORICAL && (uintptr_t)call->keys % _Alignof(isodrop_key) != 0) ||
           !call_constants_of(call).valid;
}

static bool same_view(const isodrop_tensor *input, const isodrop_tensor *output) {
    bool same = input->data == output->data && input->dtype == output->dtype &&
                elements(input) == elements(output);
    for (int axis = 0; same && axis < input->rank; axis++)
        same = input->shape[axis] == 1 ||
               input->strides[axis] == output->strides[axis + output->rank - input->rank];
    return same;
}

static bool spans_meet(const isodrop_tensor *a, const isodrop_tensor *b) {
    const tensor_span of_a = tensor_span_of(a), of_b = tensor_span_of(b);
    const wide gap =
        ((wide)(uintptr_t)b->data - of_b.before) - ((wide)(uintptr_t)a->data - of_a.before);
    return gap < (wide)of_a.bytes && -gap < (wide)of_b.bytes;
}

bool may_overlap(const api_call *call) {
    const isodrop_tensor *tensor = call->tensor;
    for (int output = ROLE_MASK; output < ROLE_COUNT && elements(&tensor[ROLE_OUT]) > 0; output++)
        for (int other = 0; other < output && call_writes(call, output); other++)
            if (call->given[other] && spans_meet(&tensor[output], &tensor[other]) &&
                (call_writes(call, other) || call->op == OP_CATEGORICAL ||
                 !same_view(&tensor[other], &tensor[output])))
                return true;
    return false;
}
