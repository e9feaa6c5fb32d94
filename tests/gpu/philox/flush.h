/* The mode that a program starts in if it is linked with -ffast-math, or built by Intel's compiler.
 * The reference cannot work in it, so tests turn it on only around the code under test. */
#ifndef TESTS_PHILOX_FLUSH_H
#define TESTS_PHILOX_FLUSH_H

#include <stdbool.h>

#ifdef __SSE2__
#include <xmmintrin.h>

static inline void flush_subnormals(bool on) {
    const unsigned results = 0x8000, inputs = 0x40, others = _mm_getcsr() & ~(results | inputs);
    _mm_setcsr(on ? others | results | inputs : others);
}
#else
static inline void flush_subnormals(bool on) {
    (void)on;
}
#endif

#endif
