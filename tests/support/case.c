#include "case.h"

#include <stdlib.h>
#include <string.h>

/* Arguments that every operation accepts. */
#define USUAL .mean = 0.1, .std = 0.5, .lo = -0.1, .hi = 0.3

test_case case_of(api_call call) {
    test_case c = {.call = call, .seed = 1};
    for (int role = 0; role < ROLE_COUNT; role++)
        c.operand[role].same_as = ROLE_NONE;
    return c;
}

test_case case_dense(call_op op, int dtype, int rank, const int64_t *shape) {
    call_form form = {.op = op, USUAL, .int_lo = 3, .int_hi = 200, .a = 0.7, .b = 2.5, .count = 60};
    form.x_type = call_takes_x_type(op, dtype, dtype) ? dtype : ISODROP_F32;
    form.mask = call_needs(op, ROLE_MASK) ? ISODROP_U8 : 0;
    return case_of(call_of(&form, dtype, rank, shape));
}

test_case case_vector(call_op op, int dtype, int64_t n) {
    return case_dense(op, dtype, 1, &n);
}

void case_give(test_case *c, int role, int dtype) {
    call_give(&c->call, role, dtype);
}

void case_set_values(test_case *c, int role, const uint64_t *values, size_t count) {
    c->operand[role].values = values;
    c->operand[role].value_count = count;
}

void case_give_ids(test_case *c, uint32_t axes) {
    const isodrop_tensor *placed = call_placed(&c->call);
    c->id_axes = axes;
    for (int axis = 0; axes && axis < placed->rank; axis++)
        if (c->call.draw.global_shape[axis] == 0)
            c->call.draw.global_shape[axis] = placed->shape[axis] + (axes >> axis & 1) * 5;
}

void case_place(test_case *c, const call_layout *layout) {
    for (int role = 0; role < ROLE_COUNT; role++)
        c->operand[role].shift = layout->shift;
    case_give_ids(c, layout->id_axes);
}

static const call_form forms[] = {
    {OP_UNIFORM, USUAL},
    {OP_MASK, USUAL},
    {OP_THRESHOLD, USUAL},
    {OP_FILL, USUAL},
    {OP_TEST, USUAL},
    {OP_TEST, .flags = ISODROP_CLASSIC},
    {OP_TRAIN, .mask = 0},
    {OP_TRAIN, .mask = ISODROP_BIT},
    {OP_TRAIN, .types = HALF_TYPES, .mask = ISODROP_BIT, .flags = ISODROP_MULTIPLY},
    {OP_TRAIN, .mask = ISODROP_U8, .flags = ISODROP_MULTIPLY},
    {OP_TRAIN, .mask = OWN_TYPE, .flags = ISODROP_CLASSIC},
    {OP_BACKWARD, .mask = 0},
    {OP_BACKWARD_MASKED, .mask = ISODROP_BIT},
    {OP_BACKWARD_MASKED, .mask = ISODROP_U8},
    {OP_BACKWARD_MASKED, .mask = OWN_TYPE, .flags = ISODROP_MULTIPLY},
    {OP_BIAS_DROPOUT_ADD, .bias = true, .residual = true},
    {OP_BIAS_DROPOUT_ADD, .mask = ISODROP_BIT, .bias = true, .residual = true},
    {OP_BIAS_DROPOUT_ADD, .mask = ISODROP_U8, .bias = true},
    {OP_BIAS_DROPOUT_ADD, .mask = OWN_TYPE, .residual = true},
    {OP_BIAS_DROPOUT_ADD, .flags = ISODROP_MULTIPLY, .bias = true, .residual = true},

    {OP_BITS, USUAL},
    {OP_UNIFORM_INT, TYPE(U8), .int_lo = 3, .int_hi = 256},
    {OP_UNIFORM_INT, TYPE(I32), .int_lo = -2000000011, .int_hi = 1999999973},
    {OP_UNIFORM_INT, TYPE(U32), .int_lo = 5, .int_hi = 4294967296},
    {OP_UNIFORM_INT, TYPE(I64), .int_lo = -5000000000, .int_hi = -1000000007},
    {OP_UNIFORM_INT, TYPE(I64), .int_lo = INT64_MIN + 9, .int_hi = INT64_MAX / 3},

    {OP_NORMAL, USUAL},
    {OP_LOG_NORMAL, USUAL},
    {OP_EXPONENTIAL, .mean = 0.3},
    /* About a fifth of these values come from the quantile's polynomial for the tails. */
    {OP_TRUNCATED_NORMAL, .mean = 0.1, .std = 0.5, .lo = 1.7, .hi = 3},
    {OP_STOCHASTIC_ROUND, FROM_F32},
    {OP_STOCHASTIC_ROUND, FROM_F32, .residual = true},

    {OP_BACKWARD, FROM_F32},
    {OP_TRAIN, TO_F32(F16)},
    {OP_TRAIN, TO_F32(F16), .mask = ISODROP_BIT},
    {OP_TRAIN, TO_F32(BF16), .mask = ISODROP_U8, .flags = ISODROP_MULTIPLY},
    {OP_BACKWARD_MASKED, FROM_F32, .mask = ISODROP_BIT},
    {OP_BACKWARD_MASKED, TO_F32(BF16), .mask = ISODROP_BIT},
    {OP_BACKWARD_MASKED, TO_F32(F16), .mask = ISODROP_BIT},
    {OP_BIAS_DROPOUT_ADD, TO_F32(BF16), .bias = true, .residual = true},
    {OP_BIAS_DROPOUT_ADD, TO_F32(F16), .bias = true},
    {OP_BIAS_DROPOUT_ADD, TO_F32(F16), .mask = ISODROP_BIT, .residual = true},
    {OP_BIAS_DROPOUT_ADD, FROM_F32, .mask = OWN_TYPE, .bias = true, .residual = true},

    {OP_GAMMA, TYPE(F64), .a = 0.3, .b = 2.5},
    {OP_GAMMA, TYPE(F16), .a_type = ISODROP_F32, .b = 0.1},
    {OP_BETA, TYPE(F32), .a_type = ISODROP_BF16, .b_type = ISODROP_F32},
    {OP_BETA, TYPE(F64), .a = 2.5, .b_type = ISODROP_F16},
    {OP_POISSON, TYPE(I32), .a = 3.7},
    {OP_POISSON, TYPE(F64), .a_type = ISODROP_F64},
    {OP_BINOMIAL, TYPE(I64), .a_type = ISODROP_I32, .b_type = ISODROP_F32},
    {OP_PERMUTATION, .types = TYPE(I32)},
    {OP_CATEGORICAL, TYPE(I64), .x_type = ISODROP_BF16, .a = 0.8},
    {OP_CATEGORICAL, TYPE(I32), .x_type = ISODROP_F32, .a_type = ISODROP_F32, .mask = ISODROP_F64,
     .row_keys = true},
};

/* Goes through each type of each form. Returns how many variants it has passed. */
static int find_variant(int variant, const call_form **form, int *dtype) {
    int passed = 0;
    for (*form = forms; *form < forms + sizeof forms / sizeof forms[0]; ++*form)
        for (*dtype = ISODROP_F32; *dtype <= ISODROP_BIT; ++*dtype)
            if (form_has_type(*form, *dtype) && passed++ == variant)
                return variant;
    return passed;
}

int variant_count(void) {
    const call_form *form;
    int dtype;
    return find_variant(-1, &form, &dtype);
}

test_case case_in_layout(int variant, const call_layout *layout) {
    const call_form *form;
    int dtype;
    if (find_variant(variant, &form, &dtype) != variant)
        abort();
    test_case c = case_of(call_in_layout(form, dtype, layout));
    case_place(&c, layout);
    c.has_row_keys = form->row_keys;
    return c;
}

test_case case_variant(int variant, int rank, const int64_t *shape) {
    call_layout dense = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        dense.shape[axis] = shape[axis];
    return case_in_layout(variant, &dense);
}

void case_alias(test_case *c, int output, int input) {
    const isodrop_tensor *to = &c->call.tensor[output], *from = &c->call.tensor[input];
    if (!call_writes(&c->call, output) || !c->call.given[input] || call_writes(&c->call, input) ||
        c->call.op == OP_CATEGORICAL || to->dtype != from->dtype || to->rank != from->rank ||
        memcmp(to->shape, from->shape, (size_t)to->rank * sizeof to->shape[0]) != 0)
        return;
    c->operand[output].same_as = input;
    c->call.tensor[input] = *to; /* the output's layout, which cannot be a broadcast */
}

void case_lay_out(test_case *c, int role, const char *order) {
    call_lay_out(&c->call, role, order);
}
