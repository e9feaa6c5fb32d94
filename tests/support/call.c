#include "call.h"

#include <inttypes.h>
#include <stdio.h>

enum { DRAW = 1, P = 2, FLAGS = 4 };

static const struct {
    const char *name;
    int takes;
    const char *parameter[ROLE_COUNT];
} operations[OP_COUNT] = {
    [OP_BITS] = {"isodrop_bits", DRAW, {[ROLE_OUT] = "out"}},
    [OP_UNIFORM] = {"isodrop_uniform", DRAW, {[ROLE_OUT] = "out"}},
    [OP_UNIFORM_INT] = {"isodrop_uniform_int", DRAW, {[ROLE_OUT] = "out"}},
    [OP_MASK] = {"isodrop_mask", DRAW | P, {[ROLE_OUT] = "mask"}},
    [OP_THRESHOLD] = {"isodrop_threshold", 0, {"x", [ROLE_OUT] = "y"}},
    [OP_FILL] = {"isodrop_fill", 0, {[ROLE_OUT] = "out"}},
    [OP_TRAIN] = {"isodrop_dropout_train", DRAW | P | FLAGS, {"x", [ROLE_MASK] = "mask", "y"}},
    [OP_TEST] = {"isodrop_dropout_test", P | FLAGS, {"x", [ROLE_OUT] = "y"}},
    [OP_BACKWARD] = {"isodrop_dropout_backward", DRAW | P | FLAGS, {"dy", [ROLE_OUT] = "dx"}},
    [OP_BACKWARD_MASKED] = {"isodrop_dropout_backward_masked",
                            P | FLAGS,
                            {"dy", [ROLE_MASK] = "mask", "dx"}},
    [OP_BIAS_DROPOUT_ADD] = {"isodrop_bias_dropout_add",
                             DRAW | P | FLAGS,
                             {"x", "bias", "residual", "mask", "y"}},
};

const char *call_name(call_op op) {
    return operations[op].name;
}

const char *call_parameter(call_op op, int role) {
    return operations[op].parameter[role];
}

bool call_has_draw(call_op op) {
    return operations[op].takes & DRAW;
}

bool call_has_p(call_op op) {
    return operations[op].takes & P;
}

bool call_has_flags(call_op op) {
    return operations[op].takes & FLAGS;
}

bool call_takes_type(call_op op, int dtype) {
    switch (op) {
    case OP_BITS:
        return dtype == ISODROP_U32 || dtype == ISODROP_I32;
    case OP_UNIFORM_INT:
        return dtype >= ISODROP_I32 && dtype <= ISODROP_U8;
    case OP_MASK:
        return ref_is_float(dtype) || dtype == ISODROP_U8 || dtype == ISODROP_BIT;
    default:
        return ref_is_float(dtype);
    }
}

bool call_writes(const test_call *call, int role) {
    return call->given[role] &&
           (role == ROLE_OUT || (role == ROLE_MASK && call->op != OP_BACKWARD_MASKED));
}

isodrop_status call_invoke(isodrop_context *context, const test_call *call) {
    return call_invoke_with(context, call, &call->draw);
}

isodrop_status call_invoke_with(isodrop_context *context, const test_call *call,
                                const isodrop_draw *draw) {
    const isodrop_tensor *operand[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++)
        operand[role] = call->given[role] ? &call->tensor[role] : NULL;
    const isodrop_tensor *x = operand[ROLE_X], *mask = operand[ROLE_MASK], *out = operand[ROLE_OUT];
    switch (call->op) {
    case OP_BITS:
        return isodrop_bits(context, draw, out);
    case OP_UNIFORM:
        return isodrop_uniform(context, draw, call->lo, call->hi, out);
    case OP_UNIFORM_INT:
        return isodrop_uniform_int(context, draw, call->int_lo, call->int_hi, out);
    case OP_MASK:
        return isodrop_mask(context, draw, call->p, out);
    case OP_THRESHOLD:
        return isodrop_threshold(context, call->threshold, call->lo, call->hi, x, out);
    case OP_FILL:
        return isodrop_fill(context, call->lo, out);
    case OP_TRAIN:
        return isodrop_dropout_train(context, draw, call->p, call->flags, x, out, mask);
    case OP_TEST:
        return isodrop_dropout_test(context, call->p, call->flags, x, out);
    case OP_BACKWARD:
        return isodrop_dropout_backward(context, draw, call->p, call->flags, x, out);
    case OP_BACKWARD_MASKED:
        return isodrop_dropout_backward_masked(context, call->p, call->flags, mask, x, out);
    default:
        return isodrop_bias_dropout_add(context, draw, call->p, call->flags, x, operand[ROLE_BIAS],
                                        operand[ROLE_RESIDUAL], out, mask);
    }
}

static void print_list(const char *name, const int64_t *list, int length) {
    fprintf(stderr, " %s (", name);
    for (int i = 0; i < length && i < ISODROP_MAX_RANK; i++)
        fprintf(stderr, "%s%" PRId64, i ? ", " : "", list[i]);
    fputs(")", stderr);
}

void call_print(const test_call *call) {
    static const char *const types[] = {"?",   "F32", "F64", "F16", "BF16",
                                        "I32", "I64", "U32", "U8",  "BIT"};
    fprintf(stderr,
            "  %s: p %.17g, flags %" PRIu32 ", lo %.17g, hi %.17g, threshold %.17g, "
            "integers [%" PRId64 ", %" PRId64 ")\n",
            call_name(call->op), call->p, call->flags, call->lo, call->hi, call->threshold,
            call->int_lo, call->int_hi);
    if (call_has_draw(call->op)) {
        const isodrop_draw *draw = &call->draw;
        fprintf(stderr,
                "  draw: key {%#" PRIx64 ", %#" PRIx64 ", %#" PRIx64 "} count %" PRIu64
                " shared_axes %#" PRIx32 " device_key %p",
                draw->key.seed, draw->key.subsequence, draw->key.offset, draw->count,
                draw->shared_axes, (const void *)draw->device_key);
        print_list("global_shape", draw->global_shape, call->tensor[ROLE_OUT].rank);
        print_list("origin", draw->origin, call->tensor[ROLE_OUT].rank);
        fputs("\n", stderr);
    }
    for (int role = 0; role < ROLE_COUNT; role++) {
        const isodrop_tensor *tensor = &call->tensor[role];
        if (!call->given[role])
            continue;
        fprintf(stderr, "  %s: %s at %p", call_parameter(call->op, role),
                types[tensor->dtype > 0 && tensor->dtype <= ISODROP_BIT ? tensor->dtype : 0],
                tensor->data);
        print_list("shape", tensor->shape, tensor->rank);
        print_list("strides", tensor->strides, tensor->rank);
        fputs("\n", stderr);
    }
}

int64_t tensor_count(const isodrop_tensor *tensor) {
    uint64_t count = 1; /* unsigned: the other lengths of an empty tensor may be huge */
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= (uint64_t)tensor->shape[axis];
    return (int64_t)count;
}

tensor_span tensor_span_of(const isodrop_tensor *tensor) {
    const size_t count = (size_t)tensor_count(tensor), size = ref_size(tensor->dtype);
    if (count == 0 || tensor->dtype == ISODROP_BIT)
        return (tensor_span){0, (count + 7) / 8};
    tensor_span span = {0, size};
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis] * (int64_t)size;
        span.before += (size_t)(reach < 0 ? -reach : 0);
        span.bytes += (size_t)(reach < 0 ? -reach : reach);
    }
    return span;
}

call_site call_site_of(const test_call *call, int64_t e) {
    const isodrop_tensor *out = &call->tensor[ROLE_OUT];
    const isodrop_draw *draw = &call->draw;
    call_site site = {{0}, 0};
    uint64_t step = 1;
    for (int axis = out->rank - 1; axis >= 0; axis--) {
        const int64_t at = axis > 0 ? e % out->shape[axis] : e;
        e = axis > 0 ? e / out->shape[axis] : 0;
        for (int role = 0; role < ROLE_COUNT; role++) {
            const isodrop_tensor *tensor = &call->tensor[role];
            const int own = call->given[role] ? axis - (out->rank - tensor->rank) : -1;
            if (own >= 0 && tensor->shape[own] > 1)
                site.place[role] += at * tensor->strides[own];
        }
        if (!(draw->shared_axes >> axis & 1)) {
            site.index += ((uint64_t)draw->origin[axis] + (uint64_t)at) * step;
            step *=
                (uint64_t)(draw->global_shape[axis] ? draw->global_shape[axis] : out->shape[axis]);
        }
    }
    return site;
}

static uint64_t dropped_out(const test_call *call, uint64_t index, uint64_t value[ROLE_COUNT]) {
    const int mask_type = call->tensor[ROLE_MASK].dtype;
    const bool kept = call->op == OP_BACKWARD_MASKED ? ref_mask_keeps(mask_type, value[ROLE_MASK])
                                                     : ref_keep(call->draw.key, index, call->p);
    if (call_writes(call, ROLE_MASK))
        value[ROLE_MASK] = ref_mask_value(mask_type, kept);
    return ref_train(call->tensor[ROLE_OUT].dtype, kept, call->p, call->flags, value[ROLE_X],
                     call->given[ROLE_BIAS] ? &value[ROLE_BIAS] : NULL,
                     call->given[ROLE_RESIDUAL] ? &value[ROLE_RESIDUAL] : NULL);
}

void call_evaluate(const test_call *call, const ref_range *range, uint64_t index,
                   uint64_t value[ROLE_COUNT]) {
    const int dtype = call->tensor[ROLE_OUT].dtype;
    const isodrop_key key = call->draw.key;
    uint64_t *out = &value[ROLE_OUT];
    switch (call->op) {
    case OP_BITS:
        *out = ref_word(key, index, 0);
        break;
    case OP_UNIFORM:
        *out = ref_uniform(key, index, range);
        break;
    case OP_UNIFORM_INT:
        *out = (uint64_t)ref_uniform_int(key, index, call->int_lo, call->int_hi) &
               UINT64_MAX >> (64 - 8 * ref_size(dtype));
        break;
    case OP_MASK:
        *out = ref_mask_value(dtype, ref_keep(key, index, call->p));
        break;
    case OP_THRESHOLD:
        *out = ref_threshold(dtype, call->threshold, call->lo, call->hi, value[ROLE_X]);
        break;
    case OP_FILL:
        *out = ref_fill(dtype, call->lo);
        break;
    case OP_TEST:
        *out = ref_test(dtype, call->p, call->flags, value[ROLE_X]);
        break;
    default:
        *out = dropped_out(call, index, value);
    }
}

/* Elements e to e + count - 1, which lie in one row and so are evenly spaced. */
static void reference_run(const test_call *call, const ref_range *range, int64_t e, int64_t count) {
    const call_site first = call_site_of(call, e),
                    second = count > 1 ? call_site_of(call, e + 1) : first;
    struct {
        int role, dtype;
        void *data;
        int64_t place, step;
    } operands[ROLE_COUNT];
    int inputs = 0, all = 0; /* the roles' order puts inputs first */
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (!call->given[role])
            continue;
        operands[all].role = role;
        operands[all].dtype = call->tensor[role].dtype;
        operands[all].data = call->tensor[role].data;
        operands[all].place = first.place[role];
        operands[all++].step = second.place[role] - first.place[role];
        inputs += !call_writes(call, role);
    }
    uint64_t value[ROLE_COUNT] = {0};
    for (int64_t i = 0; i < count; i++) {
        for (int n = 0; n < inputs; n++)
            value[operands[n].role] = ref_load(operands[n].dtype, operands[n].data,
                                               operands[n].place + i * operands[n].step);
        call_evaluate(call, range, first.index + (uint64_t)i * (second.index - first.index), value);
        for (int n = inputs; n < all; n++)
            ref_store(operands[n].dtype, operands[n].data, operands[n].place + i * operands[n].step,
                      value[operands[n].role]);
    }
}

void call_reference(const test_call *call) {
    enum { CHUNK = 2048 }; /* a multiple of 8, so that threads share no byte of a bit mask */
    test_call keyed = *call;
    if (call_has_draw(call->op) && call->draw.device_key) {
        keyed.draw.key.seed += call->draw.device_key->seed;
        keyed.draw.key.subsequence += call->draw.device_key->subsequence;
        keyed.draw.key.offset += call->draw.device_key->offset;
    }
    const isodrop_tensor *out = &call->tensor[ROLE_OUT];
    const int64_t count = tensor_count(out), row = out->rank > 0 ? out->shape[out->rank - 1] : 1;
    ref_range range = {0};
    if (call->op == OP_UNIFORM)
        range = ref_range_of(out->dtype, call->lo, call->hi);
#ifdef _OPENMP
#pragma omp parallel for if (count > 16 * (int64_t)CHUNK)
#endif
    for (int64_t first = 0; first < count; first += CHUNK) {
        const int64_t end = first + CHUNK < count ? first + CHUNK : count;
        for (int64_t e = first, run = 0; e < end; e += run) {
            run = row - e % row < end - e ? row - e % row : end - e;
            reference_run(&keyed, &range, e, run);
        }
    }
    for (int role = ROLE_MASK; role < ROLE_COUNT; role++)
        if (call_writes(call, role) && call->tensor[role].dtype == ISODROP_BIT)
            for (int64_t spare = count; spare % 8 != 0; spare++)
                ref_store(ISODROP_BIT, call->tensor[role].data, spare, 0);
}
