/* One call of any operation as a value, which can be made, printed, or worked out element by
 * element with the reference. */
#ifndef TESTS_SUPPORT_CALL_H
#define TESTS_SUPPORT_CALL_H

#include "reference.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum call_op {
    OP_BITS,
    OP_UNIFORM,
    OP_UNIFORM_INT,
    OP_MASK,
    OP_THRESHOLD,
    OP_FILL,
    OP_TRAIN,
    OP_TEST,
    OP_BACKWARD,
    OP_BACKWARD_MASKED,
    OP_BIAS_DROPOUT_ADD,
    OP_COUNT
} call_op;

/* Every operation has a ROLE_OUT, also isodrop_mask. ROLE_X is dy in backward. */
enum { ROLE_X, ROLE_BIAS, ROLE_RESIDUAL, ROLE_MASK, ROLE_OUT, ROLE_COUNT };

typedef struct test_call {
    call_op op;
    isodrop_draw draw;
    double p;
    uint32_t flags;
    double lo, hi; /* also a threshold's low and high; lo is a fill's value */
    double threshold;
    int64_t int_lo, int_hi;
    bool given[ROLE_COUNT]; /* false: NULL is passed */
    isodrop_tensor tensor[ROLE_COUNT];
} test_call;

/* The function's name, and the name of its parameter in a role (NULL if it has none). */
const char *call_name(call_op op);
const char *call_parameter(call_op op, int role);
bool call_has_draw(call_op op);
bool call_has_p(call_op op);
bool call_has_flags(call_op op);
bool call_takes_type(call_op op, int dtype); /* as its ROLE_OUT */
bool call_writes(const test_call *call, int role);

isodrop_status call_invoke(isodrop_context *context, const test_call *call);

/* The same with a draw that the call cannot hold: NULL, or a longer one. */
isodrop_status call_invoke_with(isodrop_context *context, const test_call *call,
                                const isodrop_draw *draw);

/* To standard error. */
void call_print(const test_call *call);

/* The rest takes valid calls and tensors only. */

int64_t tensor_count(const isodrop_tensor *tensor);

/* The bytes that a tensor spans: `bytes` of them, of which `before` lie below its data. */
typedef struct tensor_span {
    size_t before, bytes;
} tensor_span;
tensor_span tensor_span_of(const isodrop_tensor *tensor);

/* The place in each operand, and the global index, of the output's element e in row-major order. */
typedef struct call_site {
    int64_t place[ROLE_COUNT];
    uint64_t index;
} call_site;
call_site call_site_of(const test_call *call, int64_t e);

/* Reads the inputs' entries of `value` and sets the outputs'. It ignores draw.device_key.
 * Only OP_UNIFORM reads the range. */
void call_evaluate(const test_call *call, const ref_range *range, uint64_t index,
                   uint64_t value[ROLE_COUNT]);

/* Does the whole call with the reference. Its data and device_key must be in host memory. */
void call_reference(const test_call *call);

#ifdef __cplusplus
}
#endif

#endif
