/* What subject.c exports, and compare.c expects of it. */
#ifndef TESTS_COMPILERS_SUBJECT_H
#define TESTS_COMPILERS_SUBJECT_H

#include "../gpu/philox/probe.h"

/* Odd, so that a vectorised loop has a scalar tail. */
enum { LENGTH = 4099 };

/* The range of the uniform values is [lo, hi), and that of the truncated ones [lo, cut). */
typedef struct parameters {
    double mean, std, lo, hi, cut;
} parameters;

/* The subject has these as constants too, which lets the compiler fold them into the formulas. */
#define CONSTANTS                                                                                  \
    { 0.7, 1.3, -0.001, 0, 1e300 }

/* One distribution's values in each type. */
typedef struct series {
    double f64[LENGTH];
    float f32[LENGTH];
    isodrop_u16 f16[LENGTH], bf16[LENGTH];
} series;

typedef struct drawn {
    series uniform, normal, log_normal, exponential, truncated_normal;
} drawn;

typedef struct subject {
    void (*probe_each)(const probe_input *in, probe_output *out, int n);
    /* Elements 0 to LENGTH - 1. Without `given`, it uses CONSTANTS. */
    void (*draw)(isodrop_key key, const parameters *given, drawn *out);
    /* (x + y) - y, in code that comes after the headers, and in the same code before them. */
    double (*sum_after)(double x, double y), (*sum_before)(double x, double y);
} subject;

#endif
