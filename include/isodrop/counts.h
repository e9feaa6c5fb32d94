/* Private to <isodrop/streams.h>: Poisson and binomial counts, computed in double whatever the
 * result's type.
 *
 * The same code serves both, since a Poisson count is the limit of a binomial one as p goes to 0
 * and the trials to infinity. The argument `binomial` is always a constant. As in samplers.h, a try
 * reads a fixed number of words, here four, and returns -1 if it is rejected. */
#ifndef ISODROP_COUNTS_H
#define ISODROP_COUNTS_H

/* 2^51. Counts near it, plus a half, are still exact in a double. */
#define ISODROP_MOST_COUNT_ 2251799813685248.0

/* Whether 0 <= x <= most. False for a NaN. */
ISODROP_INLINE int isodrop_is_up_to_(double x, double most) {
    const isodrop_u64 bits = isodrop_given_bits64_(x);
    return (bits <= isodrop_f64_bits_(most)) | (bits << 1 == 0);
}

ISODROP_INLINE double isodrop_floor_(double x) {
    ISODROP_AS_WRITTEN_
    return ISODROP_CALL_(double, floor, x);
}

/* A *law* is the distribution of one count. */
typedef struct isodrop_law_ {
    int binomial;
    double mean;      /* the rate, or (trials + 1/2) * p */
    double trials, p; /* p is 1/2 at most: for a larger one, the failures are counted */
} isodrop_law_;

/* The law of isodrop_poisson with the rate a, or of isodrop_binomial with the count a. */
ISODROP_INLINE isodrop_law_ isodrop_law_of_(int binomial, double a, double p) {
    const double lesser = p > 0.5 ? isodrop_minus64_(1, p) : p;
    const isodrop_law_ law = {
        binomial, binomial ? isodrop_product64_(isodrop_minus64_(a, -0.5), lesser) : a, a, lesser};
    return law;
}

ISODROP_INLINE int isodrop_is_law_(int binomial, double a, double p) {
    if (!isodrop_is_up_to_(a, ISODROP_MOST_COUNT_))
        return 0;
    return !binomial || (isodrop_is_up_to_(p, 1) & (isodrop_floor_(a) == a));
}

/* The count to return, given the k of an accepted try. For p above 1/2, k counted the failures. */
ISODROP_INLINE double isodrop_successes_(int binomial, double a, double p, double k) {
    return binomial && p > 0.5 ? isodrop_minus64_(a, k) : k;
}

/* ---- Small means: a search through the chances of 0, 1, 2 and so on ---- */

enum { ISODROP_SEARCH_BELOW_ = 16, ISODROP_SEARCH_STEPS_ = 64 };

/* The state of a search at step k. `term` is the chance of the count k, and `rest` is a uniform
 * value minus the chances of all lower counts. Both are stored multiplied by k!, which saves a
 * division. The search ends at the first k where rest <= term. */
typedef struct isodrop_search_ {
    double rest, term, odds;
} isodrop_search_;

ISODROP_INLINE isodrop_search_ isodrop_search_of_(isodrop_law_ law, isodrop_words n) {
    const double q = isodrop_minus64_(1, law.p);
    const double power = law.binomial
                             ? isodrop_product64_(law.trials, isodrop_close_logarithm64_(q, -law.p))
                             : isodrop_product64_(law.mean, -ISODROP_LOG2E_);
    const isodrop_search_ search = {
        isodrop_real64_((double)n.w[0], n.w[1]), isodrop_power64_(power, 1),
        law.binomial ? isodrop_product64_(law.p, isodrop_inverse64_(q)) : law.mean};
    return search;
}

/* Advances a search from step k to k + 1. Once rest <= term holds, it holds at all later steps. */
ISODROP_INLINE isodrop_search_ isodrop_search_on_(isodrop_search_ s, int binomial, double trials,
                                                  double k) {
    s.rest = isodrop_product64_(isodrop_minus64_(s.rest, s.term), k + 1);
    s.term = isodrop_product64_(
        s.term, binomial ? isodrop_product64_(isodrop_minus64_(trials, k), s.odds) : s.odds);
    return s;
}

/* One try by search. After rounding, the chances may sum to slightly less than 1, so that a few
 * uniform values match no count. Those tries are rejected. */
ISODROP_INLINE double isodrop_try_search_(isodrop_law_ law, isodrop_words n) {
    isodrop_search_ s = isodrop_search_of_(law, n);
    double k = 0;
    for (int step = 0; s.rest > s.term; step++) {
        if (step == ISODROP_SEARCH_STEPS_ - 1)
            return -1;
        s = isodrop_search_on_(s, law.binomial, law.trials, k);
        k += 1;
    }
    return k;
}

/* ---- Other means: Hormann's transformed rejection ---- */

/* The error of Stirling's formula for ln k!, which is n ln n - n + ln(2 pi) / 2 - ln k! with n = k
 * + 1/2. `inverse` is 1 / n. */
ISODROP_INLINE double isodrop_stirling_(double inverse) {
    ISODROP_COEFFICIENTS64_(c, STIRLING);
    const double square = isodrop_product64_(inverse, inverse);
    return isodrop_product64_(inverse, isodrop_horner64_(c, (int)(sizeof c / sizeof *c), square));
}

/* log2(sqrt(2 pi mean) * P(k)), where P(k) is the Poisson chance of k, given n = k + 1/2 and gap =
 * n - mean. No term of the sum is larger than the gap, so no digits are lost at a large mean. */
ISODROP_INLINE double isodrop_height_(double n, double mean, double gap) {
    const double inverse = isodrop_inverse64_(n);
    const double ratio = isodrop_close_logarithm64_(isodrop_product64_(mean, inverse),
                                                    isodrop_product64_(-gap, inverse));
    return isodrop_fma64_(
        n, ratio,
        isodrop_product64_(isodrop_minus64_(gap, -isodrop_stirling_(inverse)), ISODROP_LOG2E_));
}

/* The same for either law. A binomial chance is the product of two Poisson chances, those of the
 * successes and of the failures, divided by the Poisson chance of their sum. */
ISODROP_INLINE double isodrop_law_height_(isodrop_law_ law, double k) {
    const double n = isodrop_minus64_(k, -0.5), gap = isodrop_minus64_(n, law.mean);
    const double height = isodrop_height_(n, law.mean, gap);
    if (!law.binomial)
        return height;
    const double all = isodrop_minus64_(law.trials, -0.5);
    const double failures = isodrop_height_(
        isodrop_minus64_(all, k), isodrop_minus64_(all, law.mean), isodrop_minus64_(0.5, gap));
    return isodrop_fma64_(isodrop_stirling_(isodrop_inverse64_(all)), -ISODROP_LOG2E_,
                          isodrop_minus64_(height, -failures));
}

/* One try by transformed rejection. The "hat" is the curve that lies above the law's chances. */
ISODROP_INLINE double isodrop_try_hat_(isodrop_law_ law, isodrop_words n) {
    const double variance = law.binomial ? isodrop_fma64_(-law.mean, law.p, law.mean) : law.mean;
    const double spread = isodrop_product64_(variance, isodrop_inverse_root64_(variance));
    const double a = isodrop_fma64_(spread, 0.0628, -0.046), b = isodrop_fma64_(spread, 2.53, 1.25);
    /* The mean's whole part is added only after the floor. In the sum before it, a large mean would
     * leave few digits for the fraction. */
    const double whole = isodrop_floor_(law.mean);
    const double centre = isodrop_minus64_(isodrop_minus64_(law.mean, whole), -0.37);

    /* u is uniform in (-1/2, 1/2), and `edge` is its distance to the nearer end. */
    const double edge = isodrop_real64_((double)(int)(n.w[0] & 0x7fffffff), n.w[1]);
    const double size = isodrop_minus64_(0.5, edge), u = n.w[0] >> 31 ? -size : size;
    const double slope = isodrop_fma64_(2 * a, isodrop_inverse64_(edge), b);
    const double k = isodrop_minus64_(whole, -isodrop_floor_(isodrop_fma64_(slope, u, centre)));
    const double v = isodrop_product64_(isodrop_real64_((double)n.w[2], n.w[3]),
                                        isodrop_fma64_(spread, 2.83, 1.5));
    if ((edge >= 0.07) & (v <= isodrop_fma64_(spread, 2.59, -4.25)))
        return k;
    if ((k < 0) | (law.binomial & (k > law.trials)))
        return -1;

    const double height = isodrop_law_height_(law, k), square = isodrop_product64_(edge, edge);
    const double chance = isodrop_power64_(height < -1000 ? -1000 : height, 1);
    return isodrop_product64_(v, square) <= isodrop_product64_(chance, isodrop_fma64_(b, square, a))
               ? k
               : -1;
}

/* The count, or -1 for bad parameters. */
ISODROP_INLINE double isodrop_next_count_(isodrop_stream *s, int binomial, double a, double p) {
    if (!isodrop_is_law_(binomial, a, p))
        return -1;
    const isodrop_law_ law = isodrop_law_of_(binomial, a, p);
    /* The first block is drawn before the loops. There all threads of a GPU still have the same
     * Philox key, so they share its round keys. */
    isodrop_words n = isodrop_next_words_(s, 4);
    double k;
    if (law.mean < (int)ISODROP_SEARCH_BELOW_) {
        while ((k = isodrop_try_search_(law, n)) < 0)
            n = isodrop_next_words_(s, 4);
    } else {
        while ((k = isodrop_try_hat_(law, n)) < 0)
            n = isodrop_next_words_(s, 4);
    }
    return isodrop_successes_(binomial, a, p, k);
}

#endif
