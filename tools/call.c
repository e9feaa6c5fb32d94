#include "call.h"

static const struct {
    const char *name;
    int bits;
} types[] = {
    [ISODROP_F32] = {"f32", 32},   [ISODROP_F64] = {"f64", 64}, [ISODROP_F16] = {"f16", 16},
    [ISODROP_BF16] = {"bf16", 16}, [ISODROP_I32] = {"i32", 32}, [ISODROP_I64] = {"i64", 64},
    [ISODROP_U32] = {"u32", 32},   [ISODROP_U8] = {"u8", 8},    [ISODROP_BIT] = {"bit", 1}};

const char *type_name(int dtype) {
    return types[dtype].name;
}

int type_bits(int dtype) {
    return types[dtype].bits;
}

size_t type_size(int dtype) {
    return ((size_t)types[dtype].bits + 7) / 8;
}

enum {
    DRAW = 1,
    P = 2,
    FLAGS = 4,
    READS_MASK = 8,
    X_MAY_MIX = 16, /* f32 and a 16-bit type may meet, either way round */
    X_IS_F32 = 32,
    MEAN = 64,
    BROADCASTS = 128, /* the bias and the residual do */
    DROPOUT = P | FLAGS | X_MAY_MIX
};

// clang-format off
static const struct {
    const char *name;
    unsigned traits, types;
    const char *parameter[ROLE_COUNT];
} operations[OP_COUNT] = {
    [OP_BITS] = {"isodrop_bits", DRAW, TYPE(I32) | TYPE(U32), {[ROLE_OUT] = "out"}},
    [OP_UNIFORM] = {"isodrop_uniform", DRAW, FLOAT_TYPES, {[ROLE_OUT] = "out"}},
    [OP_UNIFORM_INT] = {"isodrop_uniform_int", DRAW, TYPE(I32) | TYPE(I64) | TYPE(U32) | TYPE(U8),
        {[ROLE_OUT] = "out"}},
    [OP_NORMAL] = {"isodrop_normal", DRAW | MEAN, FLOAT_TYPES, {[ROLE_OUT] = "out"}},
    [OP_LOG_NORMAL] = {"isodrop_log_normal", DRAW | MEAN, FLOAT_TYPES, {[ROLE_OUT] = "out"}},
    [OP_EXPONENTIAL] = {"isodrop_exponential", DRAW | MEAN, FLOAT_TYPES, {[ROLE_OUT] = "out"}},
    [OP_TRUNCATED_NORMAL] = {"isodrop_truncated_normal", DRAW | MEAN, FLOAT_TYPES,
        {[ROLE_OUT] = "out"}},
    [OP_MASK] = {"isodrop_mask", DRAW | P, FLOAT_TYPES | TYPE(U8) | TYPE(BIT),
        {[ROLE_OUT] = "mask"}},
    [OP_THRESHOLD] = {"isodrop_threshold", 0, FLOAT_TYPES, {"x", [ROLE_OUT] = "y"}},
    [OP_FILL] = {"isodrop_fill", 0, FLOAT_TYPES, {[ROLE_OUT] = "out"}},
    [OP_STOCHASTIC_ROUND] = {"isodrop_stochastic_round", DRAW | X_IS_F32, HALF_TYPES,
        {"x", [ROLE_RESIDUAL] = "addend", [ROLE_OUT] = "y"}},
    [OP_TRAIN] = {"isodrop_dropout_train", DRAW | DROPOUT, FLOAT_TYPES,
        {"x", [ROLE_MASK] = "mask", "y"}},
    [OP_TEST] = {"isodrop_dropout_test", P | FLAGS, FLOAT_TYPES, {"x", [ROLE_OUT] = "y"}},
    [OP_BACKWARD] = {"isodrop_dropout_backward", DRAW | DROPOUT, FLOAT_TYPES,
        {"dy", [ROLE_OUT] = "dx"}},
    [OP_BACKWARD_MASKED] = {"isodrop_dropout_backward_masked", DROPOUT | READS_MASK, FLOAT_TYPES,
        {"dy", [ROLE_MASK] = "mask", "dx"}},
    [OP_BIAS_DROPOUT_ADD] = {"isodrop_bias_dropout_add", DRAW | DROPOUT | BROADCASTS, FLOAT_TYPES,
        {"x", "bias", "residual", "mask", "y"}},
};
// clang-format on

const char *call_name(call_op op) {
    return operations[op].name;
}

const char *call_parameter(call_op op, int role) {
    return operations[op].parameter[role];
}

bool call_needs(call_op op, int role) {
    if (role == ROLE_MASK)
        return operations[op].traits & READS_MASK;
    return (role == ROLE_X || role == ROLE_OUT) && call_parameter(op, role);
}

bool call_broadcasts(call_op op, int role) {
    return (role == ROLE_BIAS || role == ROLE_RESIDUAL) && operations[op].traits & BROADCASTS;
}

bool call_has_draw(call_op op) {
    return operations[op].traits & DRAW;
}

bool call_has_p(call_op op) {
    return operations[op].traits & P;
}

bool call_has_flags(call_op op) {
    return operations[op].traits & FLAGS;
}

bool call_has_mean(call_op op) {
    return operations[op].traits & MEAN;
}

static bool is_among(unsigned set, int dtype) {
    return dtype >= ISODROP_F32 && dtype <= ISODROP_BIT && set >> dtype & 1;
}

bool call_takes_type(call_op op, int dtype) {
    return is_among(operations[op].types, dtype);
}

bool call_takes_x_type(call_op op, int x_type, int out_type) {
    if (operations[op].traits & X_IS_F32)
        return x_type == ISODROP_F32;
    const bool mixed = (x_type == ISODROP_F32 && is_among(HALF_TYPES, out_type)) ||
                       (out_type == ISODROP_F32 && is_among(HALF_TYPES, x_type));
    return x_type == out_type || (mixed && operations[op].traits & X_MAY_MIX);
}

bool call_writes(const api_call *call, int role) {
    return call->given[role] &&
           (role == ROLE_OUT || (role == ROLE_MASK && !call_needs(call->op, ROLE_MASK)));
}

isodrop_status call_invoke(isodrop_context *context, const api_call *call) {
    return call_invoke_with(context, call, &call->draw);
}

isodrop_status call_invoke_with(isodrop_context *context, const api_call *call,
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
    case OP_NORMAL:
        return isodrop_normal(context, draw, call->mean, call->std, out);
    case OP_LOG_NORMAL:
        return isodrop_log_normal(context, draw, call->mean, call->std, out);
    case OP_EXPONENTIAL:
        return isodrop_exponential(context, draw, call->mean, out);
    case OP_TRUNCATED_NORMAL:
        return isodrop_truncated_normal(context, draw, call->mean, call->std, call->lo, call->hi,
                                        out);
    case OP_MASK:
        return isodrop_mask(context, draw, call->p, out);
    case OP_THRESHOLD:
        return isodrop_threshold(context, call->threshold, call->lo, call->hi, x, out);
    case OP_FILL:
        return isodrop_fill(context, call->lo, out);
    case OP_STOCHASTIC_ROUND:
        return isodrop_stochastic_round(context, draw, x, operand[ROLE_RESIDUAL], out);
    case OP_TRAIN:
        return isodrop_dropout_train(context, draw, call->p, call->flags, x, out, mask);
    case OP_TEST:
        return isodrop_dropout_test(context, call->p, call->flags, x, out);
    case OP_BACKWARD:
        return isodrop_dropout_backward(context, draw, call->p, call->flags, x, out);
    case OP_BACKWARD_MASKED:
        return isodrop_dropout_backward_masked(context, call->p, call->flags, mask, x, out);
    case OP_BIAS_DROPOUT_ADD:
        return isodrop_bias_dropout_add(context, draw, call->p, call->flags, x, operand[ROLE_BIAS],
                                        operand[ROLE_RESIDUAL], out, mask);
    }
    return ISODROP_ERROR_ARGUMENT;
}
