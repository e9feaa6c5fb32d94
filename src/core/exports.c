/* The inline functions that the library also exports, for languages that cannot read a C header. */
#include "config.h"

#define ISODROP_DRAW_FUNCTION_
#define ISODROP_PUBLIC_

#include <isodrop/isodrop.h>
#include <isodrop/streams.h>

/* Defines isodrop_<name>_into, which stores the result through a pointer, so that Fortran can call
 * it as a pure subroutine. A pure function would not do: it may not change a stream, and gfortran
 * drops a call of one whose value is unused. */
#define STORING(name, type, call, ...)                                                             \
    void isodrop_##name##_into(__VA_ARGS__, type result[]) {                                       \
        *result = isodrop_##name call;                                                             \
    }

STORING(next, uint32_t, (s), isodrop_stream *s)
STORING(next_below, uint64_t, (s, bound), isodrop_stream *s, uint64_t bound)
STORING(next_uniform_f32, float, (s), isodrop_stream *s)
STORING(next_uniform_f64, double, (s), isodrop_stream *s)
STORING(next_normal_f32, float, (s), isodrop_stream *s)
STORING(next_normal_f64, double, (s), isodrop_stream *s)
STORING(next_exponential_f32, float, (s), isodrop_stream *s)
STORING(next_exponential_f64, double, (s), isodrop_stream *s)
STORING(next_gamma_f32, float, (s, alpha), isodrop_stream *s, double alpha)
STORING(next_gamma_f64, double, (s, alpha), isodrop_stream *s, double alpha)
STORING(next_beta_f32, float, (s, a, b), isodrop_stream *s, double a, double b)
STORING(next_beta_f64, double, (s, a, b), isodrop_stream *s, double a, double b)
STORING(next_poisson, int64_t, (s, rate), isodrop_stream *s, double rate)
STORING(next_binomial, int64_t, (s, count, p), isodrop_stream *s, int64_t count, double p)

/* These take the key by pointer, since passing a structure by value is new or missing in some
 * Fortran compilers. */
STORING(child, isodrop_key, (*key, index), const isodrop_key *key, uint64_t index)
STORING(stream_at, isodrop_stream, (*key, index), const isodrop_key *key, uint64_t index)
STORING(permuted, int64_t, (*key, n, k), const isodrop_key *key, int64_t n, int64_t k)
