/* The functions of the C library that a call can run, and their parameters. All but two are made
 * from the library's table of calls. */
#ifndef ISODROP_PYTHON_FUNCTIONS_H
#define ISODROP_PYTHON_FUNCTIONS_H

#include "../../src/core/calls.h"

#define FUNCTION_TAG(tag, ...) CALL_##tag,
typedef enum { CALL_TABLE(FUNCTION_TAG) CALL_ADVANCE, CALL_SYNCHRONIZE, FUNCTIONS } function_tag;

/* The slots in which a call keeps its arrays. AT_KEYS is for categorical's row_keys: 3 int64 for
 * each row of the logits. */
enum { AT_OUT, AT_X, AT_A, AT_B, AT_MASK, AT_KEYS, PLACES };

typedef struct {
    isodrop_draw draw;
    CALL_NUMBERS;
    const isodrop_tensor *operand[PLACES];
} arguments;

/* The kinds of calls.h. Those from KEYS on are arrays, and those from READS on may not be None. */
typedef enum {
    END,
    DRAW,
    FLAGS,
    REAL,
    INTEGER,
    KEYS,
    MAY_READ,
    MAY_WRITE,
    BROADCASTS,
    READS,
    WRITES
} parameter_kind;

typedef struct {
    parameter_kind kind;
    const char *name;
    size_t place; /* of an array, its index in `operand`; else its offset in `arguments` */
} parameter;

typedef struct {
    const char *name;        /* without "isodrop_" */
    parameter parameters[9]; /* in C's order, and then END */
} function;

extern const function functions[FUNCTIONS];

isodrop_status invoke(function_tag tag, isodrop_context *context, const arguments *given);

#endif
