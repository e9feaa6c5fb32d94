/* The distributions against the C library's long double functions. The reference shares the
 * library's polynomials, so only these tests would show a wrong one. */
#include "../statistics/fit.h"

#include <float.h>
#include <isodrop/streams.h>
#include <math.h>

static const long double PI = 3.14159265358979323846264338327950288L;

/* The worst errors met. A pair's is in steps of the type at 1, as a share of its radius. */
typedef struct errors {
    double depth, pair, quantile;
} errors;

static double step_at_1(int dtype) {
    return dtype == ISODROP_F64 ? DBL_EPSILON : FLT_EPSILON;
}

static double ulps(int dtype, double found, long double exact) {
    return (double)(fabsl(found - exact) / ldexpl(step_at_1(dtype), ilogbl(exact)));
}

/* Keeps a NaN, which fmax would drop. */
static void note(double *worst, double error) {
    *worst = error > *worst || isnan(error) ? error : *worst;
}

static long double share_of(long double number) {
    return ldexpl(number + 0.5L, -64);
}

/* -ln of a number's share. */
static long double exact_depth(uint64_t number) {
    return number >> 63 ? -log1pl(-share_of(~number)) : -logl(share_of(number));
}

static double pair_error(int dtype, double found, uint64_t a, uint64_t b, int entry) {
    const long double radius = sqrtl(2 * exact_depth(a)), angle = PI * share_of((int64_t)(b << 1));
    const long double exact = (b >> 63 ? -radius : radius) * (entry ? cosl(angle) : sinl(angle));
    return (double)(fabsl(found - exact) / radius / step_at_1(dtype));
}

/* Newton's method from the value found. erf keeps its digits near 0, and erfc in the tails. */
static double quantile_error(int dtype, double found, uint64_t number) {
    const bool upper = number >> 63;
    const uint64_t outside = upper ? ~number : number, inside = INT64_MAX - outside;
    long double z = fabs(found);
    for (int step = 0; step < 2; step++) {
        const long double excess = z < 1 ? erfl(z / sqrtl(2)) / 2 - share_of(inside)
                                         : share_of(outside) - erfcl(z / sqrtl(2)) / 2;
        z -= excess * sqrtl(2 * PI) * expl(z * z / 2);
    }
    /* Just below the median, f32 rounds a number's low word before its high word cancels it. */
    const long double floor = dtype == ISODROP_F32 && !upper ? 0x1p-30L : 0;
    return z < floor ? (double)(fabsl(found + z) / floor / FLT_EPSILON)
                     : ulps(dtype, found, upper ? z : -z);
}

static void assert_small(int dtype, errors worst, double rounding_of_the_scale) {
    const bool wide = dtype == ISODROP_F64;
    print_message("%s: depth %.2f, pair %.2f, quantile %.2f\n", type_name(dtype), worst.depth,
                  worst.pair, worst.quantile);
    assert_true(worst.depth <= (wide ? 3 : 5.4) + rounding_of_the_scale);
    assert_true(worst.pair <= 3.6e-7 / FLT_EPSILON);
    assert_true(worst.quantile <= 4);
}

static void require_long_double(void) {
    if (LDBL_MANT_DIG < 64)
        skip();
}

/* Near 0, near all ones, near the middle, or anywhere: at any distance. */
static uint64_t aimed_number(uint64_t *state) {
    static const uint64_t centres[] = {0, 0, (uint64_t)1 << 63, (uint64_t)181 << 56,
                                       (uint64_t)1 << 62};
    const int64_t shift = random_between(state, 0, 63);
    const uint64_t distance = random_next(state) >> shift, centre = RANDOM_PICK(state, centres);
    return random_one_in(state, 2) ? centre + distance : centre - 1 - distance;
}

typedef struct pieces {
    double depth, quantile, pair[2];
} pieces;

static pieces header_pieces(int dtype, uint64_t a, uint64_t b) {
    const uint32_t a_high = (uint32_t)(a >> 32), b_high = (uint32_t)(b >> 32);
    if (dtype == ISODROP_F64) {
        pieces made = {isodrop_depth64_(a_high, (uint32_t)a), isodrop_quantile64_(b), {0}};
        isodrop_pair64_(a_high, (uint32_t)a, b_high, (uint32_t)b, &made.pair[0], &made.pair[1]);
        return made;
    }
    float even, odd;
    isodrop_pair32_(a_high, 0, b_high, 0, &even, &odd);
    return (pieces){isodrop_depth32_(a_high, 0), isodrop_quantile32_(b), {even, odd}};
}

/* The header's private pieces, since no key reaches the ends of f64's 64-bit numbers. */
static void pieces_are_accurate_to_their_ends(test_target *target) {
    (void)target;
    require_long_double();
    for (int dtype = ISODROP_F32; dtype <= ISODROP_F64; dtype++) {
        errors worst = {0};
        uint64_t state = 1;
        for (int i = 0; i < (test_is_quick() ? 2000 : 200000); i++) {
            const uint64_t a = ref_number(dtype, aimed_number(&state)),
                           whole = aimed_number(&state);
            const uint64_t b = ref_number(dtype, whole);
            const pieces found = header_pieces(dtype, a, whole);
            assert_true(found.depth == ref_depth(dtype, a));
            assert_true(found.quantile == ref_quantile(dtype, whole));
            note(&worst.depth, ulps(dtype, found.depth, exact_depth(a) / logl(2)));
            note(&worst.quantile, quantile_error(dtype, found.quantile, whole));
            for (int entry = 0; entry < 2; entry++) {
                assert_true(found.pair[entry] == ref_pair(dtype, a, b, entry));
                note(&worst.pair, pair_error(dtype, found.pair[entry], a, b, entry));
            }
        }
        assert_small(dtype, worst, 0);
    }
}

static double value_at(int dtype, const void *values, int64_t i) {
    return ref_decode(dtype, ref_load(dtype, values, i));
}

static void backends_are_accurate(test_target *target) {
    const int64_t n = test_is_quick() ? 500 : 20000;
    const isodrop_draw draw = isodrop_at(3, 4, 0);
    require_long_double();
    for (int dtype = ISODROP_F32; dtype <= ISODROP_F64; dtype++) {
        const isodrop_tensor out = blank_vector(target, dtype, n);
        assert_ok(isodrop_exponential(target->context, &draw, 1, &out));
        const void *depths = fetch(target, &out);
        assert_ok(isodrop_normal(target->context, &draw, 0, 1, &out));
        const void *normals = fetch(target, &out);
        assert_ok(
            isodrop_truncated_normal(target->context, &draw, 0, 1, -INFINITY, INFINITY, &out));
        const void *quantiles = fetch(target, &out);
        errors worst = {0};
        for (int64_t i = 0; i < n; i++) {
            const uint64_t own = ref_number(dtype, ref_word_pair(draw.key, (uint64_t)i, 0));
            const uint64_t a = ref_number(dtype, ref_word_pair(draw.key, (uint64_t)(i & ~1), 2));
            const uint64_t b = ref_number(dtype, ref_word_pair(draw.key, (uint64_t)(i | 1), 2));
            note(&worst.depth, ulps(dtype, value_at(dtype, depths, i), exact_depth(own)));
            note(&worst.pair, pair_error(dtype, value_at(dtype, normals, i), a, b, (int)(i % 2)));
            note(&worst.quantile, quantile_error(dtype, value_at(dtype, quantiles, i), own));
        }
        assert_small(dtype, worst, 2);
    }
}

/* With a std of 0, a log-normal is 2 to the power of a constant. */
static void the_log_normals_power_is_accurate(test_target *target) {
    const isodrop_draw draw = isodrop_at(0, 0, 0);
    uint64_t state = 2;
    require_long_double();
    for (int dtype = ISODROP_F32; dtype <= ISODROP_F64; dtype++) {
        const isodrop_tensor out = blank_vector(target, dtype, 1);
        double worst = 0;
        for (int i = 0; i < (test_is_quick() ? 50 : 400); i++) {
            const double mean = ldexp((double)random_between(&state, -(80 << 20), 80 << 20), -20);
            const double power = ref_computed(dtype, mean * 0x1.71547652b82fep+0);
            assert_ok(isodrop_log_normal(target->context, &draw, mean, 0, &out));
            note(&worst, ulps(dtype, value_at(dtype, fetch(target, &out), 0), exp2l(power)));
        }
        print_message("%s: power %.2f\n", type_name(dtype), worst);
        assert_true(worst <= 2);
    }
}

/* Subnormal results have the steps of the least normal ones. */
static double ulps_of_any(int dtype, double found, long double exact) {
    const long double least = dtype == ISODROP_F64 ? DBL_MIN : FLT_MIN;
    return (double)(fabsl(found - exact) /
                    ldexpl(step_at_1(dtype), ilogbl(fmaxl(fabsl(exact), least))));
}

/* Logarithms of any positive value, and of those from 1/2 to 2. Powers from those that underflow to
 * the last finite ones, and near 1. */
static void log_and_exp_are_accurate(test_target *target) {
    uint64_t state = 3;
    (void)target;
    require_long_double();
    for (int dtype = ISODROP_F32; dtype <= ISODROP_F64; dtype++) {
        const bool wide = dtype == ISODROP_F64;
        const int64_t ends[][2] = {
            {1, (int64_t)ref_encode(dtype, INFINITY) - 1},
            {(int64_t)ref_encode(dtype, 0.5), (int64_t)ref_encode(dtype, 2)}};
        double worst_log = 0, worst_exp = 0;
        for (int64_t i = 0; i < fit_size() * fit_rounds(); i++) {
            const double x =
                ref_decode(dtype, (uint64_t)random_between(&state, ends[i % 2][0], ends[i % 2][1]));
            note(
                &worst_log,
                ulps_of_any(dtype, wide ? isodrop_log_f64(x) : isodrop_log_f32((float)x), logl(x)));
            const double unit = ldexp((double)(random_next(&state) >> 11), -53);
            const double y = ref_computed(dtype, i % 2  ? 2 * unit - 1
                                                 : wide ? 709.78 - 1460 * unit
                                                        : 88.72 - 195 * unit);
            note(
                &worst_exp,
                ulps_of_any(dtype, wide ? isodrop_exp_f64(y) : isodrop_exp_f32((float)y), expl(y)));
        }
        print_message("%s: log %.2f, exp %.2f\n", type_name(dtype), worst_log, worst_exp);
        assert_true(worst_log <= 6 && worst_exp <= 2);
    }
    assert_true(isodrop_log_f32(1) == 0 && isodrop_log_f64(1) == 0);
    assert_true(isodrop_exp_f32(0) == 1 && isodrop_exp_f64(0) == 1);
}

const test_entry accuracy_tests[] = {
    TEST(log_and_exp_are_accurate, ON_HOST),
    TEST(pieces_are_accurate_to_their_ends, ON_HOST),
    TEST(backends_are_accurate, ON_BACKENDS),
    TEST(the_log_normals_power_is_accurate, ON_BACKENDS),
    {0},
};
