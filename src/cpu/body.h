/* What the parts of the shared body have in common. The *body* is the code that is the same for
 * every instruction set. The file that includes it must first define the primitives of portable.c.
 *
 * A walk (walks.h) cuts a thread's share of the work into segments. A *segment* is a small box of
 * the tensor, which may cover many rows. Its words (draw.h) and inputs (transfer.h) are put into
 * the same order in the L1 cache, and then one flat loop (loops.h) applies the formula. */
#ifndef ISODROP_CPU_BODY_H
#define ISODROP_CPU_BODY_H

#include "../core/plan.h"

#include <string.h>

#ifdef __clang__ /* some loops cannot be vectorised on some targets, or under a sanitizer */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NO_INLINE __attribute__((noinline))
#define MAYBE_UNUSED __attribute__((unused)) /* used where `inline` would slow the callers */
#define FLATTEN __attribute__((flatten))     /* a loop with a call in it is not vectorised */

/* Unrolls a loop of up to 16 iterations, whose count is constant only after inlining. If its pragma
 * gave a number, clang would unroll the loop before inlining, and then keep its arrays in
 * memory. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* Declares `operand`, and gives it each member of a set in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_OPERAND(operand, set)                                                                 \
    for (int rest = (int)(set), operand; rest && (operand = __builtin_ctz(rest), true);            \
         rest &= rest - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A loop to be vectorised. Its iterations must be independent, which they are even if an output is
 * exactly an input. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): i is declared here */
#define EACH(i, n) _Pragma("omp simd") for (size_t i = 0; i < (n); i++)

enum {
    LINE = 64,      /* bytes in a cache line */
    SEGMENT = 1024, /* the most elements in a segment that needs buffers */
    LONGER = 2,     /* one that buffers only its words may be this many times as long */
    MOST_WORDS = 4  /* of an element */
};

/* Holds one operand of a segment, or all its words. Its size is fixed, so segments of wider
 * elements are shorter. */
typedef union buffer {
    _Alignas(LINE) uint32_t u32[SEGMENT];
    float f32[SEGMENT];
    double f64[SEGMENT / 2];
    uint8_t u8[4 * SEGMENT];
} buffer;

/* A segment, seen as `count` *index runs* of `length` elements each: see draw.h. One step along
 * axis a moves within[a] elements along an index run, or between[a] index runs further. */
typedef struct runs {
    size_t count, length;
    size_t within[PLAN_MAX_RANK], between[PLAN_MAX_RANK];
} runs;

/* Its axes go from the innermost outwards, which is the reverse of a plan's order. In a buffer its
 * elements lie in that order, with no gaps. */
typedef struct segment {
    /* Its shape, which most segments of a walk have in common. */
    size_t count;
    int rank;
    plan_axis axes[PLAN_MAX_RANK];
    unsigned dense; /* the set of operands that are contiguous in the segment's order */
    runs runs;
    /* Its place. */
    uint64_t at[OPERANDS]; /* offsets of the first element, without the ids of these axes */
    char *addresses[TENSORS];
    unsigned repeats; /* the set of operands whose elements are those of the previous segment */
} segment;

static inline uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t round_up(uint64_t n, uint64_t multiple) {
    return divide_up(n, multiple) * multiple;
}

static inline bool has(unsigned set, int operand) {
    return set >> operand & 1;
}

typedef uint16_t any16 __attribute__((may_alias));
typedef uint32_t any32 __attribute__((may_alias));
typedef uint64_t any64 __attribute__((may_alias));

/* Element i of an array of elements of `size` bytes, whatever their type. */
ALWAYS_INLINE uint64_t load_pattern(const void *from, ptrdiff_t i, size_t size) {
    return size == 1   ? ((const uint8_t *)from)[i]
           : size == 2 ? ((const any16 *)from)[i]
           : size == 4 ? ((const any32 *)from)[i]
                       : ((const any64 *)from)[i];
}

ALWAYS_INLINE void store_pattern(void *to, ptrdiff_t i, size_t size, uint64_t pattern) {
    if (size == 1)
        ((uint8_t *)to)[i] = (uint8_t)pattern;
    else if (size == 2)
        ((any16 *)to)[i] = (uint16_t)pattern;
    else if (size == 4)
        ((any32 *)to)[i] = (uint32_t)pattern;
    else
        ((any64 *)to)[i] = pattern;
}

/* Calls a function with `size` as one more argument, and as a constant: 1, 2, 4 or 8. */
#define WITH_SIZE(size, function, ...)                                                             \
    ((size) == 1   ? function(__VA_ARGS__, 1)                                                      \
     : (size) == 2 ? function(__VA_ARGS__, 2)                                                      \
     : (size) == 4 ? function(__VA_ARGS__, 4)                                                      \
                   : function(__VA_ARGS__, 8))

#endif
