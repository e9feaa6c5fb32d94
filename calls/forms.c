#include "forms.h"

#include <ctype.h>
#include <string.h>

bool form_has_type(const call_form *form, int dtype) {
    return call_takes_type(form->op, dtype) && (!form->types || form->types >> dtype & 1);
}

void call_give(api_call *call, int role, int dtype) {
    const isodrop_tensor out = call->tensor[ROLE_OUT];
    call->given[role] = true;
    call->tensor[role] = isodrop_dense(NULL, (isodrop_dtype)dtype, out.rank, out.shape);
}

api_call call_of(const call_form *form, int dtype, int rank, const int64_t *shape) {
    api_call call = {.op = form->op,
                     .draw = isodrop_at(0x243f6a8885a308d3, 0x13198a2e03707344, 0),
                     .p = form->p != 0 ? form->p : 0.4,
                     .flags = form->flags,
                     .lo = form->lo,
                     .hi = form->hi,
                     .mean = form->mean,
                     .std = form->std,
                     .threshold = 0.7,
                     .int_lo = form->int_lo,
                     .int_hi = form->int_hi,
                     .a = form->a,
                     .b = form->b,
                     .count = form->count};
    const int out_rank = form->op == OP_CATEGORICAL && rank > 0 ? rank - 1 : rank;
    const int x_type = form->x_type ? form->x_type : dtype;
    const int a_type = form->bias ? dtype : form->a_type;
    call.given[ROLE_OUT] = true;
    call.tensor[ROLE_OUT] = isodrop_dense(NULL, (isodrop_dtype)dtype, out_rank, shape);
    call.given[ROLE_X] = call_needs(form->op, ROLE_X);
    if (call.given[ROLE_X])
        call.tensor[ROLE_X] = isodrop_dense(NULL, (isodrop_dtype)x_type, rank, shape);
    if (form->mask)
        call_give(&call, ROLE_MASK, form->mask == OWN_TYPE ? dtype : form->mask);
    if (form->residual || form->b_type)
        call_give(&call, ROLE_B, form->residual ? dtype : form->b_type);
    if (a_type)
        call_give(&call, ROLE_A, a_type);
    if (a_type && out_rank > 0)
        call.tensor[ROLE_A] = isodrop_vector(NULL, (isodrop_dtype)a_type, shape[out_rank - 1]);
    return call;
}

void call_lay_out(api_call *call, int role, const char *order) {
    isodrop_tensor *tensor = &call->tensor[role];
    if (!order || !call->given[role] || tensor->dtype == ISODROP_BIT)
        return;
    int64_t step = 1, sign = 1;
    for (size_t i = strlen(order); i-- > 0;) {
        if (isdigit((unsigned char)order[i])) {
            const int axis = order[i] - '0';
            if (axis < tensor->rank)
                tensor->strides[axis] = sign * step;
            if (axis < tensor->rank && sign != 0 && tensor->shape[axis] > 0)
                step *= tensor->shape[axis];
            sign = 1;
        } else if (order[i] == '-') {
            sign = -sign;
        } else if (order[i] == 'b') {
            sign *= call_writes(call, role);
        } else if (order[i] == 'p') {
            step += 1;
        } else if (order[i] == 'a') {
            step = step / 16 * 16 + 16;
        } else {
            step *= 2;
        }
    }
}

api_call call_in_layout(const call_form *form, int dtype, const call_layout *layout) {
    api_call call = call_of(form, dtype, layout->rank, layout->shape);
    const char *in = layout->in ? layout->in : layout->out;
    const char *side = layout->side ? layout->side : layout->out;
    call_lay_out(&call, ROLE_OUT, layout->out);
    call_lay_out(&call, ROLE_X, in);
    call_lay_out(&call, ROLE_B, side);
    call_lay_out(&call, ROLE_MASK, side);
    if (call.given[ROLE_A] && layout->full_bias) {
        call_give(&call, ROLE_A, call.tensor[ROLE_A].dtype);
        call_lay_out(&call, ROLE_A, in);
    }
    call.draw.shared_axes = layout->shared_axes;
    memcpy(call.draw.global_shape, layout->global_shape, sizeof layout->global_shape);
    memcpy(call.draw.origin, layout->origin, sizeof layout->origin);
    return call;
}

int64_t tensor_count(const isodrop_tensor *tensor) {
    uint64_t count = 1; /* unsigned: the other lengths of an empty tensor may be huge */
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= (uint64_t)tensor->shape[axis];
    return (int64_t)count;
}

tensor_span tensor_span_of(const isodrop_tensor *tensor) {
    const size_t count = (size_t)tensor_count(tensor), size = type_size(tensor->dtype);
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
