/* The table of operations. The enum, the checks of types, and every backend's dispatch and kernels
 * are made from it, so an operation is a row here and a formula in formulas.h. calls.h says which
 * public functions run it. */
#ifndef ISODROP_CORE_TABLE_H
#define ISODROP_CORE_TABLE_H

#include <isodrop/isodrop.h>

#include <stdbool.h>

/* The operands. X, A and B are inputs, of which A and B may be absent. INDEX is the element's index
 * in the global tensor. It has strides like the others, but no memory. */
enum { OUT, X, A, B, MASK, TENSORS, INDEX = TENSORS, OPERANDS };

/* What a formula is given besides its inputs. W0 to W3 are the element's four random words. The
 * order matters: operations whose source comes after DRAWN_KEEP make random values. */
typedef enum operation_source {
    NOTHING,
    STORED_KEEP, /* `kept`, read from MASK */
    DRAWN_KEEP,  /* `kept`, from W0; also written to MASK, if there is one */
    ONE_WORD,    /* W0 */
    TWO_WORDS,   /* W0 and W1 */
    FOUR_WORDS,  /* W0 to W3 */
    NUMBER,      /* W0, and in f64 also W1 */
    NORMAL,      /* a standard normal value, from W2, and in f64 also W3 */
    OWN_STREAM,  /* the element's own stream */
    OWN_INDEX,   /* its index in the global tensor, and the key */
    WHOLE_ROW    /* W0 of every element of X's row; MASK then holds the scores */
} operation_source;

/* Sets of inputs. */
enum { NO_INPUT = 0, X_ALONE = 1 << X, ALL_INPUTS = X_ALONE | 1 << A | 1 << B };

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
    INDICES = LONGS | 1 << ISODROP_I32,
    COUNTS = INDICES | 1 << ISODROP_F32 | 1 << ISODROP_F64,
    INTEGERS = WORDS | LONGS | 1 << ISODROP_U8,
    MASKS = FLOATS | 1 << ISODROP_U8 | 1 << ISODROP_BIT
};

/* Which types an input may have, given the type of OUT. */
typedef enum input_rule {
    NONE, /* the operation has no such input */
    SAME,
    MIXED,  /* OUT's type, or one of the two is F32 and the other F16 or BF16 */
    SINGLE, /* F32 */
    FLOAT,  /* any float type */
    WHOLE   /* any float type, I32 or I64 */
} input_rule;

/* Every operation has GPU kernels for every layout. A TUNED one gets further kernels, for speed. */
typedef enum operation_tuning { PLAIN, TUNED } operation_tuning;

/* A row is: name, source, the type rules of X, A and B, result, the types of OUT, tuning, and
 * how many variants the formula has (see formulas.h). */
/* clang-format off */
#define OPERATION_TABLE(ROW)                                                                       \
    ROW(bits,             ONE_WORD,    NONE,   NONE,  NONE,  PATTERN,   WORDS,    PLAIN, 1)        \
    ROW(integer,          TWO_WORDS,   NONE,   NONE,  NONE,  PATTERN,   INTEGERS, PLAIN, 1)        \
    ROW(wide_integer,     FOUR_WORDS,  NONE,   NONE,  NONE,  PATTERN,   LONGS,    PLAIN, 1)        \
    ROW(uniform,          NUMBER,      NONE,   NONE,  NONE,  NEVER_NAN, FLOATS,   TUNED, 3)        \
    ROW(normal,           NORMAL,      NONE,   NONE,  NONE,  NEVER_NAN, FLOATS,   TUNED, 1)        \
    ROW(log_normal,       NORMAL,      NONE,   NONE,  NONE,  NEVER_NAN, FLOATS,   PLAIN, 2)        \
    ROW(exponential,      NUMBER,      NONE,   NONE,  NONE,  NEVER_NAN, FLOATS,   PLAIN, 1)        \
    ROW(truncated_normal, NUMBER,      NONE,   NONE,  NONE,  NEVER_NAN, FLOATS,   PLAIN, 1)        \
    ROW(stochastic_round, ONE_WORD,    SINGLE, NONE,  SAME,  PATTERN,   HALVES,   PLAIN, 1)        \
    ROW(mask,             DRAWN_KEEP,  NONE,   NONE,  NONE,  NO_RESULT, MASKS,    TUNED, 1)        \
    ROW(dropout,          DRAWN_KEEP,  MIXED,  NONE,  NONE,  ANY_REAL,  FLOATS,   TUNED, 2)        \
    ROW(bias_dropout_add, DRAWN_KEEP,  MIXED,  SAME,  SAME,  ANY_REAL,  FLOATS,   TUNED, 2)        \
    ROW(masked_dropout,   STORED_KEEP, MIXED,  NONE,  NONE,  ANY_REAL,  FLOATS,   PLAIN, 2)        \
    ROW(scale,            NOTHING,     SAME,   NONE,  NONE,  ANY_REAL,  FLOATS,   PLAIN, 1)        \
    ROW(copy,             NOTHING,     SAME,   NONE,  NONE,  PATTERN,   FLOATS,   PLAIN, 1)        \
    ROW(threshold,        NOTHING,     SAME,   NONE,  NONE,  ANY_REAL,  FLOATS,   PLAIN, 1)        \
    ROW(fill,             NOTHING,     NONE,   NONE,  NONE,  ANY_REAL,  FLOATS,   PLAIN, 1)

/* The speed of these operations is limited by arithmetic, and not by memory. So one kernel serves
 * all their layouts, and looks at the types when it runs. Their formulas are in <isodrop/streams.h>
 * and scores.h. */
#define SAMPLER_TABLE(ROW)                                                                         \
    ROW(gamma,            OWN_STREAM,  NONE,   FLOAT, NONE,  ANY_REAL,  FLOATS,   PLAIN, 1)        \
    ROW(beta,             OWN_STREAM,  NONE,   FLOAT, FLOAT, ANY_REAL,  FLOATS,   PLAIN, 1)        \
    ROW(poisson,          OWN_STREAM,  NONE,   FLOAT, NONE,  ANY_REAL,  COUNTS,   PLAIN, 1)        \
    ROW(binomial,         OWN_STREAM,  NONE,   WHOLE, FLOAT, ANY_REAL,  COUNTS,   PLAIN, 1)        \
    ROW(permutation,      OWN_INDEX,   NONE,   NONE,  NONE,  PATTERN,   INDICES,  PLAIN, 1)        \
    ROW(categorical,      WHOLE_ROW,   FLOAT,  FLOAT, NONE,  PATTERN,   INDICES,  PLAIN, 1)
/* clang-format on */

#define OPERATION_NAME(name, ...) OP_##name,
typedef enum operation_name {
    OPERATION_TABLE(OPERATION_NAME) SAMPLER_TABLE(OPERATION_NAME)
} operation_name;

typedef struct operation {
    operation_source source;
    unsigned inputs; /* the set of inputs whose rule is not NONE */
    input_rule x, a, b;
    operation_result result;
    unsigned types; /* of OUT; of MASK where there is no OUT */
    operation_tuning tuning;
    int variants;
} operation;

/* C++ reads the table at compile time to pick its templates, also in device code. */
#if defined(__CUDACC__) || defined(__HIP__)
#define TABLE_DATA constexpr
#define TABLE_FUNCTION __attribute__((host)) __attribute__((device)) constexpr
#else
#define TABLE_DATA static const
#define TABLE_FUNCTION static inline
#endif

#define OPERATION_ROW(name, source, x, a, b, ...)                                                  \
    {source, ((x) != NONE) << X | ((a) != NONE) << A | ((b) != NONE) << B, x, a, b, __VA_ARGS__},
TABLE_DATA operation operations[] = {OPERATION_TABLE(OPERATION_ROW) SAMPLER_TABLE(OPERATION_ROW)};

TABLE_FUNCTION bool is_sampler(operation row) {
    return row.source >= OWN_STREAM;
}

/* The bytes in an element. For ISODROP_BIT it is 1, the alignment of a bit mask. */
TABLE_FUNCTION size_t dtype_size(int dtype) {
    const unsigned type = 1U << dtype;
    return type & (LONGS | 1 << ISODROP_F64)             ? 8
           : type & HALVES                               ? 2
           : type & (1 << ISODROP_U8 | 1 << ISODROP_BIT) ? 1
                                                         : 4;
}

/* The set of types that an input with this rule may have, if OUT has the type `out`. For the rule
 * NONE it is OUT's own type, which the GPU's templates then use for the absent X. */
TABLE_FUNCTION unsigned paired_types(input_rule rule, int out) {
    if (rule == FLOAT || rule == WHOLE)
        return FLOATS | (rule == WHOLE ? (unsigned)INDICES : 0);
    const unsigned same = 1U << out, single = 1U << ISODROP_F32;
    const unsigned others = same == single ? (unsigned)HALVES : same & HALVES ? single : 0;
    return rule == SINGLE ? single : rule == MIXED ? same | others : same;
}

/* An element reads source_words() of its words, from word source_first() on. */
TABLE_FUNCTION int source_words(operation_source source, int out) {
    switch (source) {
    case NOTHING:
    case STORED_KEEP:
    case OWN_STREAM:
    case OWN_INDEX:
        return 0;
    case DRAWN_KEEP:
    case ONE_WORD:
    case WHOLE_ROW:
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
