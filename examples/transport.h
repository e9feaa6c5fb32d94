/* The history of one particle in an endless medium that scatters, absorbs and multiplies. It
 * compiles as C, CUDA and HIP, and gives the same bits in each. For that, it uses isodrop's exp,
 * and writes every a * b + c as fmaf, so that the compiler cannot choose whether to fuse it. */
#ifndef TRANSPORT_H
#define TRANSPORT_H

#include <isodrop/streams.h>

#if defined(__CUDACC__) || defined(__HIP__)
#define HOST_AND_DEVICE __host__ __device__
#else
#define HOST_AND_DEVICE
#endif

/* The chances at a collision; the rest is absorption. Lengths are in mean free paths. */
static const float SCATTERING = 0.6F, FISSION = 0.1F;
static const float YIELD = 2;     /* the mean number of secondaries from a fission */
static const float SHARPNESS = 2; /* scattering goes as exp(SHARPNESS * cosine of the angle) */

/* The key and the index name a particle, and all its random numbers follow from them. */
typedef struct {
    isodrop_key key;
    uint64_t index;
    float position[3];
} particle;

typedef struct {
    float end[3];  /* the place of the last collision */
    float squares; /* the collisions' squared distances from the origin, added up */
    int collisions, secondaries;
} history;

static inline HOST_AND_DEVICE float dot(const float a[3], const float b[3]) {
    return fmaf(a[0], b[0], fmaf(a[1], b[1], a[2] * b[2]));
}

/* Picks a new direction by rejection, so the number of random words that it takes varies. */
static inline HOST_AND_DEVICE void scatter(isodrop_stream *s, float direction[3]) {
    const float before[3] = {direction[0], direction[1], direction[2]};
    float chance = 0;
    do {
        isodrop_next_direction_f32(s, direction);
        chance = isodrop_exp_f32(fmaf(SHARPNESS, dot(before, direction), -SHARPNESS));
    } while (isodrop_next_uniform_f32(s) > chance);
}

/* Follows a particle from its birth to its absorption or fission. */
static inline HOST_AND_DEVICE history follow(const particle *p) {
    isodrop_stream s = isodrop_stream_at(p->key, p->index);
    history h = {{p->position[0], p->position[1], p->position[2]}, 0, 0, 0};
    float direction[3];
    isodrop_next_direction_f32(&s, direction);
    for (;;) {
        const float path = isodrop_next_exponential_f32(&s);
        for (int axis = 0; axis < 3; axis++)
            h.end[axis] = fmaf(path, direction[axis], h.end[axis]);
        h.squares += dot(h.end, h.end);
        h.collisions++;

        const float event = isodrop_next_uniform_f32(&s);
        if (event < FISSION)
            h.secondaries = (int)isodrop_next_poisson(&s, YIELD);
        if (event < 1 - SCATTERING)
            return h;
        scatter(&s, direction);
    }
}

/* Secondary number i of a particle. Its key comes from its parent's alone, with no shared counter,
 * so any rank or thread can make it. */
static inline HOST_AND_DEVICE particle secondary(const particle *parent, const history *h, int i) {
    const particle born = {
        isodrop_child(parent->key, parent->index), (uint64_t)i, {h->end[0], h->end[1], h->end[2]}};
    return born;
}

#endif
