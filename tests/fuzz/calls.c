/* A libFuzzer target for the argument checks and the planner. The input picks a valid call, and
 * then edits its fields. The library must refuse it exactly when a rule says so, and then write
 * nothing; otherwise it must agree with the reference. */
#include "config.h"

#include "rules.h"

#include "../support/case.h"
#include "../support/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOT = 1 << 14, ARENA = ROLE_COUNT * SLOT, MOST_ELEMENTS = 1000 };

static _Alignas(64) unsigned char arena[ARENA];
static _Alignas(64) unsigned char expected[ARENA];
static unsigned char first_bytes[ARENA];
static isodrop_key device_keys[2] = {{1, 2, 3}};
static isodrop_key row_keys[4 * MOST_ELEMENTS + 1];
static int64_t ids[4 * MOST_ELEMENTS + 16];
static isodrop_context *contexts[5];
static size_t context_count;

typedef struct input {
    const uint8_t *next, *end;
} input;

/* Zeros follow the end. */
static uint64_t take(input *in, int bytes) {
    uint64_t bits = 0;
    for (int i = 0; i < bytes && in->next < in->end; i++)
        bits |= (uint64_t)*in->next++ << 8 * i;
    return bits;
}

static int take_below(input *in, int limit) {
    return (int)(take(in, 1) % (uint64_t)limit);
}

/* Small numbers take one byte, and those beside a power of two take three. */
static int64_t take_integer(input *in) {
    const int kind = take_below(in, 256);
    if (kind < 160)
        return kind < 120 ? kind % 40 : 119 - kind;
    if (kind >= 240)
        return (int64_t)take(in, 8);
    const uint64_t power = (uint64_t)1 << take_below(in, 64);
    const uint64_t near = power + (uint64_t)take_below(in, 5) - 2;
    return (int64_t)(kind % 4 ? near : 0 - near);
}

static double take_real(input *in) {
    const int kind = take_below(in, 8), dtype = ISODROP_F32 + kind % 4;
    return ref_decode(dtype, kind < 4 ? special_value(dtype, take_below(in, SPECIAL_COUNT))
                                      : take(in, (int)ref_size(dtype)));
}

static void swap(int64_t *list, int a, int b) {
    const int64_t moved = list[a];
    list[a] = list[b];
    list[b] = moved;
}

/* One edit for all tensors at once, which tends to leave the call valid. */
static void edit_all_tensors(input *in, api_call *call) {
    const int kind = take_below(in, 3), a = take_below(in, ISODROP_MAX_RANK);
    const int64_t value = take_integer(in);
    const int b = (int)((uint64_t)value % ISODROP_MAX_RANK);
    for (int role = 0; role < ROLE_COUNT; role++) {
        isodrop_tensor *tensor = &call->tensor[role];
        if (kind == 0) {
            tensor->shape[a] = value;
        } else if (tensor->dtype != ISODROP_BIT && kind == 1) {
            tensor->strides[a] = value;
        } else if (kind == 2) {
            swap(tensor->shape, a, b);
            swap(tensor->strides, a, b);
        }
    }
}

static void edit_tensor(input *in, api_call *call) {
    const int role = take_below(in, ROLE_COUNT), axis = take_below(in, ISODROP_MAX_RANK);
    const int kind = take_below(in, 10);
    const int64_t value = take_integer(in);
    isodrop_tensor *tensor = &call->tensor[role];
    switch (kind) {
    case 0:
        call->given[role] = !call->given[role] && call_parameter(call->op, role);
        break;
    case 1:
        tensor->data = value ? arena + role * SLOT + SLOT / 2 + value % (SLOT / 4) : NULL;
        break;
    case 2:
        tensor->data = arena + axis % ROLE_COUNT * SLOT + SLOT / 2 + value % (SLOT / 4);
        break;
    case 3:
        tensor->dtype = (int32_t)value;
        break;
    case 4:
        tensor->rank = (int32_t)value;
        break;
    case 5:
        tensor->reserved = (uint64_t)value;
        break;
    case 6:
        tensor->shape[axis] = value;
        break;
    case 7:
        tensor->strides[axis] = (int64_t)(0 - (uint64_t)tensor->strides[axis]);
        break;
    default:
        tensor->strides[axis] = value;
    }
}

static void edit_draw(input *in, api_call *call) {
    isodrop_draw *draw = &call->draw;
    const int axis = take_below(in, ISODROP_MAX_RANK), kind = take_below(in, 11);
    const int64_t value = take_integer(in);
    switch (kind) {
    case 0:
        draw->size = (uint32_t)((uint64_t)value % (sizeof *draw + 1));
        break;
    case 1:
        draw->shared_axes = (uint32_t)value;
        break;
    case 2:
        draw->key.offset = (uint64_t)value;
        break;
    case 3:
        draw->count = (uint64_t)value;
        break;
    case 4:
        draw->device_key = (const void *)((const char *)device_keys + (uint64_t)value % 16);
        break;
    case 5:
        draw->origin[axis] = value;
        break;
    case 6:
        for (int i = 0; i < call_placed(call)->rank && i < ISODROP_MAX_RANK; i++)
            draw->global_shape[i] = call_placed(call)->shape[i];
        break;
    case 7:
        draw->ids[axis] = ids + (uint64_t)value % 16;
        break;
    case 8:
        draw->ids[axis] = (const void *)((const char *)ids + (uint64_t)value % 16);
        break;
    case 9:
        call->keys = (const void *)((const char *)row_keys + (uint64_t)value % 16);
        break;
    default:
        draw->global_shape[axis] = value;
    }
}

static void edit_scalar(input *in, api_call *call) {
    double *reals[] = {&call->p,    &call->lo,  &call->hi, &call->threshold,
                       &call->mean, &call->std, &call->a,  &call->b};
    int64_t *integers[] = {&call->int_lo, &call->int_hi, &call->count};
    const int kind = take_below(in, 12);
    if (kind < 8)
        *reals[kind] = take_real(in);
    else if (kind < 11)
        *integers[kind - 8] = take_integer(in);
    else
        call->flags = (uint32_t)take_integer(in);
}

static api_call take_call(input *in) {
    static void (*const edits[])(input *, api_call *) = {edit_all_tensors, edit_tensor, edit_draw,
                                                         edit_scalar};
    const int variant = take_below(in, VARIANT_COUNT), rank = take_below(in, ISODROP_MAX_RANK + 1);
    int64_t shape[ISODROP_MAX_RANK] = {0};
    for (int axis = rank - 1, room = MOST_ELEMENTS; axis >= 0; axis--) {
        shape[axis] = 1 + take_below(in, room < 256 ? room : 256);
        room /= (int)shape[axis];
    }
    api_call call = case_variant(variant, rank, shape).call;
    for (int role = 0; role < ROLE_COUNT; role++)
        call.tensor[role].data = arena + role * SLOT + SLOT / 2;
    for (int count = take_below(in, 12); count > 0 && in->next < in->end; count--)
        edits[take_below(in, 4)](in, &call);
    if (call.draw.size < sizeof call.draw) /* what lies beyond its size is not part of it */
        for (size_t byte = call.draw.size; byte < sizeof call.draw; byte++)
            ((unsigned char *)&call.draw)[byte] &= byte < offsetof(isodrop_draw, ids) ? 0xff : 0;
    return call;
}

/* A valid call that leaves the arena is the caller's fault, and cannot be made. */
static bool fits_arena(const api_call *call) {
    const int64_t count = tensor_count(&call->tensor[ROLE_OUT]);
    for (int role = 0; role < ROLE_COUNT && count > 0; role++) {
        if (!call->given[role] || tensor_count(&call->tensor[role]) == 0)
            continue;
        const tensor_span span = tensor_span_of(&call->tensor[role]);
        const size_t at = (size_t)((unsigned char *)call->tensor[role].data - arena);
        if (span.before > at || span.bytes - span.before > ARENA - at)
            return false;
    }
    return count <= 4 * MOST_ELEMENTS && tensor_count(call_placed(call)) <= 4 * MOST_ELEMENTS;
}

static void require(bool holds, const char *what, const api_call *call) {
    if (holds)
        return;
    fprintf(stderr, "%s; the latest error is \"%s\"\n", what, isodrop_last_error());
    call_print(call);
    abort();
}

static void compare_with_reference(const api_call *call) {
    api_call mirrored = *call;
    memcpy(expected, first_bytes, ARENA);
    for (int role = 0; role < ROLE_COUNT; role++)
        if (call->tensor[role].data)
            mirrored.tensor[role].data =
                expected + ((unsigned char *)call->tensor[role].data - arena);
    call_reference(&mirrored);
    require(memcmp(arena, expected, ARENA) == 0, "the result is wrong", call);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    static const char *const instruction_sets[] = {"portable", "avx2", "avx512", "avx512-intel",
                                                   "neon"};
    (void)argc;
    (void)argv;
    uint64_t state = 0;
    for (size_t i = 0; i < ARENA; i++) /* with runs of zeros, so that masks of any type drop some */
        first_bytes[i] = i / 8 % 3 ? (unsigned char)random_next(&state) : 0;
    for (size_t i = 0; i < sizeof ids / sizeof ids[0]; i += 8) /* of each kind in turn */
        random_ids(&state, ids + i, 8);
    for (size_t i = 0; i < sizeof row_keys / sizeof row_keys[0]; i++)
        row_keys[i] = random_key(&state, 8);
    for (size_t i = 0; i < sizeof instruction_sets / sizeof instruction_sets[0]; i++) {
        setenv("ISODROP_CPU_ISA", instruction_sets[i], 1);
        context_count += isodrop_open(ISODROP_CPU, -1, &contexts[context_count]) == ISODROP_OK;
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = {data, data + size};
    isodrop_context *context = contexts[take(&in, 1) % context_count];
    const api_call call = take_call(&in);
    const bool invalid = breaks_a_rule(&call);
    if (!invalid && !fits_arena(&call))
        return 0;
    memcpy(arena, first_bytes, ARENA);
    const isodrop_status status = call_invoke(context, &call);
    if (status == ISODROP_OK) {
        require(!invalid, "a bad call was accepted", &call);
        compare_with_reference(&call);
        return 0;
    }
    const char *message = isodrop_last_error(), *name = call_name(call.op);
    require(status == ISODROP_ERROR_ARGUMENT && strncmp(message, name, strlen(name)) == 0,
            "a refusal has the wrong status or text", &call);
    require(invalid || (may_overlap(&call) && strstr(message, "overlap")),
            "a good call was refused", &call);
    require(memcmp(arena, first_bytes, ARENA) == 0, "a refused call wrote", &call);
    return 0;
}
