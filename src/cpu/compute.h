/* Applies a plan's formula to contiguous elements. loops.h has the loops, and this file what they
 * need to know of types. */
#include "body.h"

/* What a loop reads. */
typedef struct arguments {
    size_t count;
    const void *inputs[TENSORS];
    const uint32_t *words[MOST_WORDS];
    uint32_t threshold;
} arguments;

typedef void loop(const plan *plan, const arguments *a, void *out);

/* What is a compile-time constant in one copy of a loop. */
typedef struct form {
    operation row;
    isodrop_dtype out;
    bool mixed; /* of x and out, one is F32 and the other BF16 */
    int variant;
} form;

/* The type in which a loop reads or writes values of this dtype. F16 is converted to and from F32
 * outside the loop. */
ALWAYS_INLINE isodrop_dtype loop_type(isodrop_dtype dtype) {
    return dtype == ISODROP_F16 ? ISODROP_F32 : dtype;
}

ALWAYS_INLINE isodrop_dtype x_type(form f) {
    if (f.mixed)
        return f.out == ISODROP_F32 ? ISODROP_BF16 : ISODROP_F32;
    return f.row.x == SINGLE ? ISODROP_F32 : loop_type(f.out);
}

/* Whether the formula takes x as it is stored, and not as a value. */
ALWAYS_INLINE bool reads_patterns(operation row) {
    return row.result == PATTERN && row.x == SAME;
}

/* made_type is the type that the plan's loop writes. MADE_TYPES is the set of types that an
 * operation's loops may write. */
ALWAYS_INLINE isodrop_dtype made_type(const plan *plan) {
    const isodrop_dtype out = plan->dtypes[OUT];
    return operations[plan->op].result == PATTERN ? out : loop_type(out);
}

#define MADE_TYPES(result, types)                                                                  \
    ((result) == NO_RESULT ? 0                                                                     \
     : (result) == PATTERN ? (types)                                                               \
                           : ((types) | 1 << ISODROP_F32) & ~(1 << ISODROP_F16))

/* clang-format off */
#define EVERY_TYPE(DO, name)                                                                       \
    DO(name, ISODROP_F32) DO(name, ISODROP_F64) DO(name, ISODROP_F16) DO(name, ISODROP_BF16)       \
    DO(name, ISODROP_I32) DO(name, ISODROP_I64) DO(name, ISODROP_U32) DO(name, ISODROP_U8)
/* clang-format on */

ALWAYS_INLINE float load_real32(const void *from, size_t i, isodrop_dtype dtype) {
    return dtype == ISODROP_BF16 ? isodrop_f32_from_bf16(((const uint16_t *)from)[i])
                                 : ((const float *)from)[i];
}

ALWAYS_INLINE double load_real64(const void *from, size_t i, isodrop_dtype dtype) {
    (void)dtype;
    return ((const double *)from)[i];
}

/* Like isodrop_bf16_from_f32, but it narrows to 16 bits only at the end, which takes fewer vector
 * instructions. */
ALWAYS_INLINE uint16_t to_bf16(float value, bool may_be_nan) {
    const uint32_t bits = may_be_nan && value != value ? 0x7fffU << 16 : isodrop_f32_bits_(value);
    return (uint16_t)isodrop_round_off_(bits, 16);
}

ALWAYS_INLINE void store_real32(form f, void *out, size_t i, float value) {
    if (f.out == ISODROP_BF16)
        ((uint16_t *)out)[i] = to_bf16(value, f.row.result == ANY_REAL);
    else
        ((float *)out)[i] = f.row.result == ANY_REAL ? canonical32(value) : value;
}

ALWAYS_INLINE void store_real64(form f, void *out, size_t i, double value) {
    ((double *)out)[i] = f.row.result == ANY_REAL ? canonical64(value) : value;
}

ALWAYS_INLINE void store_result(form f, void *out, size_t i, uint64_t pattern) {
    store_pattern(out, (ptrdiff_t)i, dtype_size(f.out), pattern);
}

#define REAL float
#define REALS f32
#define NAMED(name) name##32
#include "loops.h"

#define REAL double
#define REALS f64
#define NAMED(name) name##64
#include "loops.h"

static inline loop *loop_of(const plan *plan) {
    return (plan->dtypes[OUT] == ISODROP_F64 ? loops64 : loops32)[plan->op];
}
