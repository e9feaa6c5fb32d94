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

/* ---- What the table of calls says ---- */

enum { NEEDED = 1, WRITTEN = 2, BROADCAST = 4 };

/* What a row of the table says about a call. Each of the row's parameters sets one field. */
typedef struct description {
    const char *name;
    struct {
        bool draw, keys, flags, p, mean, std, lo, hi, threshold, a, b, int_lo, int_hi, count;
    } has;
    struct {
        const char *name;
        unsigned traits;
    } tensor[ROLE_COUNT];
} description;

#define DESCRIBE_DRAW(name, place) .has.place = true,
#define DESCRIBE_KEYS DESCRIBE_DRAW
#define DESCRIBE_REAL DESCRIBE_DRAW
#define DESCRIBE_INTEGER DESCRIBE_DRAW
#define DESCRIBE_FLAGS DESCRIBE_DRAW
#define DESCRIBE_READS(name, place) .tensor[ROLE_##place] = {#name, NEEDED},
#define DESCRIBE_WRITES(name, place) .tensor[ROLE_OUT] = {#name, NEEDED | WRITTEN},
#define DESCRIBE_MAY_READ(name, place) .tensor[ROLE_##place] = {#name, 0},
#define DESCRIBE_MAY_WRITE(name, place) .tensor[ROLE_##place] = {#name, WRITTEN},
#define DESCRIBE_BROADCASTS(name, place) .tensor[ROLE_##place] = {#name, BROADCAST},
#define DESCRIBE(tag, name, operation, preparation, ...)                                           \
    {"isodrop_" #name, EACH_PARAMETER(DESCRIBE_, __VA_ARGS__)},
static const description calls[] = {CALL_TABLE(DESCRIBE)};

const char *call_name(call_op op) {
    return calls[op].name;
}

const char *call_parameter(call_op op, int role) {
    return calls[op].tensor[role].name;
}

bool call_needs(call_op op, int role) {
    return calls[op].tensor[role].traits & NEEDED;
}

bool call_broadcasts(call_op op, int role) {
    return calls[op].tensor[role].traits & BROADCAST;
}

bool call_writes(const api_call *call, int role) {
    return call->given[role] && calls[call->op].tensor[role].traits & WRITTEN;
}

bool call_has_draw(call_op op) {
    return calls[op].has.draw;
}

bool call_has_p(call_op op) {
    return calls[op].has.p;
}

bool call_has_flags(call_op op) {
    return calls[op].has.flags;
}

bool call_has_mean(call_op op) {
    return calls[op].has.mean;
}

bool call_is_sampler(call_op op) {
    return op == OP_GAMMA || op == OP_BETA || op == OP_POISSON || op == OP_BINOMIAL ||
           call_has_rows(op);
}

bool call_has_rows(call_op op) {
    return op == OP_CATEGORICAL || op == OP_PERMUTATION;
}

const isodrop_tensor *call_placed(const api_call *call) {
    return &call->tensor[call->op == OP_CATEGORICAL ? ROLE_X : ROLE_OUT];
}

isodrop_status call_invoke(isodrop_context *context, const api_call *call) {
    return call_invoke_with(context, call, &call->draw);
}

#define PASS_DRAW(name, place) , draw
#define PASS_REAL(name, place) , call->place
#define PASS_KEYS PASS_REAL
#define PASS_INTEGER PASS_REAL
#define PASS_FLAGS PASS_REAL
#define PASS_READS(name, place) , operand[ROLE_##place]
#define PASS_WRITES(name, place) , operand[ROLE_OUT]
#define PASS_MAY_READ PASS_READS
#define PASS_MAY_WRITE PASS_READS
#define PASS_BROADCASTS PASS_READS
#define INVOKE(tag, name, operation, preparation, ...)                                             \
    case OP_##tag:                                                                                 \
        return isodrop_##name(context EACH_PARAMETER(PASS_, __VA_ARGS__));

isodrop_status call_invoke_with(isodrop_context *context, const api_call *call,
                                const isodrop_draw *draw) {
    const isodrop_tensor *operand[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++)
        operand[role] = call->given[role] ? &call->tensor[role] : NULL;
    switch (call->op) { CALL_TABLE(INVOKE) }
    return ISODROP_ERROR_ARGUMENT;
}

/* ---- Types ----
 *
 * These follow the public header, and not the library's table, so that tests can check one against
 * the other. */

#define INDEX_TYPES (TYPE(I32) | TYPE(I64))

static unsigned output_types(call_op op) {
    switch (op) {
    case OP_BITS:
        return TYPE(I32) | TYPE(U32);
    case OP_UNIFORM_INT:
    case OP_UNIFORM_INT_INCLUSIVE:
        return INDEX_TYPES | TYPE(U32) | TYPE(U8);
    case OP_MASK:
        return FLOAT_TYPES | TYPE(U8) | TYPE(BIT);
    case OP_STOCHASTIC_ROUND:
        return HALF_TYPES;
    case OP_POISSON:
    case OP_BINOMIAL:
        return INDEX_TYPES | TYPE(F32) | TYPE(F64);
    case OP_CATEGORICAL:
    case OP_PERMUTATION:
        return INDEX_TYPES;
    default:
        return FLOAT_TYPES;
    }
}

static bool is_among(unsigned set, int dtype) {
    return dtype >= ISODROP_F32 && dtype <= ISODROP_BIT && set >> dtype & 1;
}

bool call_takes_type(call_op op, int dtype) {
    return is_among(output_types(op), dtype);
}

bool call_takes_x_type(call_op op, int x_type, int out_type) {
    if (op == OP_CATEGORICAL)
        return is_among(FLOAT_TYPES, x_type);
    if (op == OP_STOCHASTIC_ROUND)
        return x_type == ISODROP_F32;
    const bool mixed = (x_type == ISODROP_F32 && is_among(HALF_TYPES, out_type)) ||
                       (out_type == ISODROP_F32 && is_among(HALF_TYPES, x_type));
    return x_type == out_type || (mixed && op != OP_TEST && op != OP_THRESHOLD);
}

bool call_takes_operand_type(call_op op, int role, int dtype, int out_type) {
    if (role == ROLE_X)
        return call_takes_x_type(op, dtype, out_type);
    if (role == ROLE_MASK && op == OP_CATEGORICAL)
        return dtype == ISODROP_F64;
    if (role == ROLE_MASK)
        return dtype == out_type || dtype == ISODROP_U8 || dtype == ISODROP_BIT;
    if (role == ROLE_OUT || !call_is_sampler(op))
        return dtype == out_type;
    return is_among(FLOAT_TYPES | (op == OP_BINOMIAL && role == ROLE_A ? INDEX_TYPES : 0), dtype);
}
