/* Tests of goodness of fit. They are seeded, so they give one answer for ever.
 *
 *   ISODROP_TEST_SAMPLES=100   multiplies their sample sizes, and prints every statistic */
#ifndef TESTS_FIT_H
#define TESTS_FIT_H

#include "../runner/suite.h"

/* How many times a test repeats its usual sample, under new keys. */
int fit_rounds(void);

/* The size of that sample. It is smaller in a quick run. */
int64_t fit_size(void);

/* Counts that last until the test ends. */
int64_t *fit_counts(size_t bins);

/* The chances sum to 1; NULL stands for equal ones. Chi-square must lie within five standard
 * deviations of its mean, on either side, and no single bin may be far out. */
void expect_fit(const int64_t *counts, const double *chances, size_t bins, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* For a statistic that is given as a normal deviate. */
void expect_deviate(double deviate, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Chi-square as such a deviate. */
double chi_square_deviate(double chi_square, double freedom);

#endif
