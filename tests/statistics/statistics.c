/* Seeded, so they give one answer for ever. Each statistic must lie within five standard deviations
 * of its mean, on either side: numbers that are too even are also wrong. */
#include "../runner/suite.h"

#include <isodrop/philox.h>
#include <math.h>

enum { N = 1 << 18, BINS = 256, DEVIATIONS = 5 };

static void assert_share(double count, double share, const char *what) {
    if (!(fabs(count - N * share) <= DEVIATIONS * sqrt(N * share * (1 - share))))
        fail_msg("%s: %.0f of %d, against a share of %g", what, count, N, share);
}

/* Chi-square against equal bins, as a normal deviate, by Wilson and Hilferty's cube root. */
static double unevenness(const int *counts, int bins) {
    const double expected = (double)N / bins, freedom = bins - 1, variance = 2 / (9 * freedom);
    double sum = 0;
    for (int i = 0; i < bins; i++)
        sum += (counts[i] - expected) * (counts[i] - expected) / expected;
    return (cbrt(sum / freedom) - (1 - variance)) / sqrt(variance);
}

static void assert_even(const int *counts, int bins, const char *what) {
    if (!(fabs(unevenness(counts, bins)) <= DEVIATIONS))
        fail_msg("%s: chi-square is %.1f deviations out", what, unevenness(counts, bins));
}

/* The worst of the joint distributions of a nibble of a with the same nibble of b. */
static double dependence(const uint32_t *a, const uint32_t *b) {
    double worst = 0;
    for (int shift = 0; shift < 32; shift += 4) {
        int counts[BINS] = {0};
        for (int i = 0; i < N; i++)
            counts[(a[i] >> shift & 15) << 4 | (b[i] >> shift & 15)]++;
        worst = fmax(worst, fabs(unevenness(counts, BINS)));
    }
    return worst;
}

static const uint32_t *words_at(test_target *target, isodrop_draw draw) {
    const isodrop_tensor out =
        isodrop_vector(target_arena(target, N * sizeof(uint32_t)), ISODROP_U32, N);
    assert_ok(isodrop_bits(target->context, &draw, &out));
    return fetch(target, &out);
}

static void keep_rates(test_target *target) {
    static const double shares[] = {0, 0.001, 0.1, 0.25, 0.5, 0.9, 0.999, 1};
    const isodrop_tensor mask = blank_vector(target, ISODROP_U8, N);
    for (size_t i = 0; i < LENGTH(shares); i++) {
        const isodrop_draw draw = isodrop_at(1, i, 0);
        assert_ok(isodrop_mask(target->context, &draw, shares[i], &mask));
        const uint8_t *kept = fetch(target, &mask);
        int count = 0;
        for (int e = 0; e < N; e++)
            count += kept[e];
        assert_share(count, 1 - shares[i], "kept");
    }
}

static void uniform_floats_are_even(test_target *target) {
    for (int dtype = ISODROP_F32; dtype <= ISODROP_F64; dtype++) {
        const isodrop_draw draw = isodrop_at(2, (uint64_t)dtype, 0);
        const isodrop_tensor out = blank_vector(target, dtype, N);
        assert_ok(isodrop_uniform(target->context, &draw, 0, 1, &out));
        const void *found = fetch(target, &out);
        int first_digits[BINS] = {0}, last_digits[BINS] = {0};
        for (int i = 0; i < N; i++) {
            const double u = ref_decode(dtype, ref_load(dtype, found, i));
            assert_true(u >= 0 && u < 1);
            first_digits[(int)(u * BINS)]++;
            last_digits[(uint64_t)ldexp(u, dtype == ISODROP_F64 ? 53 : 24) % BINS]++;
        }
        assert_even(first_digits, BINS, "first digits");
        assert_even(last_digits, BINS, "last digits");
    }
}

/* Rounding to 16 bits gives the first value half a share, and the last one and a half. */
static void ends_of_a_16_bit_range(test_target *target) {
    enum { VALUES = 8 };
    for (int dtype = ISODROP_F16; dtype <= ISODROP_BF16; dtype++) {
        const isodrop_draw draw = isodrop_at(3, (uint64_t)dtype, 0);
        const isodrop_tensor out = blank_vector(target, dtype, N);
        const uint64_t one = ref_encode(dtype, 1);
        assert_ok(
            isodrop_uniform(target->context, &draw, 1, ref_decode(dtype, one + VALUES), &out));
        const uint16_t *found = fetch(target, &out);
        int counts[VALUES] = {0};
        for (int i = 0; i < N; i++) {
            assert_in_range(found[i], one, one + VALUES - 1);
            counts[found[i] - one]++;
        }
        for (int i = 0; i < VALUES; i++)
            assert_share(counts[i], (1 - 0.5 * (i == 0) + 0.5 * (i == VALUES - 1)) / VALUES,
                         "value");
    }
}

/* Spans of 3 * 2^k, where a remainder or too few words would favour some values twofold. */
static void uniform_integers_are_even(test_target *target) {
    static const int64_t spans[] = {192, (int64_t)3 << 30, (int64_t)3 << 61};
    enum { PARTS = 192 };
    const isodrop_tensor out = blank_vector(target, ISODROP_I64, N);
    for (size_t i = 0; i < LENGTH(spans); i++) {
        const isodrop_draw draw = isodrop_at(4, i, 0);
        assert_ok(isodrop_uniform_int(target->context, &draw, 0, spans[i], &out));
        const int64_t *found = fetch(target, &out);
        int quotients[PARTS] = {0}, remainders[PARTS] = {0};
        for (int e = 0; e < N; e++) {
            assert_in_range(found[e], 0, spans[i] - 1);
            quotients[found[e] / (spans[i] / PARTS)]++;
            remainders[found[e] % PARTS]++;
        }
        assert_even(quotients, PARTS, "quotients");
        assert_even(remainders, PARTS, "remainders");
    }
}

static void streams_are_independent(test_target *target) {
    const uint64_t high = (uint64_t)1 << 32, top = (uint64_t)1 << 63;
    const isodrop_draw draws[] = {
        isodrop_at(0, 0, 0),    isodrop_at(1, 0, 0),    isodrop_at(2, 0, 0),
        isodrop_at(high, 0, 0), isodrop_at(top, 0, 0),  isodrop_at(0, 1, 0),
        isodrop_at(0, 2, 0),    isodrop_at(0, high, 0), isodrop_at(0, top, 0),
        isodrop_at(1, 1, 0),    isodrop_at(0, 0, N),    isodrop_at(0, 0, 4 * high)};
    const uint32_t *words[LENGTH(draws)];
    for (size_t i = 0; i < LENGTH(draws); i++) {
        words[i] = words_at(target, draws[i]);
        for (size_t j = 0; j < i; j++)
            if (sampled(8) && !(dependence(words[i], words[j]) <= DEVIATIONS))
                fail_msg("draws %zu and %zu depend on each other", j, i);
    }
}

static void neighbours_are_independent(test_target *target) {
    static const uint64_t lags[] = {1, 2, 3, 4, 32, 1024};
    const uint32_t *words = words_at(target, isodrop_at(5, 0, 0));
    for (size_t i = 0; i < LENGTH(lags); i++)
        assert_true(dependence(words, words_at(target, isodrop_at(5, 0, lags[i]))) <= DEVIATIONS);
    assert_true(dependence(words, words) > 100); /* the measure does see dependence */
}

static void the_four_words_are_independent(test_target *target) {
    (void)target;
    uint32_t(*words)[N] = host_blank(4 * sizeof *words);
    for (int k = 0; k < 4; k++) {
        for (uint64_t i = 0; i < N; i++)
            words[k][i] = isodrop_word((isodrop_key){6, 0, 0}, i, k);
        for (int other = 0; other < k; other++)
            assert_true(dependence(words[k], words[other]) <= DEVIATIONS);
    }
}

/* ---- Distributions ---- */

static double normal_below(double z) {
    return erfc(-z / sqrt(2)) / 2;
}

/* The share of a distribution that lies below x. */
static double share_below(const call_form *form, double x) {
    if (form->op == OP_UNIFORM)
        return x;
    if (form->op == OP_EXPONENTIAL)
        return -expm1(-x / form->mean);
    const double below =
        normal_below(((form->op == OP_LOG_NORMAL ? log(x) : x) - form->mean) / form->std);
    if (form->op != OP_TRUNCATED_NORMAL)
        return below;
    const double lo = normal_below((form->lo - form->mean) / form->std);
    return (below - lo) / (normal_below((form->hi - form->mean) / form->std) - lo);
}

static const call_form unit_uniform = {OP_UNIFORM, .lo = 0, .hi = 1};
static const call_form distributions[] = {
    {OP_NORMAL, .mean = -3, .std = 2},
    {OP_LOG_NORMAL, .mean = 0.5, .std = 1.5},
    {OP_EXPONENTIAL, .mean = 0.3},
    {OP_TRUNCATED_NORMAL, .std = 0.02, .lo = -0.04, .hi = 0.04},
    {OP_TRUNCATED_NORMAL, .mean = 1, .std = 2, .lo = -INFINITY, .hi = -7},
    {OP_TRUNCATED_NORMAL, .std = 1, .lo = -INFINITY, .hi = INFINITY},
};

/* Draws `count` values, and gives each as its share_below times 2^32: even words, if all is well.
 */
static const uint32_t *levels_of(test_target *target, const call_form *form, int dtype,
                                 isodrop_draw draw, int64_t count) {
    api_call call = call_of(form, dtype, 1, &count);
    call.draw = draw;
    call.tensor[ROLE_OUT].data = target_arena(target, (size_t)count * ref_size(dtype));
    assert_ok(call_invoke(target->context, &call));
    const void *found = fetch(target, &call.tensor[ROLE_OUT]);
    uint32_t *levels = host_blank((size_t)count * sizeof *levels);
    for (int64_t i = 0; i < count; i++) {
        const double share = share_below(form, ref_decode(dtype, ref_load(dtype, found, i)));
        assert_true(share >= 0 && share <= 1);
        levels[i] = (uint32_t)fmin(ldexp(share, 32), UINT32_MAX);
    }
    return levels;
}

static void distributions_fit_to_their_tails(test_target *target) {
    for (size_t i = 0; i < 2 * LENGTH(distributions); i++) {
        if (!sampled(4))
            continue;
        const uint32_t *levels = levels_of(target, &distributions[i / 2], ISODROP_F32 + (int)i % 2,
                                           isodrop_at(7, i, i), N);
        int counts[BINS] = {0};
        for (int e = 0; e < N; e++)
            counts[levels[e] >> 24]++;
        assert_even(counts, BINS, call_name(distributions[i / 2].op));
        for (int depth = 9; depth <= 13; depth += 2) {
            int low = 0, high = 0;
            for (int e = 0; e < N; e++) {
                low += levels[e] >> (32 - depth) == 0;
                high += ~levels[e] >> (32 - depth) == 0;
            }
            assert_share(low, ldexp(1, -depth), "the lower tail");
            assert_share(high, ldexp(1, -depth), "the upper tail");
        }
    }
}

/* The two of a pair share a radius, which is no dependence if the method is right. */
static void neighbouring_normals_are_independent(test_target *target) {
    enum { BLOCK = 4 };
    const uint32_t *levels =
        levels_of(target, distributions, ISODROP_F64, isodrop_at(8, 0, 0), BLOCK * N);
    uint32_t(*entries)[N] = host_blank(BLOCK * sizeof *entries);
    for (int entry = 0; entry < BLOCK; entry++) {
        for (int i = 0; i < N; i++)
            entries[entry][i] = levels[BLOCK * i + entry];
        for (int other = 0; other < entry; other++)
            assert_true(dependence(entries[entry], entries[other]) <= DEVIATIONS);
    }
}

/* A Metropolis step takes one normal and then one uniform from a generator, so the uniform has the
 * position of the normal's partner. This holds each half of a pair against both positions. */
static void a_normal_and_the_next_uniform_are_independent(test_target *target) {
    uint32_t(*steps)[N] = host_blank(2 * sizeof *steps);
    const isodrop_draw draw = isodrop_at(9, 0, 0);
    const uint32_t *normals = levels_of(target, distributions, ISODROP_F64, draw, 2 * N + 2);
    const uint32_t *uniforms = levels_of(target, &unit_uniform, ISODROP_F64, draw, 2 * N + 2);
    for (int first = 0; first < 2; first++)
        for (int lag = 0; lag < 2; lag++) {
            for (int i = 0; i < N; i++) {
                steps[0][i] = normals[2 * i + first];
                steps[1][i] = uniforms[2 * i + (first ^ lag)];
            }
            assert_true(dependence(steps[0], steps[1]) <= DEVIATIONS);
        }
}

const test_entry statistics_tests[] = {
    TEST(keep_rates, ON_BACKENDS),
    TEST(uniform_floats_are_even, ON_BACKENDS),
    TEST(ends_of_a_16_bit_range, ON_BACKENDS),
    TEST(uniform_integers_are_even, ON_BACKENDS),
    TEST(streams_are_independent, ON_BACKENDS),
    TEST(neighbours_are_independent, ON_BACKENDS),
    TEST(distributions_fit_to_their_tails, ON_BACKENDS),
    TEST(neighbouring_normals_are_independent, ON_BACKENDS),
    TEST(a_normal_and_the_next_uniform_are_independent, ON_BACKENDS),
    TEST(the_four_words_are_independent, ON_HOST),
    {0},
};
