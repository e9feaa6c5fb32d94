/* One call of any public operation, as a value. The tool, the tests and the benchmark all describe
 * their calls this way, so they learn of an operation from its row of src/core/calls.h. */
#ifndef CALLS_CALL_H
#define CALLS_CALL_H

#include "../src/core/calls.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A set of types has one bit for each type. */
#define TYPE(name) (1U << ISODROP_##name)
#define HALF_TYPES (TYPE(F16) | TYPE(BF16))
#define FLOAT_TYPES (TYPE(F32) | TYPE(F64) | HALF_TYPES)

/* These three need a valid type. */
const char *type_name(int dtype);
int type_bits(int dtype);
size_t type_size(int dtype); /* bytes of one element; 1 for ISODROP_BIT */

/* Give a switch over these no default, so that the compiler warns of each call that lacks a
 * case. */
#define NAME_CALL(tag, ...) OP_##tag,
typedef enum call_op { CALL_TABLE(NAME_CALL) } call_op;
#define COUNT_CALL(...) 1,
#define OP_COUNT ((call_op)sizeof((const char[]){CALL_TABLE(COUNT_CALL)}))

/* The *role* of a tensor in a call. Inputs come first.
 * - ROLE_X is x, or dy in backward, or the logits of isodrop_categorical.
 * - ROLE_A and ROLE_B are a bias and a residual, or a sampler's parameters. ROLE_B is also the
 *   addend of stochastic rounding.
 * - ROLE_MASK is a mask beside the data, or the scores of isodrop_categorical.
 * - ROLE_OUT is the output. Every call has one: in isodrop_mask, it is the mask. */
enum { ROLE_X, ROLE_A, ROLE_B, ROLE_MASK, ROLE_OUT, ROLE_COUNT };

typedef struct api_call {
    call_op op;
    isodrop_draw draw;
    const isodrop_key *keys;
    CALL_NUMBERS;           /* calls.h says which field holds each parameter */
    bool given[ROLE_COUNT]; /* false: NULL is passed */
    isodrop_tensor tensor[ROLE_COUNT];
} api_call;

/* The function's name, and the name of its parameter in a role (NULL if it has none). */
const char *call_name(call_op op);
const char *call_parameter(call_op op, int role);

/* Whether the function refuses NULL in a role, and whether it broadcasts the tensor in that
 * role. */
bool call_needs(call_op op, int role);
bool call_broadcasts(call_op op, int role);

bool call_has_draw(call_op op);
bool call_has_p(call_op op);
bool call_has_flags(call_op op);
bool call_has_mean(call_op op);

/* Whether it is one of the calls from isodrop_gamma on, which are far slower than the others. */
bool call_is_sampler(call_op op);

/* Whether it works on rows, and so refuses rank 0 and a last axis that is shared. */
bool call_has_rows(call_op op);

/* The tensor that the draw's global shape, origin and ids refer to: the logits of
 * isodrop_categorical, and else the output. */
const isodrop_tensor *call_placed(const api_call *call);

/* Whether the output may have a type, and whether another tensor may have a type given the
 * output's. The type asked about may be any number, even an invalid one. */
bool call_takes_type(call_op op, int dtype);
bool call_takes_x_type(call_op op, int x_type, int out_type);
bool call_takes_operand_type(call_op op, int role, int dtype, int out_type);

bool call_writes(const api_call *call, int role);

isodrop_status call_invoke(isodrop_context *context, const api_call *call);

/* The same, with a draw that api_call cannot hold: NULL, or one of another size. */
isodrop_status call_invoke_with(isodrop_context *context, const api_call *call,
                                const isodrop_draw *draw);

#ifdef __cplusplus
}
#endif

#endif
