/* An element's own words, and what takes a fixed number of them. */
#include "streams.h"

#include "pieces.h"

#include <Random123/philox.h>
#include <string.h>

static const uint64_t SEED_STEP = 0x59f355c11d75bda7;

static ref_stream stream_from_block(isodrop_key key, uint64_t index, uint64_t m) {
    return (ref_stream){key.seed + m * SEED_STEP, key.subsequence, key.offset + index, {0}, 0};
}

ref_stream ref_stream_at(isodrop_key key, uint64_t index) {
    return stream_from_block(key, index, 2);
}

uint32_t ref_next(ref_stream *s) {
    if (s->left == 0) {
        const philox4x32_ctr_t counter = {{(uint32_t)s->position, (uint32_t)(s->position >> 32),
                                           (uint32_t)s->subsequence,
                                           (uint32_t)(s->subsequence >> 32)}};
        const philox4x32_key_t seed = {{(uint32_t)s->seed, (uint32_t)(s->seed >> 32)}};
        const philox4x32_ctr_t block = philox4x32_R(10, counter, seed);
        memcpy(s->words, block.v, sizeof s->words);
        s->seed += SEED_STEP;
        s->left = 4;
    }
    return s->words[4 - s->left--];
}

isodrop_key ref_child(isodrop_key key, uint64_t index) {
    ref_stream s = stream_from_block(key, index, 1);
    ref_next(&s);
    return (isodrop_key){(uint64_t)s.words[1] << 32 | s.words[0],
                         (uint64_t)s.words[3] << 32 | s.words[2], 0};
}

isodrop_key ref_key_with_stream(const uint32_t words[4]) {
    uint32_t c[4];
    ref_counter_of(words, c);
    return (isodrop_key){0 - 2 * SEED_STEP, (uint64_t)c[3] << 32 | c[2],
                         (uint64_t)c[1] << 32 | c[0]};
}

uint64_t ref_next_number(int dtype, ref_stream *s) {
    const uint64_t high = ref_next(s);
    return high << 32 | (dtype == ISODROP_F64 ? ref_next(s) : 0x80000000);
}

uint64_t ref_next_below(ref_stream *s, uint64_t bound) {
    const uint128 span = bound ? bound : (uint128)TWO_TO(64);
    uint128 product = ref_next_number(ISODROP_F64, s) * span;
    if (span > (uint64_t)1 << 32)
        product += ref_next_number(ISODROP_F64, s) * span >> 64;
    return (uint64_t)(product >> 64);
}

double ref_next_uniform(int dtype, ref_stream *s) {
    const int digits = dtype == ISODROP_F64 ? 52 : 23;
    const uint64_t t = ref_next_number(dtype, s) >> (64 - digits);
    return ldexp((double)(2 * t + 1), -digits - 1);
}

double ref_next_exponential(int dtype, ref_stream *s) {
    return times(dtype, ref_depth(dtype, ref_next_number(dtype, s)), LN_2);
}

void ref_next_normal_pair(int dtype, ref_stream *s, double z[2]) {
    const uint64_t a = ref_next_number(dtype, s), b = ref_next_number(dtype, s);
    for (int entry = 0; entry < 2; entry++)
        z[entry] = ref_pair(dtype, a, b, entry);
}

double ref_next_normal(int dtype, ref_stream *s) {
    double z[2];
    ref_next_normal_pair(dtype, s, z);
    return z[0];
}

void ref_next_direction(int dtype, ref_stream *s, double v[3]) {
    const uint64_t n = ref_next_number(dtype, s), b = ref_next_number(dtype, s);
    const double square = times(dtype, times(dtype, real(dtype, n), real(dtype, ~n)), 2 * LOG2_E);
    for (int entry = 0; entry < 2; entry++)
        v[entry] = turn(dtype, ref_computed(dtype, sqrt(square)), b, entry);
    v[2] = 2 * real(dtype, n - TWO_TO(63));
}

/* ---- log and exp ---- */

double ref_log(int dtype, double x) {
    if (!(x > 0) || isinf(x))
        return x == 0 ? -INFINITY : x > 0 ? INFINITY : NAN;
    const parts t = parts_of(x);
    return ref_fused(dtype, t.f, times(dtype, poly(dtype, LOG, t.f), LN_2),
                     times(dtype, t.e, LN_2));
}

double ref_exp(int dtype, double x) {
    const double limit = largest_exponent(dtype) + 1;
    if (!(fabs(x) <= limit))
        return x > 0 ? INFINITY : x < 0 ? 0 : NAN;
    const double rest_of_log2_e = dtype == ISODROP_F64 ? 2.0355273740931033e-17 : 1.92596303e-8;
    const double k = rint(times(dtype, x, LOG2_E));
    const double fraction = ref_fused(dtype, x, rest_of_log2_e, ref_fused(dtype, x, LOG2_E, -k));
    return ref_computed(dtype, ldexp(poly(dtype, EXP, fraction), (int)k));
}

/* ---- Scores ---- */

bool ref_is_temperature(double temperature) {
    return temperature == 0 || (temperature > 0 && isfinite(LOG2_E / temperature));
}

double ref_score(isodrop_key key, uint64_t i, double logit, double temperature) {
    if (temperature == 0)
        return logit;
    const uint64_t number = ref_number(ISODROP_F32, (uint64_t)ref_word(key, i, 0) << 32);
    const double noise = -logarithm(ISODROP_F32, parts_of(ref_depth(ISODROP_F32, number)));
    return fma(logit, LOG2_E / temperature, noise);
}

/* ---- Permutations ---- */

static uint64_t hash(const uint32_t key[4], int64_t n, uint32_t round, uint64_t x) {
    const uint32_t salt = (uint32_t)((uint64_t)n * 0x9e3779b97f4a7c15 >> 32);
    uint32_t t = (uint32_t)x + key[round % 4] + round * 0x9e3779b9 + salt;
    t = (t ^ t >> 16) * 0xd2511f53;
    return (uint32_t)(((t ^ t >> 15) + key[(round + 1) % 4]) * 0xcd9e8d57);
}

int64_t ref_permuted(isodrop_key key, int64_t n, int64_t k) {
    if (k < 0 || k >= n)
        return -1;
    ref_stream s = ref_stream_at(key, 0);
    ref_next(&s);
    int h = 1;
    while (TWO_TO(2 * h) < n)
        h++;
    const uint64_t columns = (uint64_t)1 << h, rows = ((uint64_t)n + columns - 1) / columns;
    const uint32_t rounds = n > 256 ? 16 : n > 32 ? 32 : n > 8 ? 64 : 96;
    uint64_t row = (uint64_t)k / columns, column = (uint64_t)k % columns;
    do {
        for (uint32_t round = 0; round < rounds; round += 2) {
            column = (column + (hash(s.words, n, round, row) * columns >> 32)) % columns;
            row = (row + (hash(s.words, n, round + 1, column) * rows >> 32)) % rows;
        }
    } while (row * columns + column >= (uint64_t)n);
    return (int64_t)(row * columns + column);
}
