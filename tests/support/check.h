/* Runs a case on a target and compares every byte with the reference: outputs, inputs, padding and
 * guard bytes around each operand. A failure is printed, with the whole case, to standard error.
 * A case that call_has_bad_rows names must be refused instead, and write nothing. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include "case.h"
#include "target.h"

#ifdef __cplusplus
extern "C" {
#endif

bool check_case(test_target *target, const test_case *c);

/* The same in steps, to run one case many times or to drive the call oneself. An image is a block
 * of memory that holds all operands, ids and row keys, and a device key at its start. */
enum { IMAGE_GUARD = 128, IMAGE_BLANK = 0xa5 };

typedef struct case_image {
    test_case c;
    size_t at[ROLE_COUNT]; /* of each operand's data */
    size_t ids_at[ISODROP_MAX_RANK], keys_at;
    size_t bytes;
    unsigned char *before, *expected; /* on the host */
} case_image;

/* Places the operands, and leaves `before` and `expected` NULL. */
case_image image_plan(const test_case *c);

/* Also makes the inputs and works out the results. It ends the program if memory runs out. */
case_image image_make(const test_case *c);
void image_free(case_image *image);

/* The call on a copy of the image at `base`, which is aligned to 64 bytes. */
api_call image_call(const case_image *image, void *base);

bool image_check(test_target *target, const case_image *image);

/* Compares a host copy of the image with the expected one. */
bool image_matches(const case_image *image, const unsigned char *found);

/* What the reference gives for element e of an output. */
uint64_t image_expected(const case_image *image, int role, int64_t e);

#ifdef __cplusplus
}
#endif

#endif
