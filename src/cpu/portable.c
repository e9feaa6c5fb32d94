/* The primitives in plain C. Every instruction set's file defines these names, then includes the
 * shared body. A file that writes its own Philox primitives, as avx512.c does, leaves out the names
 * that only apart.h uses. */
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

/* The whole product of each word. Its halves may have pairs of lanes exchanged, as long as unswap
 * does the same. */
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

/* Writes LANES blocks one after the other. c[2] and c[3] come in a product's order. */
static inline void store_words(uint32_t *to, const vec c[4]) {
    for (int i = 0; i < 4; i++)
        to[i] = c[i];
}

#include "apart.h"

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
