/* A case is a call whose memory is yet to be chosen. Build one, change its fields, and give it to
 * check.h:
 *
 *     test_case c = case_vector(OP_TRAIN, ISODROP_BF16, 1003);
 *     case_give(&c, ROLE_MASK, ISODROP_BIT);
 *     c.call.p = 0.1;
 *     ok = check_case(&target, &c);
 */
#ifndef TESTS_SUPPORT_CASE_H
#define TESTS_SUPPORT_CASE_H

#include "evaluate.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { ROLE_NONE = -1 };

typedef struct case_operand {
    int shift;              /* elements between a 64-byte boundary and its data */
    int same_as;            /* ROLE_NONE, or an earlier role whose very tensor this is */
    const uint64_t *values; /* an input's memory holds these, repeated; NULL: random ones */
    size_t value_count;
} case_operand;

typedef struct test_case {
    api_call call; /* its pointers are ignored */
    case_operand operand[ROLE_COUNT];
    uint64_t seed;    /* of the random inputs, ids and row keys */
    uint32_t id_axes; /* bit a: axis a has ids */
    bool has_device_key;
    isodrop_key device_key;
    bool has_row_keys; /* random ones */
    /* Each operand ends where its own allocation does, so that a read outside it faults on the CPU
     * and is seen by a GPU's memory checker. Shifts are ignored. */
    bool fenced;
    /* NULL, or a function that wraps call_invoke, as to change modes or capture a graph. */
    isodrop_status (*invoke)(isodrop_context *context, const api_call *call);
} test_case;

test_case case_of(api_call call);

/* Dense and valid, with the operands that the operation needs and no optional one. */
test_case case_dense(call_op op, int dtype, int rank, const int64_t *shape);
test_case case_vector(call_op op, int dtype, int64_t n);

/* As call_give. */
void case_give(test_case *c, int role, int dtype);

/* Sets an input's `values`, which must outlast the case. */
void case_set_values(test_case *c, int role, const uint64_t *values, size_t count);

/* Gives these axes ids, and the draw a global shape if it has none. */
void case_give_ids(test_case *c, uint32_t axes);

/* Applies what call_in_layout leaves to its caller: the shift and the ids. */
void case_place(test_case *c, const call_layout *layout);

/* Every operation with every type, mask type and form that takes its own path. A sampler has one
 * path for all types, and so only a few variants. */
int variant_count(void);
#define VARIANT_COUNT variant_count()
test_case case_variant(int variant, int rank, const int64_t *shape);
test_case case_in_layout(int variant, const call_layout *layout);

/* Makes an output the very tensor that an input is, if the case has both, they are alike, and the
 * call allows it. */
void case_alias(test_case *c, int output, int input);

/* As call_lay_out. */
void case_lay_out(test_case *c, int role, const char *order);

#ifdef __cplusplus
}
#endif

#endif
