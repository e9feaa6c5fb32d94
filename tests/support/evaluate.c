#include "evaluate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_list(const char *name, const int64_t *list, int length) {
    fprintf(stderr, " %s (", name);
    for (int i = 0; i < length && i < ISODROP_MAX_RANK; i++)
        fprintf(stderr, "%s%" PRId64, i ? ", " : "", list[i]);
    fputs(")", stderr);
}

void call_print(const api_call *call) {
    fprintf(stderr,
            "  %s: p %.17g, flags %" PRIu32 ", lo %.17g, hi %.17g, threshold %.17g, "
            "mean %.17g, std %.17g, integers [%" PRId64 ", %" PRId64 ")\n",
            call_name(call->op), call->p, call->flags, call->lo, call->hi, call->threshold,
            call->mean, call->std, call->int_lo, call->int_hi);
    if (call_has_draw(call->op)) {
        const isodrop_draw *draw = &call->draw;
        fprintf(stderr,
                "  draw: key {%#" PRIx64 ", %#" PRIx64 ", %#" PRIx64 "} count %" PRIu64
                " shared_axes %#" PRIx32 " device_key %p",
                draw->key.seed, draw->key.subsequence, draw->key.offset, draw->count,
                draw->shared_axes, (const void *)draw->device_key);
        print_list("global_shape", draw->global_shape, call->tensor[ROLE_OUT].rank);
        print_list("origin", draw->origin, call->tensor[ROLE_OUT].rank);
        for (int axis = 0; axis < ISODROP_MAX_RANK; axis++)
            if (draw->ids[axis])
                fprintf(stderr, " ids[%d] %p", axis, (const void *)draw->ids[axis]);
        fputs("\n", stderr);
    }
    for (int role = 0; role < ROLE_COUNT; role++) {
        const isodrop_tensor *tensor = &call->tensor[role];
        if (!call->given[role])
            continue;
        fprintf(stderr, "  %s: %s at %p", call_parameter(call->op, role),
                tensor->dtype > 0 && tensor->dtype <= ISODROP_BIT ? type_name(tensor->dtype) : "?",
                tensor->data);
        print_list("shape", tensor->shape, tensor->rank);
        print_list("strides", tensor->strides, tensor->rank);
        fputs("\n", stderr);
    }
}

static bool integers_fit(const api_call *call) {
    int64_t least, most;
    ref_int_limits(call->tensor[ROLE_OUT].dtype, &least, &most);
    return call->int_lo < call->int_hi && call->int_lo >= least && call->int_hi <= most;
}

static call_constants constants_with(ref_distribution distribution) {
    return (call_constants){.valid = distribution.valid, .distribution = distribution};
}

call_constants call_constants_of(const api_call *call) {
    const int dtype = call->tensor[ROLE_OUT].dtype;
    call_constants constants = {.valid = false};
    switch (call->op) {
    case OP_UNIFORM:
        constants.range = ref_range_of(dtype, call->lo, call->hi);
        constants.valid = constants.range.valid;
        break;
    case OP_UNIFORM_INT:
        constants.valid = integers_fit(call);
        break;
    case OP_NORMAL:
        return constants_with(ref_normal_of(dtype, call->mean, call->std));
    case OP_LOG_NORMAL:
        return constants_with(ref_log_normal_of(dtype, call->mean, call->std));
    case OP_EXPONENTIAL:
        return constants_with(ref_exponential_of(dtype, call->mean));
    case OP_TRUNCATED_NORMAL:
        return constants_with(
            ref_truncated_normal_of(dtype, call->mean, call->std, call->lo, call->hi));
    case OP_MASK:
    case OP_TRAIN:
    case OP_TEST:
    case OP_BACKWARD:
    case OP_BACKWARD_MASKED:
    case OP_BIAS_DROPOUT_ADD:
        constants.valid =
            call->p >= 0 && call->p <= 1 &&
            (!call_has_flags(call->op) || call->flags <= (ISODROP_CLASSIC | ISODROP_MULTIPLY));
        break;
    case OP_BITS:
    case OP_THRESHOLD:
    case OP_FILL:
    case OP_STOCHASTIC_ROUND:
        constants.valid = true;
        break;
    }
    return constants;
}

call_site call_site_of(const api_call *call, int64_t e) {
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
            const int64_t named = draw->ids[axis] ? draw->ids[axis][at] : at;
            site.index += ((uint64_t)draw->origin[axis] + (uint64_t)named) * step;
            step *=
                (uint64_t)(draw->global_shape[axis] ? draw->global_shape[axis] : out->shape[axis]);
        }
    }
    return site;
}

static double x_of(const api_call *call, const uint64_t value[ROLE_COUNT]) {
    return ref_decode(call->tensor[ROLE_X].dtype, value[ROLE_X]);
}

static const uint64_t *if_given(const api_call *call, const uint64_t value[ROLE_COUNT], int role) {
    return call->given[role] ? &value[role] : NULL;
}

static uint64_t dropped_out(const api_call *call, bool kept, uint64_t value[ROLE_COUNT]) {
    if (call_writes(call, ROLE_MASK))
        value[ROLE_MASK] = ref_mask_value(call->tensor[ROLE_MASK].dtype, kept);
    return ref_train(call->tensor[ROLE_OUT].dtype, kept, call->p, call->flags, x_of(call, value),
                     if_given(call, value, ROLE_A), if_given(call, value, ROLE_B));
}

static uint64_t output_of(const api_call *call, const call_constants *constants, uint64_t index,
                          uint64_t value[ROLE_COUNT]) {
    const int dtype = call->tensor[ROLE_OUT].dtype;
    const isodrop_key key = call->draw.key;
    switch (call->op) {
    case OP_BITS:
        return ref_word(key, index, 0);
    case OP_UNIFORM:
        return ref_uniform(key, index, &constants->range);
    case OP_UNIFORM_INT:
        return (uint64_t)ref_uniform_int(key, index, call->int_lo, call->int_hi) &
               UINT64_MAX >> (64 - 8 * ref_size(dtype));
    case OP_NORMAL:
        return ref_normal(key, index, &constants->distribution);
    case OP_LOG_NORMAL:
        return ref_log_normal(key, index, &constants->distribution);
    case OP_EXPONENTIAL:
        return ref_exponential(key, index, &constants->distribution);
    case OP_TRUNCATED_NORMAL:
        return ref_truncated_normal(key, index, &constants->distribution);
    case OP_MASK:
        return ref_mask_value(dtype, ref_keep(key, index, call->p));
    case OP_THRESHOLD:
        return ref_threshold(dtype, call->threshold, call->lo, call->hi, value[ROLE_X]);
    case OP_FILL:
        return ref_fill(dtype, call->lo);
    case OP_STOCHASTIC_ROUND:
        return ref_stochastic_round(dtype, ref_word(key, index, 0), x_of(call, value),
                                    if_given(call, value, ROLE_B));
    case OP_TEST:
        return ref_test(dtype, call->p, call->flags, value[ROLE_X]);
    case OP_BACKWARD_MASKED:
        return dropped_out(call, ref_mask_keeps(call->tensor[ROLE_MASK].dtype, value[ROLE_MASK]),
                           value);
    case OP_TRAIN:
    case OP_BACKWARD:
    case OP_BIAS_DROPOUT_ADD:
        return dropped_out(call, ref_keep(key, index, call->p), value);
    }
    abort();
}

void call_evaluate(const api_call *call, const call_constants *constants, uint64_t index,
                   uint64_t value[ROLE_COUNT]) {
    value[ROLE_OUT] = output_of(call, constants, index, value);
}

/* Elements e to e + count - 1, which lie in one row with no ids, and so are evenly spaced. */
static void reference_run(const api_call *call, const call_constants *constants, int64_t e,
                          int64_t count) {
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
        call_evaluate(call, constants, first.index + (uint64_t)i * (second.index - first.index),
                      value);
        for (int n = inputs; n < all; n++)
            ref_store(operands[n].dtype, operands[n].data, operands[n].place + i * operands[n].step,
                      value[operands[n].role]);
    }
}

void call_reference(const api_call *call) {
    enum { CHUNK = 2048 }; /* a multiple of 8, so that threads share no byte of a bit mask */
    api_call keyed = *call;
    if (call_has_draw(call->op) && call->draw.device_key) {
        keyed.draw.key.seed += call->draw.device_key->seed;
        keyed.draw.key.subsequence += call->draw.device_key->subsequence;
        keyed.draw.key.offset += call->draw.device_key->offset;
    }
    const isodrop_tensor *out = &call->tensor[ROLE_OUT];
    if (!call_has_draw(call->op))
        keyed.draw = isodrop_at(0, 0, 0);
    const int last = out->rank - 1;
    const int64_t count = tensor_count(out);
    const int64_t row = last >= 0 && !keyed.draw.ids[last] ? out->shape[last] : 1;
    const call_constants constants = call_constants_of(call);
#ifdef _OPENMP
#pragma omp parallel for if (count > 16 * (int64_t)CHUNK)
#endif
    for (int64_t first = 0; first < count; first += CHUNK) {
        const int64_t end = first + CHUNK < count ? first + CHUNK : count;
        for (int64_t e = first, run = 0; e < end; e += run) {
            run = row - e % row < end - e ? row - e % row : end - e;
            reference_run(&keyed, &constants, e, run);
        }
    }
    for (int role = ROLE_MASK; role < ROLE_COUNT; role++)
        if (call_writes(call, role) && call->tensor[role].dtype == ISODROP_BIT)
            for (int64_t spare = count; spare % 8 != 0; spare++)
                ref_store(ISODROP_BIT, call->tensor[role].data, spare, 0);
}
