/* What the parts of the shared body have in common. The including file gives the primitives.
 *
 * Work is cut into segments: up to SEGMENT elements along one axis. A segment goes through a few
 * short loops over buffers in the L1 cache, which the compiler vectorises. */
#ifndef ISODROP_CPU_BODY_H
#define ISODROP_CPU_BODY_H

#include "../core/plan.h"

#include <string.h>

#ifdef __clang__ /* some loops cannot be vectorised on some targets, or under a sanitizer */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define FLATTEN __attribute__((flatten)) /* a call left in a loop would keep it scalar */

/* Its iterations are independent, also where an output is exactly an input. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): i is declared here */
#define EACH(i, n) _Pragma("omp simd") for (size_t i = 0; i < (n); i++)

enum { LINE = 64, SEGMENT = 512, MOST_WORDS = 4 };

typedef struct segment {
    size_t count;
    uint64_t at[OPERANDS];             /* each operand's offset of the first element */
    const uint64_t *steps;             /* and from one element to the next */
    const uint32_t *words[MOST_WORDS]; /* those that the plan draws */
} segment;

static inline uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline char *address(const plan *plan, int operand, uint64_t offset, size_t size) {
    return (char *)plan->data[operand] + (ptrdiff_t)(offset * size);
}

#endif
