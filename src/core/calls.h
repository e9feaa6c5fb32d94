/* The table of the public calls. The C functions (operations.c), the calls of the Python extension
 * and of the tools and tests, and the Fortran procedures are all made from it. fortran/calls.awk
 * reads it as text.
 *
 * A row is CALL(TAG, name, operation, preparation, parameter...), and describes the function
 * isodrop_<name>. That function checks its scalar arguments with isodrop_prepare_<preparation>, and
 * then runs `operation`, which is a row of table.h.
 *
 * The parameters are those after the context, in order. Each is (KIND, name, place), where `place`
 * says where the argument is stored:
 *
 *   KIND        C type                   place
 *   DRAW        const isodrop_draw *     draw
 *   KEYS        const isodrop_key *      keys; it may be NULL
 *   REAL        double                   a field of CALL_NUMBERS
 *   INTEGER     int64_t                  the same
 *   FLAGS       uint32_t                 the same
 *   READS       const isodrop_tensor *   an operand of table.h
 *   WRITES      the same
 *   MAY_READ    the same, or NULL
 *   MAY_WRITE   the same, or NULL
 *   BROADCASTS  as MAY_READ, and its shape may be smaller
 *
 * The draw's global shape, origin and ids refer to the row's first READS or WRITES tensor. */
#ifndef ISODROP_CORE_CALLS_H
#define ISODROP_CORE_CALLS_H

#include <isodrop/isodrop.h>

/* clang-format off */
#define CALL_TABLE(CALL)                                                                           \
    CALL(BITS, bits, bits, nothing, (DRAW, draw, draw), (WRITES, out, OUT))                        \
    CALL(UNIFORM, uniform, uniform, uniform,                                                       \
         (DRAW, draw, draw), (REAL, lo, lo), (REAL, hi, hi), (WRITES, out, OUT))                   \
    CALL(UNIFORM_INT, uniform_int, integer, integer,                                               \
         (DRAW, draw, draw), (INTEGER, lo, int_lo), (INTEGER, hi, int_hi), (WRITES, out, OUT))     \
    CALL(UNIFORM_INT_INCLUSIVE, uniform_int_inclusive, integer, inclusive_integer,                 \
         (DRAW, draw, draw), (INTEGER, first, int_lo), (INTEGER, last, int_hi),                    \
         (WRITES, out, OUT))                                                                       \
    CALL(NORMAL, normal, normal, normal,                                                           \
         (DRAW, draw, draw), (REAL, mean, mean), (REAL, std, std), (WRITES, out, OUT))             \
    CALL(LOG_NORMAL, log_normal, log_normal, log_normal,                                           \
         (DRAW, draw, draw), (REAL, mean, mean), (REAL, std, std), (WRITES, out, OUT))             \
    CALL(EXPONENTIAL, exponential, exponential, exponential,                                       \
         (DRAW, draw, draw), (REAL, mean, mean), (WRITES, out, OUT))                               \
    CALL(TRUNCATED_NORMAL, truncated_normal, truncated_normal, truncated_normal,                   \
         (DRAW, draw, draw), (REAL, mean, mean), (REAL, std, std), (REAL, lo, lo), (REAL, hi, hi), \
         (WRITES, out, OUT))                                                                       \
    CALL(MASK, mask, mask, dropout, (DRAW, draw, draw), (REAL, p, p), (WRITES, mask, MASK))        \
    CALL(THRESHOLD, threshold, threshold, threshold,                                               \
         (REAL, threshold, threshold), (REAL, low, lo), (REAL, high, hi), (READS, x, X),           \
         (WRITES, y, OUT))                                                                         \
    CALL(FILL, fill, fill, fill, (REAL, value, lo), (WRITES, out, OUT))                            \
    CALL(STOCHASTIC_ROUND, stochastic_round, stochastic_round, nothing,                            \
         (DRAW, draw, draw), (READS, x, X), (MAY_READ, addend, B), (WRITES, y, OUT))               \
    CALL(TRAIN, dropout_train, dropout, dropout,                                                   \
         (DRAW, draw, draw), (REAL, p, p), (FLAGS, flags, flags), (READS, x, X), (WRITES, y, OUT), \
         (MAY_WRITE, mask, MASK))                                                                  \
    CALL(TEST, dropout_test, scale, test,                                                          \
         (REAL, p, p), (FLAGS, flags, flags), (READS, x, X), (WRITES, y, OUT))                     \
    CALL(BACKWARD, dropout_backward, dropout, dropout,                                             \
         (DRAW, draw, draw), (REAL, p, p), (FLAGS, flags, flags), (READS, dy, X),                  \
         (WRITES, dx, OUT))                                                                        \
    CALL(BACKWARD_MASKED, dropout_backward_masked, masked_dropout, dropout,                        \
         (REAL, p, p), (FLAGS, flags, flags), (READS, mask, MASK), (READS, dy, X),                 \
         (WRITES, dx, OUT))                                                                        \
    CALL(BIAS_DROPOUT_ADD, bias_dropout_add, bias_dropout_add, dropout,                            \
         (DRAW, draw, draw), (REAL, p, p), (FLAGS, flags, flags), (READS, x, X),                   \
         (BROADCASTS, bias, A), (BROADCASTS, residual, B), (WRITES, y, OUT),                       \
         (MAY_WRITE, mask, MASK))                                                                  \
    CALL(GAMMA, gamma, gamma, gamma,                                                               \
         (DRAW, draw, draw), (REAL, alpha, a), (BROADCASTS, alphas, A), (REAL, scale, b),          \
         (WRITES, out, OUT))                                                                       \
    CALL(BETA, beta, beta, beta,                                                                   \
         (DRAW, draw, draw), (REAL, a, a), (BROADCASTS, as, A), (REAL, b, b), (BROADCASTS, bs, B), \
         (WRITES, out, OUT))                                                                       \
    CALL(POISSON, poisson, poisson, poisson,                                                       \
         (DRAW, draw, draw), (REAL, rate, a), (BROADCASTS, rates, A), (WRITES, out, OUT))          \
    CALL(BINOMIAL, binomial, binomial, binomial,                                                   \
         (DRAW, draw, draw), (INTEGER, count, count), (BROADCASTS, counts, A), (REAL, p, p),       \
         (BROADCASTS, ps, B), (WRITES, out, OUT))                                                  \
    CALL(CATEGORICAL, categorical, categorical, categorical,                                       \
         (DRAW, draw, draw), (KEYS, row_keys, keys), (REAL, temperature, a),                       \
         (BROADCASTS, temperatures, A), (READS, logits, X), (WRITES, choices, OUT),                \
         (MAY_WRITE, scores, MASK))                                                                \
    CALL(PERMUTATION, permutation, permutation, permutation,                                       \
         (DRAW, draw, draw), (WRITES, out, OUT))
/* clang-format on */

/* The fields of a struct that can hold the scalar arguments of any call. */
#define CALL_NUMBERS                                                                               \
    double p, lo, hi, mean, std, threshold, a, b;                                                  \
    int64_t int_lo, int_hi, count;                                                                 \
    uint32_t flags

/* EACH_PARAMETER(DO_, ...) expands to DO_<KIND>(name, place) for each of a row's parameters, up to
 * 8. For example, (REAL, p, p) becomes DO_REAL(p, p). */
#define EACH_PARAMETER(prefix, ...)                                                                \
    NINTH_(__VA_ARGS__, EACH_8_, EACH_7_, EACH_6_, EACH_5_, EACH_4_, EACH_3_, EACH_2_, EACH_1_, _) \
    (prefix, __VA_ARGS__)
#define NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define EACH_8_(prefix, first, ...) EACH_1_(prefix, first) EACH_7_(prefix, __VA_ARGS__)
#define EACH_7_(prefix, first, ...) EACH_1_(prefix, first) EACH_6_(prefix, __VA_ARGS__)
#define EACH_6_(prefix, first, ...) EACH_1_(prefix, first) EACH_5_(prefix, __VA_ARGS__)
#define EACH_5_(prefix, first, ...) EACH_1_(prefix, first) EACH_4_(prefix, __VA_ARGS__)
#define EACH_4_(prefix, first, ...) EACH_1_(prefix, first) EACH_3_(prefix, __VA_ARGS__)
#define EACH_3_(prefix, first, ...) EACH_1_(prefix, first) EACH_2_(prefix, __VA_ARGS__)
#define EACH_2_(prefix, first, ...) EACH_1_(prefix, first) EACH_1_(prefix, __VA_ARGS__)
#define EACH_1_(prefix, parameter) UNPACKED_(prefix, FIELDS_ parameter)
#define FIELDS_(...) __VA_ARGS__
#define UNPACKED_(...) APPLIED_(__VA_ARGS__)
#define APPLIED_(prefix, kind, name, place) prefix##kind(name, place)

#endif
