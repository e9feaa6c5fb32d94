/* The primitives in plain C. Every instruction set's file defines these names, then includes the
 * shared body. A file that writes its own Philox primitives, as avx512.c does, leaves out the names
 * that only apart.h uses. */
#include "config.h"

#include "cpu.h"

#define WALK isodrop_walk_portable

/* A vec holds one word from each of LANES Philox blocks. CHAINS such sets of blocks go through the
 * rounds together, to hide latency. */
typedef uint32_t vec;
enum { LANES = 1, CHAINS = 2 };

/* Which of LANES consecutive blocks each lane must hold for store_blocks. */
static const vec lane_blocks = 0;

/* Keeps the compiler from finishing one chain before it starts the next. */
#define PIN(v) (void)(v)

/* The 64-bit product in each lane. high_of and low_of may return its halves with some pairs of
 * lanes swapped, if unswap swaps the same pairs. */
typedef uint64_t product;

static inline product multiply_words(vec a, uint32_t m) {
    return (uint64_t)a * m;
}

static inline product add_to(product p, uint64_t term) {
    return p + term;
}

static inline vec high_of(product p) {
    return (uint32_t)(p >> 32);
}

static inline vec low_of(product p) {
    return (uint32_t)p;
}

static inline vec unswap(vec a) {
    return a;
}

/* Writes LANES blocks one after the other. c[2] and c[3] have their lanes swapped as high_of swaps
 * them. */
static inline void store_words(uint32_t *to, const vec c[4]) {
    for (int i = 0; i < 4; i++)
        to[i] = c[i];
}

#include "apart.h"

/* Where ZIPS is 1, a vector is made of parts of 16 bytes. zip(a, b, size, &low, &high) interleaves
 * the elements of `size` bytes in each part of a with those of b: the first half of them into low,
 * and the second into high. store_parts(to, apart, v) writes v's parts `apart` bytes apart. */
#define ZIPS 0

/* These convert LANES elements. Any NaN that narrow_f16 gets is already canonical. */
static inline void widen_f16(float *to, const uint16_t *from) {
    *to = isodrop_f32_from_f16(*from);
}
static inline void narrow_f16(uint16_t *to, const float *from) {
    *to = isodrop_f16_from_f32(*from);
}

/* Where STREAMS is 1, the file also defines stream_line, which writes 64 aligned bytes and bypasses
 * the caches, and stream_fence, which makes such writes visible to other threads. */
#define STREAMS 0

#include "walks.h"
