/* The functions of <isodrop/streams.h> as a table, so that one test serves the inline ones and
 * those that the library exports. */
#ifndef TESTS_STREAM_FUNCTIONS_H
#define TESTS_STREAM_FUNCTIONS_H

#include <isodrop/isodrop.h>
#include <isodrop/philox.h>

/* clang-format off */
#define STREAM_FUNCTIONS(F)                                                                        \
    F(isodrop_draw, at, (uint64_t, uint64_t, uint64_t))                                            \
    F(isodrop_draw, take, (isodrop_key *, uint64_t))                                               \
    F(isodrop_key, child, (isodrop_key, isodrop_u64))                                              \
    F(struct isodrop_stream, stream_at, (isodrop_key, isodrop_u64))                                \
    F(isodrop_u32, next, (struct isodrop_stream *))                                                \
    F(isodrop_u64, next_below, (struct isodrop_stream *, isodrop_u64))                             \
    F(isodrop_i64, next_poisson, (struct isodrop_stream *, double))                                \
    F(isodrop_i64, next_binomial, (struct isodrop_stream *, isodrop_i64, double))                  \
    F(isodrop_i64, permuted, (isodrop_key, isodrop_i64, isodrop_i64))                              \
    FLOAT_FUNCTIONS(F, float, f32)                                                                 \
    FLOAT_FUNCTIONS(F, double, f64)

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types and parameter lists */
#define FLOAT_FUNCTIONS(F, real, suffix)                                                           \
    F(real, next_uniform_##suffix, (struct isodrop_stream *))                                      \
    F(real, next_exponential_##suffix, (struct isodrop_stream *))                                  \
    F(real, next_normal_##suffix, (struct isodrop_stream *))                                       \
    F(void, next_normal_pair_##suffix, (struct isodrop_stream *, real *))                          \
    F(void, next_direction_##suffix, (struct isodrop_stream *, real *))                            \
    F(real, next_gamma_##suffix, (struct isodrop_stream *, double))                                \
    F(real, next_beta_##suffix, (struct isodrop_stream *, double, double))                         \
    F(real, log_##suffix, (real))                                                                  \
    F(real, exp_##suffix, (real))

#define FUNCTION_FIELD(result, name, parameters) result (*name) parameters;
#define FUNCTION_DECLARATION(result, name, parameters) result isodrop_##name parameters;
#define FUNCTION_ADDRESS(result, name, parameters) isodrop_##name,
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

struct isodrop_stream;
typedef struct stream_functions {
    STREAM_FUNCTIONS(FUNCTION_FIELD)
} stream_functions;

extern const stream_functions exported_functions;

#endif
