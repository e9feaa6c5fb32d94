#include "exact.h"

#include <math.h>

static const long double PI = 3.14159265358979323846264338327950288L;
static const long double LARGE = 1e6L, VAST = 1e10L, CLOSE = 1e-17L;

/* The normal law with Edgeworth's first term. Its error is of the order of the skew's square. */
static long double nearly_normal_below(long double z, long double skew) {
    if (fabsl(z) > 40)
        return z > 0;
    return erfcl(-z / sqrtl(2)) / 2 - skew / 6 * (z * z - 1) * expl(-z * z / 2) / sqrtl(2 * PI);
}

/* Lentz's method for b0 + a1 / (b1 + a2 / (b2 + ...)). */
typedef struct fraction {
    long double value, c, d;
} fraction;

/* Takes in one more term, and returns by what share that changed the value. */
static long double extend(fraction *f, long double a, long double b) {
    const long double c = b + a / f->c, d = b + a * f->d;
    f->c = c != 0 ? c : 1e-300L;
    f->d = 1 / (d != 0 ? d : 1e-300L);
    f->value *= f->c * f->d;
    return fabsl(f->c * f->d - 1);
}

long double exact_gamma_below(long double alpha, long double x) {
    if (x <= 0 || isinf(x))
        return x > 0;
    if (alpha > LARGE)
        return nearly_normal_below((x - alpha) / sqrtl(alpha), 2 / sqrtl(alpha));
    const long double front = expl(alpha * logl(x) - x - lgammal(alpha));
    if (x < alpha + 1) {
        long double term = 1 / alpha, sum = term;
        for (int n = 1; term > sum * CLOSE; n++) {
            term *= x / (alpha + n);
            sum += term;
        }
        return front * sum;
    }
    fraction f = {x + 1 - alpha, x + 1 - alpha, 0};
    for (int n = 1; extend(&f, n * (alpha - n), x + 1 - alpha + 2 * n) > CLOSE;)
        n++;
    return 1 - front / f.value;
}

/* For an x below the mean, where the fraction converges quickly. y is 1 - x. */
static long double beta_fraction(long double a, long double b, long double x, long double y) {
    fraction f = {1, 1, 0};
    long double change = 1;
    for (int m = 0; change > CLOSE; m++) {
        change = extend(&f, -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)), 1);
        change += extend(&f, (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)), 1);
    }
    return expl(a * logl(x) + b * logl(y) + lgammal(a + b) - lgammal(a) - lgammal(b)) / a / f.value;
}

long double exact_beta_below(long double a, long double b, long double x) {
    const long double sum = a + b;
    if (x <= 0 || x >= 1)
        return x > 0;
    if (fminl(a, b) > LARGE)
        return nearly_normal_below((x * sum - a) / sqrtl(a * b / (sum + 1)),
                                   2 * (b - a) * sqrtl(sum + 1) / ((sum + 2) * sqrtl(a * b)));
    if (b > VAST)
        return exact_gamma_below(a, -(b + (a - 1) / 2) * log1pl(-x));
    if (a > VAST)
        return 1 - exact_gamma_below(b, -(a + (b - 1) / 2) * logl(x));
    return x < (a + 1) / (sum + 2) ? beta_fraction(a, b, x, 1 - x)
                                   : 1 - beta_fraction(b, a, 1 - x, x);
}

long double exact_poisson_up_to(long double rate, long double k) {
    return 1 - exact_gamma_below(k + 1, rate);
}

long double exact_binomial_up_to(long double trials, long double p, long double k) {
    return k >= trials ? 1 : 1 - exact_beta_below(k + 1, trials - k, p);
}

/* The large terms of ln k! cancel, so beyond 1,000 they are taken out by Stirling's series. */
long double exact_log_poisson(long double rate, long double k) {
    if (k < 1000)
        return k * logl(rate) - rate - lgammal(k + 1);
    const long double rest = (1 - (1 - 2 / (7 * k * k)) / (30 * k * k)) / (12 * k);
    return (k - rate) - k * log1pl((k - rate) / rate) - logl(2 * PI * k) / 2 - rest;
}

/* A binomial count is one of two Poisson counts, given their sum. */
long double exact_log_binomial(long double trials, long double p, long double k) {
    return exact_log_poisson(trials * p, k) + exact_log_poisson(trials - trials * p, trials - k) -
           exact_log_poisson(trials, trials);
}
