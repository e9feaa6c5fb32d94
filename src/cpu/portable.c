/* The primitives in plain C. Every instruction set's file defines these names, then includes the
 * shared body. */
#include "config.h"

#include "cpu.h"

#define WALK isodrop_walk_portable

/* One word from each of LANES Philox blocks. CHAINS of them are in flight, to hide latency. */
typedef uint32_t vec;
enum { LANES = 1, CHAINS = 2 };

/* Which of LANES consecutive blocks each lane must hold for store_blocks. */
static const vec lane_blocks = 0;

/* Keeps the compiler from finishing one chain before it starts the next. */
#define PIN(v) (void)(v)

/* The halves of a * m. It may exchange pairs of lanes, as long as unswap does the same. */
static inline void multiply(vec a, uint32_t m, vec *high, vec *low) {
    isodrop_multiply_(a, m, high, low);
}

static inline vec unswap(vec a) {
    return a;
}

/* Writes LANES blocks one after the other. c[2] and c[3] come in multiply's order. */
static inline void store_blocks(uint32_t *to, const vec c[4]) {
    for (int i = 0; i < 4; i++)
        to[i] = c[i];
}

/* Where ZIPS is 1, a vector is made of parts of 16 bytes. zip(a, b, size, &low, &high) interleaves
 * the elements of `size` bytes in each part of a with those of b: the first half of them into low,
 * and the second into high. store_parts(to, apart, v) writes v's parts `apart` bytes apart. */
#define ZIPS 0

/* Convert LANES elements. A NaN to be narrowed is canonical already. */
static inline void widen_f16(float *to, const uint16_t *from) {
    *to = isodrop_f32_from_f16(*from);
}
static inline void narrow_f16(uint16_t *to, const float *from) {
    *to = isodrop_f16_from_f32(*from);
}

/* Where STREAMS is 1, stream_line writes 64 aligned bytes past the caches, and stream_fence makes
 * them visible to other threads. */
#define STREAMS 0

#include "walks.h"
