/* The transformed rejection of Poisson and binomial counts is exact only if its hat lies above the
 * chances, and its squeeze below. A sample cannot show a gap of one part in a thousand at one
 * count, so this works both out. The constants are the reference's, whose counts are the library's.
 */
#include "fit.h"

#include "../support/exact.h"

#include <float.h>
#include <math.h>

static const long double TWO_PI = 6.28318530717958647692528676655900577L;

/* The first two are shares by which the hat and the squeeze clear the chances. The last is the
 * error of the sampler's own log2 of a chance, over what rounding the mean may cause. */
typedef struct margins {
    long double hat, squeeze, error;
} margins;

/* The `edge` of a try that lands this far from the hat's centre. */
static long double edge_at(const ref_hat *hat, long double distance) {
    const long double t = fabsl(distance), sum = 2 * hat->a + hat->b / 2 + t;
    return 0.5L - t / (sum + sqrtl(sum * sum - 2 * hat->b * t));
}

/* A try is accepted when its h is at most the scaled chance times this. */
static long double slope_at(const ref_hat *hat, long double edge) {
    return hat->b + hat->a / (edge * edge);
}

/* Poisson has trials < 0, and its rate in the place of p. */
static void check_mean(double trials, double p, margins *least) {
    const bool poisson = trials < 0;
    const double m = poisson ? p : (trials + 0.5) * p, variance = poisson ? m : m * (1 - p);
    const ref_hat hat = ref_hat_of(m, poisson ? 0 : p);
    const long double centre = (long double)m + hat.shift, w = sqrtl(variance);

    /* The squeeze accepts with no look at the count, which must therefore be possible. */
    const long double reach = (2 * hat.a / hat.inner + hat.b) * (0.5L - hat.inner);
    assert_true(centre - reach >= 0 && (poisson || centre + reach < trials + 1));

    const int64_t step = (int64_t)(w / 12) + 1;
    for (int64_t k = (int64_t)fmaxl(centre - 8 * w, 0);
         k <= centre + 8 * w && (poisson || k <= (int64_t)trials); k += step) {
        const long double log_chance =
            poisson ? exact_log_poisson(m, k) : exact_log_binomial(trials, p, k);
        const long double scaled = expl(log_chance) * sqrtl(TWO_PI * variance);
        const long double from = k - centre, to = from + 1;
        const long double outer = edge_at(&hat, fmaxl(-from, to));
        const long double inner =
            from <= 0 && to >= 0 ? 0.5L : edge_at(&hat, fminl(fabsl(from), fabsl(to)));
        least->hat = fminl(least->hat, 1 - scaled * slope_at(&hat, outer) / hat.top);
        if (inner >= hat.inner)
            least->squeeze =
                fminl(least->squeeze, scaled * slope_at(&hat, inner) / hat.squeeze - 1);
        const long double error = fabsl(ref_count_height(trials, m, (double)k) - log2l(scaled));
        assert_false(isnan(error));
        least->error = fmaxl(least->error, error / (1e-13L + ldexpl(fabsl(from), -53)));
    }
}

static void the_hat_lies_above_and_the_squeeze_below(test_target *target) {
    static const double chances[] = {0.5, 0.47, 0.4, 0.3, 0.2, 0.1, 0.02, 1e-6};
    const int fineness = test_is_quick() ? 2 : 100 * (fit_rounds() < 100 ? fit_rounds() : 100);
    margins least = {1, 1, 0};
    (void)target;
    if (LDBL_MANT_DIG < 64)
        skip();
    /* The margins are least at small means, and vary with a mean's fraction. */
    for (int binade = 4; binade < 51; binade++) {
        const int steps = binade < 7 ? fineness : fineness / 25 + 1;
        for (int i = 0; i < steps; i++) {
            const double m = ldexp(pow(2, (double)i / steps), binade);
            check_mean(-1, m, &least);
            for (size_t c = 0; c < LENGTH(chances); c++) {
                const double trials = ceil(m / chances[c]);
                if (trials <= 0x1p51)
                    check_mean(trials, m / (trials + 0.5), &least);
            }
        }
    }
    check_mean(-1, 0x1p51, &least);
    for (int trials = 32; trials < 32 + 2 * fineness; trials++)
        check_mean(trials, 0.5, &least);
    print_message("least margins: hat %.4Lf, squeeze %.4Lf; worst error %.2Lf\n", least.hat,
                  least.squeeze, least.error);
    assert_true(least.hat > 0 && least.squeeze > 0 && least.error < 16);
}

const test_entry hat_tests[] = {
    TEST(the_hat_lies_above_and_the_squeeze_below, ON_HOST),
    {0},
};
