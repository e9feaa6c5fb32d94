/* The arithmetic of a categorical call, for every backend. Each entry of a row gets a *score*,
 * which is its scaled logit plus Gumbel noise, and the highest score wins.
 *
 * An exact score takes two logarithms. So a backend first puts each entry through a *sieve*: a
 * cheap test that passes every entry that could beat the best score so far, and few others. No
 * result depends on the sieve. */
#ifndef ISODROP_CORE_SCORES_H
#define ISODROP_CORE_SCORES_H

#include "element.h"

#define GREEDY (-1.0)

/* The factor by which the logits are multiplied, log2(e) / temperature. It is GREEDY for a
 * temperature of 0, and NaN for a bad one. */
ELEMENT_INLINE double factor_of(double temperature) {
    const double factor = ISODROP_LOG2E_ / temperature;
    return temperature == 0 ? GREEDY : temperature > 0 && factor < INFINITY ? factor : NAN;
}

ELEMENT_INLINE double score_of(double logit, double factor, uint32_t w0) {
    const float noise = -isodrop_logarithm32_(isodrop_depth32_(w0, 0));
    return factor == GREEDY ? logit : isodrop_fma64_(logit, factor, noise);
}

/* The best entry of a row, or of a part of it. */
typedef struct winner {
    double score; /* NaN once the row is known to be bad */
    int64_t k;    /* its coordinate in the shard's own row, or -1 for none */
} winner;

ELEMENT_INLINE winner no_winner(double factor) {
    const winner none = {factor != factor ? factor : -(double)INFINITY, -1};
    return none;
}

/* Entry k with its exact score, which is NaN for a bad logit. The logit must not be minus
 * infinity. */
ELEMENT_INLINE winner entry_of(int64_t k, double logit, double factor, uint32_t w0) {
    const winner entry = {logit < INFINITY ? score_of(logit, factor, w0) : NAN, k};
    return entry;
}

/* The global coordinate of entry k. `ids` are those of the last axis, or NULL. */
ELEMENT_INLINE int64_t coordinate_of(uint64_t origin, const int64_t *ids, int64_t k) {
    return (int64_t)(origin + (uint64_t)(ids ? ids[k] : k));
}

/* Whether a replaces b as the best entry. A higher score wins, and of equal scores the lower global
 * coordinate. A NaN marks a bad row, so it replaces any number and is never replaced. */
ELEMENT_INLINE bool beats(winner a, winner b, uint64_t origin, const int64_t *ids) {
    if (a.score != b.score)
        return b.score == b.score && !(a.score < b.score);
    return a.k >= 0 &&
           (b.k < 0 || coordinate_of(origin, ids, a.k) < coordinate_of(origin, ids, b.k));
}

ELEMENT_INLINE int64_t choice_of(winner best, uint64_t origin, const int64_t *ids) {
    return best.k < 0 || best.score != best.score ? -1 : coordinate_of(origin, ids, best.k);
}

/* ---- The sieve ----
 *
 * Let u be W0 / 2^32. The noise is -log2(depth(W0)), and depth(W0) is at least (1 - u) log2 e. So
 * an entry can reach the score `best` only if 1 - u <= 2^(logit * slope + offset), where the slope
 * is the factor and the offset is -best - log2(log2 e). sieve_offset returns a little more than
 * that, to allow for rounding in float. */

/* A temperature of 0 has no noise. With this steep slope, the sieve then passes only the logits
 * that are about as large as the best, or larger. */
#define GREEDY_SLOPE 0x1p20

ELEMENT_INLINE float sieve_slope(double factor) {
    return (float)(factor == GREEDY ? GREEDY_SLOPE : factor);
}

/* The offset falls as the best score rises. Where float arithmetic could overflow, it is infinite,
 * so that every entry passes. */
ELEMENT_INLINE float sieve_offset(double factor, double best) {
    const float slope = sieve_slope(factor);
    const float bar = (float)(factor == GREEDY ? best * GREEDY_SLOPE : best);
    if (!(fabsf(bar) < 0x1p60F && slope > 0x1p-60F && slope < 0x1p60F))
        return INFINITY;
    return fabsf(bar) * 0x1p-21F + (factor == GREEDY ? 0.01F : -0.52F) - bar;
}

/* `power` is an estimate of 2^(logit * slope + offset). It may be up to 0.1% too low, or too high
 * by any amount. A NaN passes. */
ELEMENT_INLINE bool passes_sieve(float power, uint32_t w0) {
    return !(isodrop_f32_of_(0x3f800000 | w0 >> 9) + power < 2 - 0x1p-22F);
}

#endif
