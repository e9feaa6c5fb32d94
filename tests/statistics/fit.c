#include "fit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One of thousands of bins may stray further than one statistic. */
static const double MOST_DEVIATIONS = 5, MOST_FOR_A_BIN = 6;

int fit_rounds(void) {
    const char *text = getenv("ISODROP_TEST_SAMPLES");
    const long rounds = text ? strtol(text, NULL, 10) : 1;
    assert_in_range(rounds, 1, 1000000);
    return (int)rounds;
}

int64_t fit_size(void) {
    return test_is_quick() ? 1 << 13 : 1 << 17;
}

int64_t *fit_counts(size_t bins) {
    return memset(host_blank(bins * sizeof(int64_t)), 0, bins * sizeof(int64_t));
}

/* By Wilson and Hilferty's cube root. */
double chi_square_deviate(double chi_square, double freedom) {
    const double variance = 2 / (9 * freedom);
    return (cbrt(chi_square / freedom) - (1 - variance)) / sqrt(variance);
}

static void report(bool right, double deviate, const char *format, va_list arguments) {
    if (!right || fit_rounds() > 1) {
        printf("%s %+.2f deviations: ", right ? "fit" : "NO FIT", deviate);
        vprintf(format, arguments);
        printf("\n");
    }
}

void expect_deviate(double deviate, const char *format, ...) {
    const bool right = fabs(deviate) <= MOST_DEVIATIONS;
    va_list arguments;
    va_start(arguments, format);
    report(right, deviate, format, arguments);
    va_end(arguments);
    expect(right);
}

void expect_fit(const int64_t *counts, const double *chances, size_t bins, const char *format,
                ...) {
    double total = 0, chi_square = 0;
    bool right = bins > 1;
    for (size_t i = 0; i < bins; i++)
        total += (double)counts[i];
    for (size_t i = 0; i < bins; i++) {
        const double found = (double)counts[i];
        const double expected = total * (chances ? chances[i] : 1 / (double)bins);
        chi_square += (found - expected) * (found - expected) / expected;
        /* The root of a count has the deviation 1/2, also where the count is small. */
        if (!(2 * fabs(sqrt(found) - sqrt(expected)) <= MOST_FOR_A_BIN)) {
            if (right)
                printf("bin %zu of %zu has %.0f, against %.1f\n", i, bins, found, expected);
            right = false;
        }
    }
    const double deviate = chi_square_deviate(chi_square, (double)bins - 1);
    right = right && fabs(deviate) <= MOST_DEVIATIONS;
    va_list arguments;
    va_start(arguments, format);
    report(right, deviate, format, arguments);
    va_end(arguments);
    expect(right);
}
