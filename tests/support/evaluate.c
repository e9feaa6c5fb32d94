#include "evaluate.h"

#include <inttypes.h>
#include <math.h>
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
    if (call_is_sampler(call->op))
        fprintf(stderr, "  a %.17g, b %.17g, count %" PRId64 ", row_keys %p\n", call->a, call->b,
                call->count, (const void *)call->keys);
    if (call_has_draw(call->op)) {
        const isodrop_draw *draw = &call->draw;
        fprintf(stderr,
                "  draw: key {%#" PRIx64 ", %#" PRIx64 ", %#" PRIx64 "} count %" PRIu64
                " shared_axes %#" PRIx32 " device_key %p",
                draw->key.seed, draw->key.subsequence, draw->key.offset, draw->count,
                draw->shared_axes, (const void *)draw->device_key);
        print_list("global_shape", draw->global_shape, call_placed(call)->rank);
        print_list("origin", draw->origin, call_placed(call)->rank);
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
    const int dtype = call->tensor[ROLE_OUT].dtype;
    int64_t least, most;
    ref_int_limits(dtype, &least, &most);
    if (call->op == OP_UNIFORM_INT_INCLUSIVE)
        return call->int_lo <= call->int_hi && call->int_lo >= least &&
               (call->int_hi < most || dtype == ISODROP_I64);
    return call->int_lo < call->int_hi && call->int_lo >= least && call->int_hi <= most;
}

static int64_t global_length(const api_call *call, int axis) {
    const int64_t global = call->draw.global_shape[axis];
    return global ? global : call_placed(call)->shape[axis];
}

static int64_t row_length(const api_call *call) {
    return global_length(call, call_placed(call)->rank - 1);
}

bool call_has_bad_rows(const api_call *call) {
    const int rank = call_placed(call)->rank;
    return call_has_rows(call->op) &&
           (rank == 0 || call->draw.shared_axes >> (rank - 1) & 1 ||
            (call->tensor[ROLE_OUT].dtype == ISODROP_I32 && row_length(call) > (int64_t)1 << 31));
}

static call_constants constants_with(ref_distribution distribution) {
    return (call_constants){.valid = distribution.valid, .distribution = distribution};
}

call_constants call_constants_of(const api_call *call) {
    const int dtype = call->tensor[ROLE_OUT].dtype;
    const bool has_a = call->given[ROLE_A], has_b = call->given[ROLE_B];
    call_constants constants = {.valid = false};
    switch (call->op) {
    case OP_UNIFORM:
        constants.range = ref_range_of(dtype, call->lo, call->hi);
        constants.valid = constants.range.valid;
        break;
    case OP_UNIFORM_INT:
    case OP_UNIFORM_INT_INCLUSIVE:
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
    case OP_GAMMA:
        constants.valid = (has_a || ref_is_shape(dtype, call->a)) && ref_is_scale(dtype, call->b);
        break;
    case OP_BETA:
        constants.valid =
            (has_a || ref_is_shape(dtype, call->a)) && (has_b || ref_is_shape(dtype, call->b));
        break;
    case OP_POISSON:
        constants.valid = has_a || ref_is_rate(call->a);
        break;
    case OP_BINOMIAL:
        constants.valid =
            (has_a || ref_is_trials((double)call->count)) && (has_b || ref_is_chance(call->p));
        break;
    case OP_CATEGORICAL:
        constants.valid = has_a || ref_is_temperature(call->a);
        break;
    case OP_PERMUTATION:
    case OP_BITS:
    case OP_THRESHOLD:
    case OP_FILL:
    case OP_STOCHASTIC_ROUND:
        constants.valid = true;
        break;
    }
    return constants;
}

static uint64_t global_coordinate(const isodrop_draw *draw, int axis, int64_t at) {
    return (uint64_t)draw->origin[axis] + (uint64_t)(draw->ids[axis] ? draw->ids[axis][at] : at);
}

call_site call_site_of(const api_call *call, int64_t e) {
    const isodrop_tensor *out = &call->tensor[ROLE_OUT];
    const isodrop_draw *draw = &call->draw;
    call_site site = {{0}, 0};
    const bool chooses = call->op == OP_CATEGORICAL;
    uint64_t step = chooses && out->rank > 0 ? (uint64_t)row_length(call) : 1;
    for (int axis = out->rank - 1; axis >= 0; axis--) {
        const int64_t at = axis > 0 ? e % out->shape[axis] : e;
        e = axis > 0 ? e / out->shape[axis] : 0;
        for (int role = 0; role < ROLE_COUNT; role++) {
            if (!call->given[role]) /* its fields may hold anything */
                continue;
            const isodrop_tensor *tensor = &call->tensor[role];
            const int own = role == ROLE_X ? axis : axis - (out->rank - tensor->rank);
            if (own >= 0 && tensor->shape[own] > 1)
                site.place[role] += at * tensor->strides[own];
        }
        if (!(draw->shared_axes >> axis & 1)) {
            site.index += global_coordinate(draw, axis, at) * step;
            step *= (uint64_t)global_length(call, axis);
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

/* An element of a sampler's tensor, or the number in whose place that would stand. */
static double parameter(const api_call *call, const uint64_t value[ROLE_COUNT], int role,
                        double number) {
    const int dtype = call->tensor[role].dtype;
    if (!call->given[role])
        return number;
    if (ref_is_float(dtype))
        return ref_decode(dtype, value[role]);
    return dtype == ISODROP_I32 ? (int32_t)value[role] : (double)(int64_t)value[role];
}

static uint64_t integer_bits(int dtype, int64_t value) {
    return (uint64_t)value & UINT64_MAX >> (64 - 8 * ref_size(dtype));
}

static uint64_t count_bits(int dtype, int64_t count) {
    if (ref_is_float(dtype))
        return ref_encode(dtype, count < 0 ? NAN : (double)count);
    return integer_bits(dtype, dtype == ISODROP_I32 && count > INT32_MAX ? -1 : count);
}

static int64_t permutation_entry(isodrop_key key, uint64_t index, int64_t n) {
    const uint64_t k = index % (uint64_t)n;
    key.offset += index - k;
    return ref_permuted(key, n, (int64_t)k);
}

static uint64_t output_of(const api_call *call, const call_constants *constants, uint64_t index,
                          uint64_t value[ROLE_COUNT]) {
    const int dtype = call->tensor[ROLE_OUT].dtype;
    const isodrop_key key = call->draw.key;
    ref_stream s;
    switch (call->op) {
    case OP_BITS:
        return ref_word(key, index, 0);
    case OP_UNIFORM:
        return ref_uniform(key, index, &constants->range);
    case OP_UNIFORM_INT:
        return integer_bits(dtype, ref_uniform_int(key, index, call->int_lo, call->int_hi));
    case OP_UNIFORM_INT_INCLUSIVE:
        return integer_bits(dtype,
                            ref_uniform_int_inclusive(key, index, call->int_lo, call->int_hi));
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
    case OP_GAMMA:
        s = ref_stream_at(key, index);
        return ref_encode(
            dtype, ref_next_gamma(dtype, &s, parameter(call, value, ROLE_A, call->a), call->b));
    case OP_BETA:
        s = ref_stream_at(key, index);
        return ref_encode(dtype, ref_next_beta(dtype, &s, parameter(call, value, ROLE_A, call->a),
                                               parameter(call, value, ROLE_B, call->b)));
    case OP_POISSON:
        s = ref_stream_at(key, index);
        return count_bits(dtype, ref_next_poisson(&s, parameter(call, value, ROLE_A, call->a)));
    case OP_BINOMIAL:
        s = ref_stream_at(key, index);
        return count_bits(dtype,
                          ref_next_binomial(&s, parameter(call, value, ROLE_A, (double)call->count),
                                            parameter(call, value, ROLE_B, call->p)));
    case OP_PERMUTATION:
        return integer_bits(dtype, permutation_entry(key, index, row_length(call)));
    case OP_CATEGORICAL:
        break;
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

static isodrop_key key_sum(isodrop_key a, isodrop_key b) {
    return (isodrop_key){a.seed + b.seed, a.subsequence + b.subsequence, a.offset + b.offset};
}

typedef struct choice {
    uint64_t coordinate; /* all ones: none */
    double score;
} choice;

static choice choice_of_row(const api_call *call, int64_t row, const call_site *site,
                            double temperature) {
    const isodrop_tensor *logits = &call->tensor[ROLE_X];
    const int last = logits->rank - 1;
    const isodrop_key key = call->keys ? key_sum(call->draw.key, call->keys[row]) : call->draw.key;
    const uint64_t first = call->keys ? 0 : site->index;
    const choice spoiled = {UINT64_MAX, NAN};
    choice best = {UINT64_MAX, -INFINITY};
    if (!ref_is_temperature(temperature))
        return spoiled;
    for (int64_t k = 0; k < logits->shape[last]; k++) {
        const int64_t place = site->place[ROLE_X] + k * logits->strides[last];
        const double logit =
            ref_decode(logits->dtype, ref_load(logits->dtype, logits->data, place));
        if (logit == -INFINITY)
            continue;
        if (!isfinite(logit))
            return spoiled;
        const uint64_t coordinate = global_coordinate(&call->draw, last, k);
        const double score = ref_score(key, first + coordinate, logit, temperature);
        if (score > best.score || (score == best.score && coordinate < best.coordinate))
            best = (choice){coordinate, score};
    }
    return best;
}

static void reference_choices(const api_call *call) {
    const isodrop_tensor *out = &call->tensor[ROLE_OUT], *temperatures = &call->tensor[ROLE_A];
    const int64_t rows = tensor_count(out);
#ifdef _OPENMP
#pragma omp parallel for if (tensor_count(call_placed(call)) > 1 << 15)
#endif
    for (int64_t row = 0; row < rows; row++) {
        const call_site site = call_site_of(call, row);
        uint64_t value[ROLE_COUNT] = {0};
        if (call->given[ROLE_A])
            value[ROLE_A] = ref_load(temperatures->dtype, temperatures->data, site.place[ROLE_A]);
        const choice best =
            choice_of_row(call, row, &site, parameter(call, value, ROLE_A, call->a));
        ref_store(out->dtype, out->data, site.place[ROLE_OUT], best.coordinate);
        if (call->given[ROLE_MASK])
            ref_store(ISODROP_F64, call->tensor[ROLE_MASK].data, site.place[ROLE_MASK],
                      ref_encode(ISODROP_F64, best.score));
    }
}

void call_reference(const api_call *call) {
    enum { CHUNK = 2048 }; /* a multiple of 8, so that threads share no byte of a bit mask */
    api_call keyed = *call;
    if (call_has_draw(call->op) && call->draw.device_key)
        keyed.draw.key = key_sum(call->draw.key, *call->draw.device_key);
    if (call->op == OP_CATEGORICAL) {
        reference_choices(&keyed);
        return;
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
