/* Checks a call's tensors, each alone and against the output, and enters them in the plan. */
#include "config.h"

#include "core.h"

#include <inttypes.h>

const char *isodrop_dtype_name(int dtype) {
    static const char *const names[] = {"F32", "F64", "F16", "BF16", "I32",
                                        "I64", "U32", "U8",  "BIT"};
    return names[dtype - ISODROP_F32];
}

static isodrop_status refuse_dtype(const tensor_argument *argument, unsigned dtypes,
                                   const char *beside, failure *why) {
    char list[sizeof " or BF16" * ISODROP_BIT] = "";
    size_t used = 0;
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BIT; dtype++) {
        const char *joint = !used ? "" : dtypes >> dtype > 1 ? ", " : " or ";
        if (dtypes >> dtype & 1)
            used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", joint,
                                     isodrop_dtype_name(dtype));
    }
    return REFUSE(why, "%s: dtype %s does not fit %s; it must be %s", argument->name,
                  isodrop_dtype_name(argument->tensor->dtype), beside, list);
}

/* Checks a tensor's fields, but not its memory. `beside` is for the message: it names what limits
 * the tensor to `dtypes`, which is "the call" or the output. */
static isodrop_status check_header(const tensor_argument *argument, unsigned dtypes,
                                   const char *beside, failure *why) {
    const isodrop_tensor *tensor = argument->tensor;
    const char *name = argument->name;
    TRY(check_given(tensor, name, why));
    if (tensor->reserved)
        return REFUSE(why, "%s: reserved is not 0", name);
    if (tensor->rank < 0 || tensor->rank > ISODROP_MAX_RANK)
        return REFUSE(why, "%s: rank %d is outside 0 to %d", name, tensor->rank, ISODROP_MAX_RANK);
    if (tensor->dtype < ISODROP_F32 || tensor->dtype > ISODROP_BIT)
        return REFUSE(why, "%s: dtype %d is unknown", name, tensor->dtype);
    if (!(dtypes >> tensor->dtype & 1))
        return refuse_dtype(argument, dtypes, beside, why);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0)
            return REFUSE(why, "%s: length %" PRId64 " of axis %d is negative", name,
                          tensor->shape[axis], axis);
    return ISODROP_OK;
}

static isodrop_status take_shape(const tensor_argument *argument, plan *plan, failure *why) {
    const isodrop_tensor *tensor = argument->tensor;
    int64_t count = 1;
    bool overflow = false, empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        plan->axes[axis] = (plan_axis){.length = (uint64_t)tensor->shape[axis]};
        overflow |= __builtin_mul_overflow(count, tensor->shape[axis], &count);
        empty |= tensor->shape[axis] == 0;
    }
    if (overflow && !empty)
        return REFUSE(why, "%s: the number of elements overflows", argument->name);
    plan->rank = tensor->rank;
    plan->count = (uint64_t)count;
    return ISODROP_OK;
}

/* Checks a tensor's shape against the plan's, and enters its strides. An axis of length 1 keeps the
 * stride 0, which also makes it broadcast. */
static isodrop_status take_strides(const tensor_argument *argument, int operand, const char *other,
                                   plan *plan, failure *why) {
    const isodrop_tensor *tensor = argument->tensor;
    const bool broadcasts = argument->broadcasts;
    const char *verb = broadcasts ? "broadcast to" : "match";
    const int skipped = plan->rank - tensor->rank;
    if (broadcasts ? skipped < 0 : skipped != 0)
        return REFUSE(why, "%s: a shape of rank %d does not %s that of %s, of rank %d",
                      argument->name, tensor->rank, verb, other, plan->rank);
    for (int axis = 0; axis < tensor->rank; axis++) {
        plan_axis *into = &plan->axes[skipped + axis];
        const uint64_t length = (uint64_t)tensor->shape[axis];
        if (length != into->length && !(broadcasts && length == 1))
            return REFUSE(why,
                          "%s: the shape does not %s that of %s: axis %d has length %" PRIu64
                          " against %" PRIu64,
                          argument->name, verb, other, axis, length, into->length);
        if (length > 1)
            into->strides[operand] = (uint64_t)tensor->strides[axis];
    }
    return ISODROP_OK;
}

static isodrop_status check_bit_strides(const tensor_argument *argument, failure *why) {
    const isodrop_tensor *tensor = argument->tensor;
    int64_t dense = 1;
    for (int axis = tensor->rank - 1; axis >= 0; dense *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != dense)
            return REFUSE(
                why, "%s: a BIT mask needs dense strides: axis %d has %" PRId64 ", not %" PRId64,
                argument->name, axis, tensor->strides[axis], dense);
    return ISODROP_OK;
}

/* Checks a tensor's address and extent. The tensor must not be empty. */
static isodrop_status check_memory(const tensor_argument *argument, failure *why) {
    const isodrop_tensor *tensor = argument->tensor;
    const size_t size = dtype_size(tensor->dtype);
    if (!tensor->data)
        return REFUSE(why, "%s: data is NULL", argument->name);
    if ((uintptr_t)tensor->data & (size - 1))
        return REFUSE(why, "%s: data is not aligned to its %zu-byte element", argument->name, size);
    if (tensor->dtype == ISODROP_BIT)
        return check_bit_strides(argument, why);

    ptrdiff_t extent = 1, reach = 0;
    bool overflow = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        overflow |= __builtin_mul_overflow(stride_size((uint64_t)tensor->strides[axis]),
                                           tensor->shape[axis] - 1, &reach);
        overflow |= __builtin_add_overflow(extent, reach, &extent);
    }
    if (overflow || __builtin_mul_overflow(extent, size, &extent))
        return REFUSE(why, "%s: its extent in bytes overflows", argument->name);
    return ISODROP_OK;
}

/* The set of types that an operand may have beside the output. */
static unsigned types_beside(const plan *plan, int operand) {
    const operation *row = &operations[plan->op];
    const isodrop_dtype out = plan->dtypes[OUT];
    if (operand != MASK)
        return paired_types(operand == X ? row->x : operand == A ? row->a : row->b, out);
    return row->source == WHOLE_ROW ? 1U << ISODROP_F64
                                    : 1U << out | 1U << ISODROP_BIT | 1U << ISODROP_U8;
}

/* `other` is for messages: it names the tensor whose shape this one must fit. */
static isodrop_status take_operand(const tensor_argument *argument, int operand, const char *other,
                                   plan *plan, failure *why) {
    TRY(take_strides(argument, operand, other, plan, why));
    if (plan->count)
        TRY(check_memory(argument, why));
    plan->data[operand] = argument->tensor->data;
    plan->dtypes[operand] = (isodrop_dtype)argument->tensor->dtype;
    return ISODROP_OK;
}

isodrop_status isodrop_plan_input(const tensor_argument *x, unsigned dtypes, plan *plan,
                                  failure *why) {
    plan->names[X] = x->name;
    TRY(check_header(x, dtypes, "the call", why));
    TRY(take_shape(x, plan, why));
    return take_operand(x, X, x->name, plan, why);
}

isodrop_status isodrop_plan_tensors(const call *call, plan *plan, failure *why) {
    const int lead = plan_lead(plan);
    const char *const lead_name = call->tensors[lead].name, *const x_name = call->tensors[X].name;
    TRY(check_header(&call->tensors[lead], operations[plan->op].types, "the call", why));
    TRY(take_shape(&call->tensors[lead], plan, why));

    for (int operand = 0; operand < TENSORS; operand++) {
        const tensor_argument *argument = &call->tensors[operand];
        plan->names[operand] = argument->name;
        plan->data[operand] = NULL;
        plan->dtypes[operand] = 0;
        if (!argument->name || (argument->optional && !argument->tensor))
            continue;
        if (operand != lead)
            TRY(check_header(argument, types_beside(plan, operand),
                             is_sampler(operations[plan->op]) ? "the call" : lead_name, why));
        TRY(take_operand(argument, operand, argument->broadcasts && x_name ? x_name : lead_name,
                         plan, why));
    }
    return ISODROP_OK;
}
