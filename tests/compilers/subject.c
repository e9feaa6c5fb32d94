/* The inline headers as a user's code calls them: one value at a time, and in loops that a compiler
 * can vectorise or offload. headers.sh builds it as C and as C++, with each set of flags. */

static double sum_before(double x, double y) {
    return (x + y) - y;
}

#include "subject.h"

static double sum_after(double x, double y) {
    return (x + y) - y;
}

static void probe_each(const probe_input *in, probe_output *out, int n) {
#if defined(_OPENACC)
#pragma acc parallel loop copyin(in [0:n]) copyout(out [0:n])
#elif defined(_OPENMP)
#pragma omp target teams distribute parallel for map(to : in [0:n]) map(from : out [0:n])
#endif
    for (int i = 0; i < n; i++)
        probe(&in[i], &out[i]);
}

#if defined(_OPENACC)
#define EACH _Pragma("acc parallel loop copy(out[0:1])")
#elif defined(_OPENMP)
#define EACH _Pragma("omp target teams distribute parallel for simd map(out[0:1])")
#else
#define EACH
#endif

#define FILL(name, type, ...)                                                                      \
    EACH for (int i = 0; i < LENGTH; i++) out->name.type[i] =                                      \
        isodrop_##name##_##type(key, (isodrop_u64)i, __VA_ARGS__)

#define FILL_TYPE(type, width)                                                                     \
    do {                                                                                           \
        const isodrop_range##width range = isodrop_range_##type(p.lo, p.hi);                       \
        const isodrop_truncation##width cut =                                                      \
            isodrop_truncation_##type(p.mean, p.std, p.lo, p.cut);                                 \
        FILL(uniform, type, range);                                                                \
        FILL(normal, type, p.mean, p.std);                                                         \
        FILL(log_normal, type, p.mean, p.std);                                                     \
        FILL(exponential, type, p.mean);                                                           \
        FILL(truncated_normal, type, cut);                                                         \
    } while (0)

/* With a call left in it, a loop would stay scalar. */
__attribute__((flatten)) static void draw_given(isodrop_key key, parameters p, drawn *out) {
    FILL_TYPE(f64, 64);
    FILL_TYPE(f32, 32);
    FILL_TYPE(f16, 32);
    FILL_TYPE(bf16, 32);
}

__attribute__((flatten)) static void draw_constants(isodrop_key key, drawn *out) {
    parameters p = CONSTANTS; /* not const: GCC's OpenACC copies it back from the device */
    FILL_TYPE(f64, 64);
    FILL_TYPE(f32, 32);
}

static void draw(isodrop_key key, const parameters *given, drawn *out) {
    if (given)
        draw_given(key, *given, out);
    else
        draw_constants(key, out);
}

/* GCC 12 crashes on the streams in an offloaded simd loop. */
#if defined(_OPENMP) && !defined(_OPENACC)
#undef EACH
#define EACH _Pragma("omp target teams distribute parallel for map(out[0:1])")
#endif

#define FILL_ROW(call, reference)                                                                  \
    EACH for (int i = 0; i < LENGTH; i++) {                                                        \
        isodrop_stream s = isodrop_stream_at(key, (isodrop_u64)i);                                 \
        (void)s;                                                                                   \
        out->values[row][i] = (double)(call);                                                      \
    }                                                                                              \
    row++;

__attribute__((flatten)) static void draw_streams(isodrop_key key, streamed *out) {
    int row = 0;
    STREAM_LOOPS(FILL_ROW)
}

extern const subject the_subject;
const subject the_subject = {probe_each, draw, draw_streams, sum_after, sum_before};
