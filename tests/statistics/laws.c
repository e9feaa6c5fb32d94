/* The samplers against their exact laws. Every backend gives the reference's bits, so one is
 * enough. These tests would show a fault in the definition itself. */
#include "fit.h"

#include "../support/exact.h"

#include <float.h>
#include <isodrop/streams.h>
#include <math.h>
#include <string.h>

static const double PI = 3.14159265358979323846;

/* The parameters are alpha and scale, a and b, the rate, or the trials and p. */
typedef struct law {
    call_op op;
    int dtype;
    double first, second;
} law;

/* Results that are not negative have the order of their bit patterns, which are their ranks here.
 * A float stands for all the reals that round to it. */
static long double chance_up_to(const law *l, uint64_t rank) {
    if (l->op == OP_POISSON)
        return exact_poisson_up_to(l->first, rank);
    if (l->op == OP_BINOMIAL)
        return exact_binomial_up_to(l->first, l->second, rank);
    const long double next = ref_decode(l->dtype, rank + 1);
    const long double x = (ref_decode(l->dtype, rank) + next) / 2;
    const double first = ref_computed(l->dtype, l->first),
                 second = ref_computed(l->dtype, l->second);
    if (rank == 0) /* no result is 0, and no beta is 1 */
        return 0;
    if (l->op == OP_GAMMA)
        return exact_gamma_below(first, x / second);
    return next >= 1 ? 1 : exact_beta_below(first, second, x);
}

static uint64_t highest_rank(const law *l) {
    if (l->op == OP_POISSON || l->op == OP_BINOMIAL)
        return l->op == OP_POISSON ? (uint64_t)1 << 52 : (uint64_t)l->first;
    return ref_encode(l->dtype, l->op == OP_BETA ? 1 : INFINITY) - 1;
}

enum { EVEN_BINS = 64, TAIL_BINS = 30, MOST_BINS = EVEN_BINS + 2 * TAIL_BINS };

typedef struct binning {
    size_t count;
    uint64_t last[MOST_BINS]; /* the highest rank in each bin */
    double chance[MOST_BINS];
} binning;

/* Equal shares in the middle, and shares that halve towards each end. */
static long double share_below_edge(int edge) {
    const int from_top = MOST_BINS - edge;
    if (edge <= TAIL_BINS)
        return ldexpl(1.0L / EVEN_BINS, edge - TAIL_BINS - 1);
    return from_top <= TAIL_BINS ? 1 - ldexpl(1.0L / EVEN_BINS, from_top - TAIL_BINS - 1)
                                 : (long double)(edge - TAIL_BINS) / EVEN_BINS;
}

/* Each bin expects 20 samples or more. */
static binning bins_of(const law *l, double samples) {
    binning bins = {0};
    const long double least = 20 / samples;
    long double below = 0;
    uint64_t start = 0;
    for (int edge = 1; edge < MOST_BINS; edge++) {
        const long double share = share_below_edge(edge);
        if (share < below + least)
            continue;
        uint64_t lo = start, hi = highest_rank(l);
        while (lo < hi) {
            const uint64_t middle = lo + (hi - lo) / 2;
            if (chance_up_to(l, middle) < share)
                lo = middle + 1;
            else
                hi = middle;
        }
        long double up_to = chance_up_to(l, lo);
        if (1 - up_to < least && lo > start) /* the last value has a large share of its own */
            up_to = chance_up_to(l, --lo);
        if (1 - up_to < least || up_to - below < least)
            continue;
        bins.last[bins.count] = lo;
        bins.chance[bins.count++] = (double)(up_to - below);
        below = up_to;
        start = lo + 1;
    }
    bins.last[bins.count] = highest_rank(l);
    bins.chance[bins.count++] = (double)(1 - below);
    return bins;
}

/* The host's memory is the target's, and holds the sample until the next one. */
static const void *sample_of(test_target *target, const law *l, int round) {
    const call_form form = {l->op, .a = l->first, .b = l->second, .p = l->second,
                            .count = l->op == OP_BINOMIAL ? (int64_t)l->first : 0};
    const int64_t n = fit_size();
    api_call call = call_of(&form, l->dtype, 1, &n);
    uint64_t mixed = ref_encode(ISODROP_F64, l->first) + 3 * ref_encode(ISODROP_F64, l->second);
    call.draw = isodrop_at(random_next(&mixed) + (uint64_t)l->dtype, (uint64_t)round, 0);
    call.tensor[ROLE_OUT].data = target_arena(target, (size_t)n * sizeof(double));
    assert_ok(call_invoke(target->context, &call));
    return call.tensor[ROLE_OUT].data;
}

static void expect_law(test_target *target, law l) {
    if (LDBL_MANT_DIG < 64)
        skip();
    if (!sampled(6))
        return;
    const int64_t n = fit_size();
    const binning bins = bins_of(&l, (double)n * fit_rounds());
    int64_t counts[MOST_BINS] = {0};
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (int round = 0; round < fit_rounds(); round++) {
        const void *found = sample_of(target, &l, round);
        for (int64_t i = 0; i < n; i++) {
            const uint64_t rank = ref_load(l.dtype, found, i);
            size_t bin = 0;
            for (size_t step = 64; step > 0; step /= 2)
                bin += bin + step < bins.count && bins.last[bin + step - 1] < rank ? step : 0;
            counts[bin]++;
            lowest = rank < lowest ? rank : lowest;
            highest = rank > highest ? rank : highest;
        }
    }
    assert_true(highest <= highest_rank(&l) && (lowest > 0 || !ref_is_float(l.dtype)));
    expect_fit(counts, bins.chance, bins.count, "%s, %s, %.17g, %.17g, in %zu bins",
               call_name(l.op), type_name(l.dtype), l.first, l.second, bins.count);
}

/* The first two are in closed form. The others compare the methods on either side of a limit. */
static void the_exact_laws_are_right(test_target *target) {
    (void)target;
    if (LDBL_MANT_DIG < 64)
        skip();
    for (int i = 1; i < 20; i++) {
        const long double x = i / 20.0L, z = (i - 10) / 2.0L, at = 1e6L + 1e3L * z,
                          above = 1 + 1e-15L;
        const long double errors[] = {
            exact_gamma_below(0.5, 9 * x) - erfl(sqrtl(9 * x)),
            exact_beta_below(0.5, 0.5, x) - asinl(sqrtl(x)) / asinl(1),
            exact_gamma_below(1e6L, at) - exact_gamma_below(1e6L * above, at),
            exact_beta_below(1e6L, 3e6L, at / 4e6L) -
                exact_beta_below(1e6L * above, 3e6L, at / 4e6L),
            exact_beta_below(3, 1e10L, i * 1e-10L) - exact_beta_below(3, 1e10L * above, i * 1e-10L),
            exact_poisson_up_to(1e3L, 990 + i) - exact_poisson_up_to(1e3L, 989 + i) -
                expl(exact_log_poisson(1e3L, 990 + i)),
            exact_binomial_up_to(20, 0.25, i) - exact_binomial_up_to(20, 0.25, i - 1) -
                expl(exact_log_binomial(20, 0.25, i))};
        for (size_t e = 0; e < LENGTH(errors); e++)
            assert_true(fabsl(errors[e]) < 1e-6L);
    }
}

/* ---- Gamma and beta ---- */

static void gamma_fits_its_law(test_target *target) {
    static const double shapes[] = {1e-5, 0.002, 0.05, 0.5, 1 - 0x1p-24, 1,
                                    1.3,  4,     100,  1e5, 1e9,         1e12};
    for (size_t i = 0; i < 2 * LENGTH(shapes); i++)
        expect_law(target, (law){OP_GAMMA, ISODROP_F32 + (int)(i % 2), shapes[i / 2], 1});
    static const law others[] = {
        {OP_GAMMA, ISODROP_F64, 1e20, 0.3},    {OP_GAMMA, ISODROP_F64, 1e28, 1},
        {OP_GAMMA, ISODROP_F64, 0.001, 1e300}, {OP_GAMMA, ISODROP_F32, 0.01, 1e30},
        {OP_GAMMA, ISODROP_F32, 2.5, FLT_MIN}, {OP_GAMMA, ISODROP_F16, 0.1, 3},
        {OP_GAMMA, ISODROP_BF16, 7, 0.3}};
    for (size_t i = 0; i < LENGTH(others); i++)
        expect_law(target, others[i]);
}

/* webppl#132: such values underflowed, and became NaN further on. */
static void most_gammas_of_a_small_shape_are_tiny(test_target *target) {
    const double *found = sample_of(target, &(law){OP_GAMMA, ISODROP_F64, 0.002, 1}, 0);
    int64_t counts[2] = {0};
    for (int64_t i = 0; i < fit_size(); i++) {
        assert_true(found[i] > 0);
        counts[found[i] < 1e-30]++;
    }
    expect_fit(counts, (const double[]){0.128, 0.872}, 2, "gammas below 1e-30");
}

static void beta_fits_its_law(test_target *target) {
    static const double shapes[][2] = {
        {1e-30, 3e-30}, {1e-5, 2e-5}, {0.002, 0.01},    {0.5, 0.5}, {0.001, 5},
        {7, 0.05},      {1, 1},       {1 - 0x1p-24, 1}, {2, 5},     {300, 20},
        {1e5, 3e5},     {0.3, 1e6},   {2.5, 1e25},      {0.1, 1e37}};
    for (size_t i = 0; i < 2 * LENGTH(shapes); i++)
        expect_law(target,
                   (law){OP_BETA, ISODROP_F32 + (int)(i % 2), shapes[i / 2][0], shapes[i / 2][1]});
    static const law others[] = {{OP_BETA, ISODROP_F64, DBL_TRUE_MIN, 3 * DBL_TRUE_MIN},
                                 {OP_BETA, ISODROP_F32, 0x1p-148, 0x1p-149},
                                 {OP_BETA, ISODROP_F64, 1e20, 3e20},
                                 {OP_BETA, ISODROP_F64, 1e11, 4},
                                 {OP_BETA, ISODROP_F64, 3, 1e300},
                                 {OP_BETA, ISODROP_F16, 0.2, 0.3},
                                 {OP_BETA, ISODROP_BF16, 2, 3}};
    for (size_t i = 0; i < LENGTH(others); i++)
        expect_law(target, others[i]);
}

/* ---- Counts ---- */

static void poisson_fits_its_law(test_target *target) {
    static const double rates[] = {0.005, 0.3, 1,   5,      16 - 0x1p-49, 16,   16.63,  23.9,
                                   50,    900, 1e5, 0x1p24, 1e10,         1e13, 0x1p50, 0x1p51};
    for (size_t i = 0; i < LENGTH(rates); i++)
        expect_law(target, (law){OP_POISSON, ISODROP_I64, rates[i], 0});
}

static void binomial_fits_its_law(test_target *target) {
    static const double pairs[][2] = {{1, 0.3},        {2, 0.5},          {5, 0.999},
                                      {31, 0.5},       {32, 0.5},         {32, 0.5 + 0x1p-53},
                                      {33, 0.49},      {40, 0.6},         {53, 0.3},
                                      {52, 0.3},       {1000, 0.0159},    {1000, 0.016},
                                      {1000, 0.984},   {1000, 0.985},     {1e5, 0.37},
                                      {1e9, 1e-8},     {1e12, 0.9},       {0x1p51, 1e-17},
                                      {0x1p51, 7e-15}, {0x1p51, 0x1p-47}, {0x1p51, 1 - 0x1p-50},
                                      {0x1p51, 1e-6},  {0x1p51, 0.5},     {0x1p51 - 1, 0.7}};
    for (size_t i = 0; i < LENGTH(pairs); i++)
        expect_law(target, (law){OP_BINOMIAL, ISODROP_I64, pairs[i][0], pairs[i][1]});
}

static void counts_that_are_all_but_certain(test_target *target) {
    static const law laws[] = {
        {OP_POISSON, ISODROP_I64, 0, 0},       {OP_POISSON, ISODROP_I64, 1e-15, 0},
        {OP_BINOMIAL, ISODROP_I64, 0, 0.5},    {OP_BINOMIAL, ISODROP_I64, 0x1p51, 1e-30},
        {OP_BINOMIAL, ISODROP_I64, 0x1p51, 1}, {OP_BINOMIAL, ISODROP_I64, 3, 1 - 0x1p-53}};
    for (const law *l = laws; l < laws + LENGTH(laws); l++) {
        const int64_t *found = sample_of(target, l, 0),
                      expected = l->second > 0.5 ? (int64_t)l->first : 0;
        for (int64_t i = 0; i < fit_size(); i++)
            assert_int_equal(found[i], expected);
    }
}

/* numpy#31986: the variance was too high at large rates. A count that is made from too few digits
 * also misses some remainders, which bins as wide as those above cannot show. */
static void large_counts_have_their_variance_and_all_their_digits(test_target *target) {
    static const law laws[] = {
        {OP_POISSON, ISODROP_I64, 900, 0},       {OP_POISSON, ISODROP_I64, 0x1p24, 0},
        {OP_POISSON, ISODROP_I64, 0x1p51, 0},    {OP_POISSON, ISODROP_I64, 2e15 + 0.25, 0},
        {OP_BINOMIAL, ISODROP_I64, 0x1p51, 0.5}, {OP_BINOMIAL, ISODROP_I64, 0x1p51 - 1, 0.7}};
    static const int moduli[] = {2, 15, 256, 1000};
    for (const law *l = laws; l < laws + LENGTH(laws); l++) {
        const double mean = l->op == OP_POISSON ? l->first : l->first * l->second;
        const double variance = mean * (1 - l->second), n = (double)fit_size() * fit_rounds();
        int64_t(*remainders)[1000] = (void *)fit_counts(LENGTH(moduli) * 1000);
        double sum = 0, squares = 0;
        for (int round = 0; round < fit_rounds(); round++) {
            const int64_t *found = sample_of(target, l, ~round);
            for (int64_t i = 0; i < fit_size(); i++) {
                sum += (double)found[i] - mean;
                squares += ((double)found[i] - mean) * ((double)found[i] - mean);
                for (size_t m = 0; m < LENGTH(moduli); m++)
                    remainders[m][found[i] % moduli[m]]++;
            }
        }
        expect_deviate(sum / sqrt(n * variance), "mean %g", mean);
        expect_deviate((squares / n / variance - 1) / sqrt(2 / n), "variance at the mean %g", mean);
        for (size_t m = 0; m < LENGTH(moduli) && moduli[m] < sqrt(variance); m++)
            expect_fit(remainders[m], NULL, (size_t)moduli[m], "mean %g, modulo %d", mean,
                       moduli[m]);
    }
}

/* ---- The simple values of a stream ---- */

enum { SIDE = 16 };

/* Its cell in a grid on the unit square. */
static size_t cell_of(double u, double v) {
    assert_true(u >= 0 && u <= 1 && v >= 0 && v <= 1);
    return (size_t)(fmin(floor(u * SIDE), SIDE - 1) * SIDE + fmin(floor(v * SIDE), SIDE - 1));
}

static double normal_below(double z) {
    return erfc(-z / sqrt(2)) / 2;
}

/* On a sphere, the height and the angle are uniform and independent. */
static void directions_are_even(test_target *target) {
    (void)target;
    for (int wide = 0; wide < 2; wide++) {
        int64_t counts[SIDE * SIDE] = {0};
        isodrop_stream s = isodrop_stream_at((isodrop_key){1, 0, 0}, (uint64_t)wide);
        for (int64_t i = 0; i < fit_size() * fit_rounds(); i++) {
            double v[3];
            float narrow[3];
            if (wide)
                isodrop_next_direction_f64(&s, v);
            else
                isodrop_next_direction_f32(&s, narrow);
            for (int axis = 0; axis < 3 && !wide; axis++)
                v[axis] = narrow[axis];
            const double length = sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
            assert_true(fabs(length - 1) <= 4 * (wide ? DBL_EPSILON : FLT_EPSILON));
            counts[cell_of((v[2] + 1) / 2, (atan2(v[1], v[0]) / PI + 1) / 2)]++;
        }
        expect_fit(counts, NULL, SIDE * SIDE, "directions, %s", wide ? "f64" : "f32");
    }
}

/* Each value is made uniform by its own law, and paired with the one before it. */
static void successive_values_are_independent(test_target *target) {
    enum { KINDS = 11 };
    int64_t(*counts)[SIDE * SIDE] = (void *)fit_counts(KINDS * SIDE * SIDE);
    (void)target;
    for (int64_t i = 0; i < fit_size() * fit_rounds(); i++) {
        const isodrop_key key = {2, 0, 0};
        isodrop_stream s = isodrop_stream_at(key, (uint64_t)i);
        isodrop_stream childs = isodrop_stream_at(isodrop_child(key, (uint64_t)i), 0);
        double u[KINDS + 1], z[2];
        u[0] = isodrop_next_uniform_f64(&childs);
        u[1] = isodrop_next_uniform_f32(&s);
        u[2] = ref_word(key, (uint64_t)i, 0) * 0x1p-32;
        u[3] = isodrop_next_uniform_f64(&s);
        u[4] = exp(-(double)isodrop_next_exponential_f32(&s));
        u[5] = exp(-isodrop_next_exponential_f64(&s));
        u[6] = normal_below(isodrop_next_normal_f32(&s));
        isodrop_next_normal_pair_f64(&s, z);
        u[7] = normal_below(z[0]);
        u[8] = normal_below(z[1]);
        u[9] = exp(-isodrop_next_gamma_f64(&s, 1));
        u[10] = ((double)isodrop_next_below(&s, 3 * SIDE) + 0.5) / (3 * SIDE);
        u[11] = (double)isodrop_next_below(&s, 0xc000000000000000) / 0x3p62;
        for (int kind = 0; kind < KINDS; kind++)
            counts[kind][cell_of(u[kind], u[kind + 1])]++;
    }
    for (int kind = 0; kind < KINDS; kind++)
        expect_fit(counts[kind], NULL, SIDE * SIDE, "values %d and %d of an element", kind,
                   kind + 1);
}

/* ---- Choices ---- */

/* One row of logits, repeated. With row keys, those are the seeds 0, 1, 2 and so on. */
static const int32_t *choices_from(test_target *target, const double *logits, int64_t n,
                                   double temperature, bool with_keys, int round) {
    const int64_t rows = fit_size();
    isodrop_key *keys = target_arena(target, (size_t)rows * (sizeof *keys + sizeof(int32_t)));
    for (int64_t row = 0; row < rows; row++)
        keys[row] = (isodrop_key){(uint64_t)row, 0, 0};
    const isodrop_draw draw = isodrop_at((uint64_t)n, (uint64_t)round, 0);
    const isodrop_tensor in = isodrop_matrix(logits, ISODROP_F64, rows, n, 0);
    const isodrop_tensor out = isodrop_vector(keys + rows, ISODROP_I32, rows);
    assert_ok(isodrop_categorical(target->context, &draw, with_keys ? keys : NULL, temperature,
                                  NULL, &in, &out, NULL));
    return out.data;
}

static void choices_follow_the_softmax(test_target *target) {
    enum { MOST = 50 };
    static const struct {
        int n;
        double start, step, temperature;
    } rows[] = {{2, 0, -5, 1},
                {7, -1, 0.5, 0.7},
                {MOST, 3, -0.2, 4},
                {5, 1e9, 1, 1},
                {9, 0, 1e30, INFINITY}};
    for (size_t i = 0; i < 2 * LENGTH(rows); i++) {
        const int n = rows[i / 2].n;
        const double temperature = rows[i / 2].temperature;
        double logits[MOST], chances[MOST], sum = 0;
        int64_t counts[MOST] = {0};
        for (int k = 0; k < n; k++) {
            logits[k] = rows[i / 2].start + k * rows[i / 2].step;
            sum += chances[k] = exp(k * rows[i / 2].step / temperature);
        }
        for (int k = 0; k < n; k++)
            chances[k] /= sum;
        for (int round = 0; round < fit_rounds(); round++) {
            const int32_t *found = choices_from(target, logits, n, temperature, i % 2, round);
            for (int64_t row = 0; row < fit_size(); row++) {
                assert_in_range(found[row], 0, n - 1);
                counts[found[row]]++;
            }
        }
        expect_fit(counts, chances, (size_t)n, "choices of %d%s", n,
                   i % 2 ? ", with row keys" : "");
    }
}

/* vllm#50440: rows that shared a seed shared their noise. */
static void equal_rows_choose_independently(test_target *target) {
    const double logits[SIDE] = {0};
    for (int with_keys = 0; with_keys < 2; with_keys++) {
        int64_t counts[SIDE * SIDE] = {0};
        for (int round = 0; round < fit_rounds(); round++) {
            const int32_t *found = choices_from(target, logits, SIDE, 1, with_keys, round);
            for (int64_t row = 0; row < fit_size(); row += 2)
                counts[cell_of(found[row] / (double)SIDE, found[row + 1] / (double)SIDE)]++;
        }
        expect_fit(counts, NULL, SIDE * SIDE, "pairs of rows%s",
                   with_keys ? ", with row keys" : "");
    }
}

const test_entry law_tests[] = {
    TEST(the_exact_laws_are_right, ON_HOST),
    TEST(gamma_fits_its_law, ON_HOST),
    TEST(most_gammas_of_a_small_shape_are_tiny, ON_HOST),
    TEST(beta_fits_its_law, ON_HOST),
    TEST(poisson_fits_its_law, ON_HOST),
    TEST(binomial_fits_its_law, ON_HOST),
    TEST(counts_that_are_all_but_certain, ON_HOST),
    TEST(large_counts_have_their_variance_and_all_their_digits, ON_HOST),
    TEST(directions_are_even, ON_HOST),
    TEST(successive_values_are_independent, ON_HOST),
    TEST(choices_follow_the_softmax, ON_HOST),
    TEST(equal_rows_choose_independently, ON_HOST),
    {0},
};
