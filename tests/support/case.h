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

#include "call.h"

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
    test_call call; /* its pointers are ignored */
    case_operand operand[ROLE_COUNT];
    uint64_t seed; /* of the random inputs */
    bool has_device_key;
    isodrop_key device_key;
    /* Each operand ends where its own allocation does, so that a read outside it faults on the CPU
     * and is seen by a GPU's memory checker. Shifts are ignored. */
    bool fenced;
    /* NULL, or a function that wraps call_invoke, as to change modes or capture a graph. */
    isodrop_status (*invoke)(isodrop_context *context, const test_call *call);
} test_case;

/* Dense and valid, with the operands that the operation needs and no optional one. */
test_case case_dense(call_op op, int dtype, int rank, const int64_t *shape);
test_case case_vector(call_op op, int dtype, int64_t n);

/* Adds a dense operand of the output's shape, or replaces it. */
void case_give(test_case *c, int role, int dtype);

/* Sets an input's `values`, which must outlast the case. */
void case_set_values(test_case *c, int role, const uint64_t *values, size_t count);

/* Every operation with every type, mask type and form that takes its own path. A bias runs along
 * the last axis. */
enum { VARIANT_COUNT = 85 };
test_case case_variant(int variant, int rank, const int64_t *shape);

/* Makes an output the very tensor that an input is, if the case has both and they are alike. */
void case_alias(test_case *c, int output, int input);

/* Sets the strides. `order` names the axes from the outermost in memory, as "0231" for
 * channels-last. An axis may be followed by '-' (reversed), 'b' (broadcast, unless the tensor is
 * written), 'p' (one element of padding before each of its steps), 'a' (its steps padded to a
 * multiple of 16 elements) or 's' (every second step). A bit mask stays dense. */
void case_lay_out(test_case *c, int role, const char *order);

#ifdef __cplusplus
}
#endif

#endif
