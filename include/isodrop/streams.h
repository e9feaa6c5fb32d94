/* A stream of its own for every element, such as a particle, and samplers that draw from it. Use it
 * where an element needs many values, or a number of them that is not known beforehand.
 *
 *     isodrop_stream s = isodrop_stream_at(key, particle_id);
 *     double path = isodrop_next_exponential_f64(&s);
 *
 * What <isodrop/philox.h> says of languages, flags and float modes holds here too. The library also
 * exports every public function of this header, for other languages. A sampler that is given a bad
 * parameter returns NaN or -1, and leaves the stream as it was. Names that end in an underscore are
 * private.
 */
#ifndef ISODROP_STREAMS_H
#define ISODROP_STREAMS_H

#include "distributions.h"
#include "own_words.h"
#include "shuffle.h"

#define ISODROP_WIDTH_ 32
#include "arithmetic.h"
#define ISODROP_WIDTH_ 32
#include "samplers.h"
#define ISODROP_WIDTH_ 64
#include "arithmetic.h"
#define ISODROP_WIDTH_ 64
#include "samplers.h"

#include "counts.h"

#ifndef ISODROP_PUBLIC_ /* the library sets it, to export these */
#define ISODROP_PUBLIC_ ISODROP_INLINE
#endif

/* ---- Keys and streams ---- */

/* A new key that belongs to element `index`, which may be any 64-bit id. Use it for the children of
 * a particle, for example. For an unordered pair of ids, use isodrop_child(isodrop_child(key,
 * lower), higher). */
ISODROP_PUBLIC_ isodrop_key isodrop_child(isodrop_key key, isodrop_u64 index) {
    isodrop_stream s = isodrop_stream_from_(key, index, ISODROP_CHILD_BLOCK_);
    const isodrop_words b = isodrop_next_words_(&s, 4);
    const isodrop_key child = {(isodrop_u64)b.w[1] << 32 | b.w[0],
                               (isodrop_u64)b.w[3] << 32 | b.w[2], 0};
    return child;
}

/* The start of the stream of element `index`. A stream is 48 bytes of plain data: copy them to
 * checkpoint it, or to send it to another rank or device. */
ISODROP_PUBLIC_ isodrop_stream isodrop_stream_at(isodrop_key key, isodrop_u64 index) {
    return isodrop_stream_from_(key, index, ISODROP_FIRST_BLOCK_);
}

/* 32 random bits. */
ISODROP_PUBLIC_ isodrop_u32 isodrop_next(isodrop_stream *s) {
    return isodrop_next_words_(s, 1).w[0];
}

/* An integer from 0 to bound - 1. A bound of 0 stands for 2^64. */
ISODROP_PUBLIC_ isodrop_u64 isodrop_next_below(isodrop_stream *s, isodrop_u64 bound) {
    const int count = isodrop_span_words(bound);
    const isodrop_words n = isodrop_next_words_(s, (isodrop_u32)count);
    return count == 2 ? isodrop_below32(bound, n.w[0], n.w[1])
                      : isodrop_below64(bound, n.w[0], n.w[1], n.w[2], n.w[3]);
}

/* ---- Floats ---- */

/* A uniform value that is never 0 or 1, so that its logarithm is finite. */
ISODROP_PUBLIC_ float isodrop_next_uniform_f32(isodrop_stream *s) {
    return isodrop_next_uniform32_(s);
}

ISODROP_PUBLIC_ double isodrop_next_uniform_f64(isodrop_stream *s) {
    return isodrop_next_uniform64_(s);
}

/* Two independent standard normal values, for little more than the cost of one. */
ISODROP_PUBLIC_ void isodrop_next_normal_pair_f32(isodrop_stream *s, float z[2]) {
    isodrop_pair_of32_(isodrop_next_numbers32_(s, 2), &z[0], &z[1]);
}

ISODROP_PUBLIC_ void isodrop_next_normal_pair_f64(isodrop_stream *s, double z[2]) {
    isodrop_pair_of64_(isodrop_next_numbers64_(s, 2), &z[0], &z[1]);
}

/* A standard normal value. It makes a pair, and discards the second value. */
ISODROP_PUBLIC_ float isodrop_next_normal_f32(isodrop_stream *s) {
    float z[2];
    isodrop_next_normal_pair_f32(s, z);
    return z[0];
}

ISODROP_PUBLIC_ double isodrop_next_normal_f64(isodrop_stream *s) {
    double z[2];
    isodrop_next_normal_pair_f64(s, z);
    return z[0];
}

/* An exponential value with the mean 1. It is never 0. */
ISODROP_PUBLIC_ float isodrop_next_exponential_f32(isodrop_stream *s) {
    return isodrop_next_exponential32_(s);
}

ISODROP_PUBLIC_ double isodrop_next_exponential_f64(isodrop_stream *s) {
    return isodrop_next_exponential64_(s);
}

/* A unit vector, up to rounding, that is equally likely to point in any direction in space. */
ISODROP_PUBLIC_ void isodrop_next_direction_f32(isodrop_stream *s, float v[3]) {
    isodrop_next_direction32_(s, v);
}

ISODROP_PUBLIC_ void isodrop_next_direction_f64(isodrop_stream *s, double v[3]) {
    isodrop_next_direction64_(s, v);
}

/* A gamma value with the scale 1, for an alpha that is positive and finite in the type. It is never
 * 0. */
ISODROP_PUBLIC_ float isodrop_next_gamma_f32(isodrop_stream *s, double alpha) {
    return isodrop_next_gamma32_(s, (float)alpha, 1, 1);
}

ISODROP_PUBLIC_ double isodrop_next_gamma_f64(isodrop_stream *s, double alpha) {
    return isodrop_next_gamma64_(s, alpha, 1, 1);
}

/* A beta value, for a and b that are positive and finite in the type. It is never 0 or 1. */
ISODROP_PUBLIC_ float isodrop_next_beta_f32(isodrop_stream *s, double a, double b) {
    return isodrop_next_beta32_(s, (float)a, (float)b, 1, isodrop_f32_bits_(1) - 1);
}

ISODROP_PUBLIC_ double isodrop_next_beta_f64(isodrop_stream *s, double a, double b) {
    return isodrop_next_beta64_(s, a, b, 1, isodrop_f64_bits_(1) - 1);
}

/* ---- Counts ---- */

/* A Poisson count, for a rate from 0 to 2^51. */
ISODROP_PUBLIC_ isodrop_i64 isodrop_next_poisson(isodrop_stream *s, double rate) {
    return (isodrop_i64)isodrop_next_count_(s, 0, rate, 0);
}

/* A binomial count: the successes in `count` trials (0 to 2^51), each with the chance p. */
ISODROP_PUBLIC_ isodrop_i64 isodrop_next_binomial(isodrop_stream *s, isodrop_i64 count, double p) {
    return (isodrop_i64)isodrop_next_count_(s, 1, (double)count, p);
}

/* ---- Permutations ---- */

/* Entry k of the key's permutation of 0 to n - 1, for n up to 2^63 - 1. It is -1 unless 0 <= k < n.
 * To get row r of isodrop_permutation, add r * n to the key's offset. */
ISODROP_PUBLIC_ isodrop_i64 isodrop_permuted(isodrop_key key, isodrop_i64 n, isodrop_i64 k) {
    if (k < 0 || k >= n)
        return -1;
    isodrop_stream s = isodrop_stream_at(key, 0);
    const isodrop_words words = isodrop_next_words_(&s, 4);
    const isodrop_grid_ grid = isodrop_grid_of_((isodrop_u64)n);
    isodrop_u64 x = (isodrop_u64)k;
    do /* the grid may have cells from n on: repeat until x is not one of them */
        x = isodrop_shuffle_(grid, words, x);
    while (x >= (isodrop_u64)n);
    return (isodrop_i64)x;
}

/* ---- For samplers of your own: log and exp, with the same bits everywhere ---- */

ISODROP_PUBLIC_ float isodrop_log_f32(float x) {
    return isodrop_log32_(x);
}

ISODROP_PUBLIC_ double isodrop_log_f64(double x) {
    return isodrop_log64_(x);
}

ISODROP_PUBLIC_ float isodrop_exp_f32(float x) {
    return isodrop_exp32_(x);
}

ISODROP_PUBLIC_ double isodrop_exp_f64(double x) {
    return isodrop_exp64_(x);
}

#endif
