#include "case.h"

#include <ctype.h>
#include <string.h>

test_case case_dense(call_op op, int dtype, int rank, const int64_t *shape) {
    test_case c = {.call = {.op = op,
                            .draw = isodrop_at(0x243f6a8885a308d3, 0x13198a2e03707344, 0),
                            .p = 0.4,
                            .lo = -0.1,
                            .hi = 0.3,
                            .threshold = 0.7,
                            .int_lo = 3,
                            .int_hi = 200},
                   .seed = 1};
    for (int role = 0; role < ROLE_COUNT; role++)
        c.operand[role].same_as = ROLE_NONE;
    c.call.given[ROLE_OUT] = true;
    c.call.tensor[ROLE_OUT] = isodrop_dense(NULL, (isodrop_dtype)dtype, rank, shape);
    if (call_parameter(op, ROLE_X))
        case_give(&c, ROLE_X, dtype);
    if (op == OP_BACKWARD_MASKED)
        case_give(&c, ROLE_MASK, ISODROP_U8);
    return c;
}

test_case case_vector(call_op op, int dtype, int64_t n) {
    return case_dense(op, dtype, 1, &n);
}

void case_give(test_case *c, int role, int dtype) {
    const isodrop_tensor out = c->call.tensor[ROLE_OUT];
    c->call.given[role] = true;
    c->call.tensor[role] = isodrop_dense(NULL, (isodrop_dtype)dtype, out.rank, out.shape);
}

void case_set_values(test_case *c, int role, const uint64_t *values, size_t count) {
    c->operand[role].values = values;
    c->operand[role].value_count = count;
}

enum { OWN_TYPE = -1 };

/* Each of these goes with the four float types. */
static const struct float_form {
    call_op op;
    int mask;
    uint32_t flags;
    bool bias, residual;
} float_forms[] = {
    {.op = OP_UNIFORM},
    {.op = OP_MASK},
    {.op = OP_THRESHOLD},
    {.op = OP_FILL},
    {.op = OP_TEST},
    {.op = OP_TEST, .flags = ISODROP_CLASSIC},
    {.op = OP_TRAIN},
    {.op = OP_TRAIN, .mask = ISODROP_BIT},
    {.op = OP_TRAIN, .mask = ISODROP_U8, .flags = ISODROP_MULTIPLY},
    {.op = OP_TRAIN, .mask = OWN_TYPE, .flags = ISODROP_CLASSIC},
    {.op = OP_BACKWARD},
    {.op = OP_BACKWARD_MASKED, .mask = ISODROP_BIT},
    {.op = OP_BACKWARD_MASKED, .mask = ISODROP_U8},
    {.op = OP_BACKWARD_MASKED, .mask = OWN_TYPE, .flags = ISODROP_MULTIPLY},
    {.op = OP_BIAS_DROPOUT_ADD, .bias = true, .residual = true},
    {.op = OP_BIAS_DROPOUT_ADD, .mask = ISODROP_BIT, .bias = true, .residual = true},
    {.op = OP_BIAS_DROPOUT_ADD, .mask = ISODROP_U8, .bias = true},
    {.op = OP_BIAS_DROPOUT_ADD, .mask = OWN_TYPE, .residual = true},
    {.op = OP_BIAS_DROPOUT_ADD, .flags = ISODROP_MULTIPLY, .bias = true, .residual = true},
};

static const struct integer_form {
    call_op op;
    int dtype;
    int64_t lo, hi;
} integer_forms[] = {
    {OP_BITS, ISODROP_U32, 0, 0},
    {OP_BITS, ISODROP_I32, 0, 0},
    {OP_MASK, ISODROP_BIT, 0, 0},
    {OP_MASK, ISODROP_U8, 0, 0},
    {OP_UNIFORM_INT, ISODROP_U8, 3, 256},
    {OP_UNIFORM_INT, ISODROP_I32, -2000000011, 1999999973},
    {OP_UNIFORM_INT, ISODROP_U32, 5, 4294967296},
    {OP_UNIFORM_INT, ISODROP_I64, -5000000000, -1000000007},
    {OP_UNIFORM_INT, ISODROP_I64, INT64_MIN + 9, INT64_MAX / 3},
};

enum { FLOAT_VARIANTS = 4 * (sizeof float_forms / sizeof float_forms[0]) };
_Static_assert(VARIANT_COUNT == FLOAT_VARIANTS + sizeof integer_forms / sizeof integer_forms[0],
               "VARIANT_COUNT counts the tables above");

test_case case_variant(int variant, int rank, const int64_t *shape) {
    if (variant >= FLOAT_VARIANTS) {
        const struct integer_form *form = &integer_forms[variant - FLOAT_VARIANTS];
        test_case c = case_dense(form->op, form->dtype, rank, shape);
        c.call.int_lo = form->lo;
        c.call.int_hi = form->hi;
        return c;
    }
    const struct float_form *form = &float_forms[variant / 4];
    const int dtype = ISODROP_F32 + variant % 4;
    test_case c = case_dense(form->op, dtype, rank, shape);
    c.call.flags = form->flags;
    if (form->mask)
        case_give(&c, ROLE_MASK, form->mask == OWN_TYPE ? dtype : form->mask);
    if (form->residual)
        case_give(&c, ROLE_RESIDUAL, dtype);
    if (form->bias)
        case_give(&c, ROLE_BIAS, dtype);
    if (form->bias && rank > 0)
        c.call.tensor[ROLE_BIAS] = isodrop_vector(NULL, (isodrop_dtype)dtype, shape[rank - 1]);
    return c;
}

void case_alias(test_case *c, int output, int input) {
    const isodrop_tensor *to = &c->call.tensor[output], *from = &c->call.tensor[input];
    if (!call_writes(&c->call, output) || !c->call.given[input] || call_writes(&c->call, input) ||
        to->dtype != from->dtype || to->rank != from->rank ||
        memcmp(to->shape, from->shape, (size_t)to->rank * sizeof to->shape[0]) != 0)
        return;
    c->operand[output].same_as = input;
    c->call.tensor[input] = *to; /* the output's layout, which cannot be a broadcast */
}

void case_lay_out(test_case *c, int role, const char *order) {
    isodrop_tensor *tensor = &c->call.tensor[role];
    if (!c->call.given[role] || tensor->dtype == ISODROP_BIT)
        return;
    int64_t step = 1, sign = 1;
    for (size_t i = strlen(order); i-- > 0;) {
        if (isdigit((unsigned char)order[i])) {
            const int axis = order[i] - '0';
            tensor->strides[axis] = sign * step;
            if (sign != 0 && tensor->shape[axis] > 0)
                step *= tensor->shape[axis];
            sign = 1;
        } else if (order[i] == '-') {
            sign = -sign;
        } else if (order[i] == 'b') {
            sign *= call_writes(&c->call, role);
        } else if (order[i] == 'p') {
            step += 1;
        } else if (order[i] == 'a') {
            step = step / 16 * 16 + 16;
        } else {
            step *= 2;
        }
    }
}
