/* The exact laws of the samplers, in long double. They owe nothing to the samplers' methods. */
#ifndef TESTS_SUPPORT_EXACT_H
#define TESTS_SUPPORT_EXACT_H

/* The chance that a gamma value with the scale 1, or a beta value, is below x. Up to shapes of 10^6
 * these are the incomplete gamma and beta functions. Beyond, they are limits of those, which are
 * within 10^-6 of them. */
long double exact_gamma_below(long double alpha, long double x);
long double exact_beta_below(long double a, long double b, long double x);

/* The chance that a count is at most k. */
long double exact_poisson_up_to(long double rate, long double k);
long double exact_binomial_up_to(long double trials, long double p, long double k);

/* The natural logarithm of the chance that a count is k. */
long double exact_log_poisson(long double rate, long double k);
long double exact_log_binomial(long double trials, long double p, long double k);

#endif
