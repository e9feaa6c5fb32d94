/* The table of operations. The enum, the checks of types, and every backend's dispatch and kernels
 * are made from it, so an operation is a row here, a formula in formulas.h, and an entry in
 * operations.c. */
#ifndef ISODROP_CORE_TABLE_H
#define ISODROP_CORE_TABLE_H

#include <isodrop/isodrop.h>

#include <stdbool.h>

/* The operands. The element's index in the random stream is one more, with strides but no memory.
 */
enum { OUT, X, BIAS, RESIDUAL, MASK, TENSORS, INDEX = TENSORS, OPERANDS };

/* What a formula is given besides its inputs. Those after DRAWN_KEEP make values from words. */
typedef enum operation_source {
    NOTHING,
    STORED_KEEP, /* `kept`, read from MASK */
    DRAWN_KEEP,  /* `kept`, from W0; also written to MASK, if there is one */
    ONE_WORD,    /* W0 */
    TWO_WORDS,   /* W0 and W1 */
    FOUR_WORDS,  /* W0 to W3 */
    NUMBER,      /* W0, and in f64 also W1 */
    NORMAL       /* a standard normal value, from W2, and in f64 also W3 */
} operation_source;

/* The inputs that a formula reads, as a set of operands. All but X may be absent. */
enum {
    NO_INPUT = 0,
    X_ALONE = 1 << X,
    X_PLUS = X_ALONE | 1 << RESIDUAL,
    ALL_INPUTS = X_PLUS | 1 << BIAS
};

/* What a formula returns. */
typedef enum operation_result {
    NO_RESULT, /* there is no OUT, and no formula */
    PATTERN,   /* the bits to store */
    NEVER_NAN, /* a value of the compute type, to be rounded to OUT's */
    ANY_REAL   /* the same, but a NaN must be made canonical */
} operation_result;

/* Sets of types. */
enum {
    HALVES = 1 << ISODROP_F16 | 1 << ISODROP_BF16,
    FLOATS = HALVES | 1 << ISODROP_F32 | 1 << ISODROP_F64,
    WORDS = 1 << ISODROP_U32 | 1 << ISODROP_I32,
    LONGS = 1 << ISODROP_I64,
    INTEGERS = WORDS | LONGS | 1 << ISODROP_U8,
    MASKS = FLOATS | 1 << ISODROP_U8 | 1 << ISODROP_BIT
};

/* The type of X, given that of OUT. */
typedef enum operation_pairing {
    SAME,
    MIXED, /* the same, or one is F32 and the other has 16 bits */
    FROM_F32
} operation_pairing;

/* Every operation has kernels for every layout. A TUNED one is worth more of them, for speed. */
typedef enum operation_tuning { PLAIN, TUNED } operation_tuning;

/* A row's last column says whether its formula has two variants, of which plan.variant picks one.
 */
/* clang-format off */
#define OPERATION_TABLE(ROW)                                                                       \
/*      name              source       inputs      result     types     pairing   tuning variants */ \
    ROW(bits,             ONE_WORD,    NO_INPUT,   PATTERN,   WORDS,    SAME,     PLAIN, false)    \
    ROW(integer,          TWO_WORDS,   NO_INPUT,   PATTERN,   INTEGERS, SAME,     PLAIN, false)    \
    ROW(wide_integer,     FOUR_WORDS,  NO_INPUT,   PATTERN,   LONGS,    SAME,     PLAIN, false)    \
    ROW(uniform,          NUMBER,      NO_INPUT,   NEVER_NAN, FLOATS,   SAME,     TUNED, true)     \
    ROW(normal,           NORMAL,      NO_INPUT,   NEVER_NAN, FLOATS,   SAME,     TUNED, false)    \
    ROW(log_normal,       NORMAL,      NO_INPUT,   NEVER_NAN, FLOATS,   SAME,     PLAIN, true)     \
    ROW(exponential,      NUMBER,      NO_INPUT,   NEVER_NAN, FLOATS,   SAME,     PLAIN, false)    \
    ROW(truncated_normal, NUMBER,      NO_INPUT,   NEVER_NAN, FLOATS,   SAME,     PLAIN, false)    \
    ROW(stochastic_round, ONE_WORD,    X_PLUS,     PATTERN,   HALVES,   FROM_F32, PLAIN, false)    \
    ROW(mask,             DRAWN_KEEP,  NO_INPUT,   NO_RESULT, MASKS,    SAME,     TUNED, false)    \
    ROW(dropout,          DRAWN_KEEP,  X_ALONE,    ANY_REAL,  FLOATS,   MIXED,    TUNED, true)     \
    ROW(bias_dropout_add, DRAWN_KEEP,  ALL_INPUTS, ANY_REAL,  FLOATS,   MIXED,    TUNED, true)     \
    ROW(masked_dropout,   STORED_KEEP, X_ALONE,    ANY_REAL,  FLOATS,   MIXED,    PLAIN, true)     \
    ROW(scale,            NOTHING,     X_ALONE,    ANY_REAL,  FLOATS,   SAME,     PLAIN, false)    \
    ROW(copy,             NOTHING,     X_ALONE,    PATTERN,   FLOATS,   SAME,     PLAIN, false)    \
    ROW(threshold,        NOTHING,     X_ALONE,    ANY_REAL,  FLOATS,   SAME,     PLAIN, false)    \
    ROW(fill,             NOTHING,     NO_INPUT,   ANY_REAL,  FLOATS,   SAME,     PLAIN, false)
/* clang-format on */

#define OPERATION_NAME(name, ...) OP_##name,
typedef enum operation_name { OPERATION_TABLE(OPERATION_NAME) } operation_name;

typedef struct operation {
    operation_source source;
    unsigned inputs;
    operation_result result;
    unsigned types; /* of OUT; of MASK where there is no OUT */
    operation_pairing pairing;
    operation_tuning tuning;
    bool variants;
} operation;

/* C++ picks its templates by these at compile time, also in device code. */
#if defined(__CUDACC__) || defined(__HIP__)
#define TABLE_DATA constexpr
#define TABLE_FUNCTION __attribute__((host)) __attribute__((device)) constexpr
#else
#define TABLE_DATA static const
#define TABLE_FUNCTION static inline
#endif

#define OPERATION_ROW(name, ...) {__VA_ARGS__},
TABLE_DATA operation operations[] = {OPERATION_TABLE(OPERATION_ROW)};

/* In bytes; 1 for ISODROP_BIT, which is its alignment. */
TABLE_FUNCTION size_t dtype_size(int dtype) {
    const unsigned type = 1U << dtype;
    return type & (LONGS | 1 << ISODROP_F64)             ? 8
           : type & HALVES                               ? 2
           : type & (1 << ISODROP_U8 | 1 << ISODROP_BIT) ? 1
                                                         : 4;
}

/* The set of types that X may have beside an OUT of this one. */
TABLE_FUNCTION unsigned paired_types(operation_pairing pairing, int out) {
    const unsigned same = 1U << out, single = 1U << ISODROP_F32;
    const unsigned others = same == single ? (unsigned)HALVES : same & HALVES ? single : 0;
    return pairing == SAME ? same : pairing == MIXED ? same | others : single;
}

/* An element reads source_words() of its words, from word source_first() on. */
TABLE_FUNCTION int source_words(operation_source source, int out) {
    switch (source) {
    case NOTHING:
    case STORED_KEEP:
        return 0;
    case DRAWN_KEEP:
    case ONE_WORD:
        return 1;
    case TWO_WORDS:
        return 2;
    case FOUR_WORDS:
        return 4;
    case NUMBER:
    case NORMAL:
        break;
    }
    return out == ISODROP_F64 ? 2 : 1;
}

TABLE_FUNCTION int source_first(operation_source source) {
    return source == NORMAL ? 2 : 0;
}

#endif
