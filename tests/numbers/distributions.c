/* Normal, log-normal, exponential and truncated normal, at the edges of their words and parameters.
 * statistics.c has their fit, and accuracy.c their error. */
#include "../runner/suite.h"

#include <float.h>
#include <math.h>

static const call_form forms[] = {
    {OP_NORMAL, .std = 1},
    {OP_LOG_NORMAL, .std = 1},
    {OP_EXPONENTIAL, .mean = 1},
    {OP_TRUNCATED_NORMAL, .std = 1, .lo = -INFINITY, .hi = INFINITY},
    {OP_TRUNCATED_NORMAL, .std = 1, .lo = -INFINITY, .hi = -6.2},
    {OP_TRUNCATED_NORMAL, .std = 1, .lo = 6.2, .hi = INFINITY},
    {OP_TRUNCATED_NORMAL, .std = 1, .lo = -2, .hi = 2},
};

static double expected_value(const case_image *image, int64_t e) {
    return ref_decode(image->c.call.tensor[ROLE_OUT].dtype, image_expected(image, ROLE_OUT, e));
}

/* tinygrad#3611, CUDA.jl#1464: a word of 0 or of all ones gave an infinity or a NaN. The others
 * lie where the logarithm changes its exponent, and the quantile its sign or its polynomial. */
static void extreme_words_give_finite_values(test_target *target) {
    static const uint32_t words[] = {0,          1,          0x00080040, 0x3fffffff, 0x40000000,
                                     0x7fffffff, 0x80000000, 0xb4ffff7f, 0xb5000000, 0xc0000000,
                                     0xffffff7f, 0xffffff80, 0xffffffff};
    for (size_t i = 0; i < 4 * LENGTH(forms); i++)
        for (size_t w = 0; w < LENGTH(words) * LENGTH(words); w++) {
            const call_form *form = &forms[i / 4];
            const bool paired = form->op == OP_NORMAL || form->op == OP_LOG_NORMAL;
            test_case c = case_of(call_of(form, ISODROP_F32 + (int)i % 4, 1, &(int64_t){67}));
            if ((!paired && w % (LENGTH(words) + 1) != 0) || !sampled(10))
                continue;
            c.call.draw.key =
                ref_key_with(paired ? 2 : 0, words[w / LENGTH(words)], words[w % LENGTH(words)]);
            assert_int_equal(ref_word(c.call.draw.key, 1, paired ? 2 : 0),
                             words[w % LENGTH(words)]);
            case_image image = image_make(&c);
            for (int64_t e = 0; e < 2; e++) {
                const double value = expected_value(&image, e);
                assert_true(isfinite(value));
                assert_true(value > 0 || form->op != OP_EXPONENTIAL);
                assert_true((value >= form->lo && value < form->hi) ||
                            form->op != OP_TRUNCATED_NORMAL);
            }
            expect_image(target, &image);
            image_free(&image);
        }
}

static void check_parameters(test_target *target, call_op op, int dtype, parameters chosen) {
    test_case c = case_vector(op, dtype, 37);
    c.call.draw.key = ref_key_with(op == OP_NORMAL || op == OP_LOG_NORMAL ? 2 : 0, 0, UINT32_MAX);
    c.call.mean = chosen.mean;
    c.call.std = chosen.std;
    c.call.lo = chosen.lo;
    c.call.hi = chosen.hi;
    if (call_constants_of(&c.call).valid)
        expect_case(target, &c);
    else
        expect_refusal(target, &c, "mean|std|lo, hi", "");
}

/* The library takes exactly what the reference does, and agrees where results overflow or are
 * subnormal. The middle values put a log-normal at the ends of each type's range. */
static void parameters_at_their_edges(test_target *target) {
    static const double sizes[] = {
        0,    DBL_TRUE_MIN, 0x1p-149, 0x1p-126, 1e-7,           1,       8.3,     11.09,    17,
        83,   87.3,         88.72,    103.9,    708.4,          709.78,  745.1,   65504,    1e30,
        2e38, 3e38,         FLT_MAX,  4e38,     0x1.ffffffp127, 1.3e308, DBL_MAX, INFINITY, NAN};
    uint64_t state = 1;
    for (call_op op = 0; op < OP_COUNT; op++)
        for (int dtype = ISODROP_F32; dtype <= ISODROP_BF16 && call_has_mean(op); dtype++) {
            for (size_t i = 0; i < 2 * LENGTH(sizes) * LENGTH(sizes); i++) {
                const double size = sizes[i / 2 % LENGTH(sizes)];
                const parameters chosen = {i % 2 ? -size : size, sizes[i / 2 / LENGTH(sizes)],
                                           -INFINITY, INFINITY};
                if ((op != OP_EXPONENTIAL || chosen.std == 0) && sampled(40))
                    check_parameters(target, op, dtype, chosen);
            }
            for (int i = 0; i < 500; i++) {
                const parameters chosen = random_parameters(&state, dtype);
                if (sampled(40))
                    check_parameters(target, op, dtype, chosen);
            }
        }
}

static const void *drawn(test_target *target, const call_form *form, int dtype, int64_t n) {
    api_call call = call_of(form, dtype, 1, &n);
    call.tensor[ROLE_OUT] = blank_vector(target, dtype, n);
    assert_ok(call_invoke(target->context, &call));
    return fetch(target, &call.tensor[ROLE_OUT]);
}

/* nx#981, mlx#3568: the arithmetic itself was done in 16 bits. */
static void wide_f16_normals_are_finite(test_target *target) {
    test_case c = case_vector(OP_NORMAL, ISODROP_F16, 100000);
    c.call.std = 5;
    case_image image = image_make(&c);
    for (int64_t e = 0; e < 100000; e++)
        assert_true(isfinite(expected_value(&image, e)));
    expect_image(target, &image);
    image_free(&image);
}

/* jax#27002. Where a number is small, f32's one word says less about it than f64's two. */
static void one_key_gives_one_number_in_every_type(test_target *target) {
    enum { N = 4096 };
    for (const call_form *form = forms; form < forms + LENGTH(forms); form++) {
        const double *wide = drawn(target, form, ISODROP_F64, N);
        const float *narrow = drawn(target, form, ISODROP_F32, N);
        const uint16_t *brain = drawn(target, form, ISODROP_BF16, N);
        const uint16_t *half = drawn(target, form, ISODROP_F16, N);
        for (int i = 0; i < N; i++) {
            assert_true(fabs(narrow[i] - wide[i]) <= 4e-6 * fmax(1, fabs(wide[i])));
            assert_true(fabs(ref_decode(ISODROP_BF16, brain[i]) - narrow[i]) <=
                        0x1p-7 * fabs(wide[i]));
            assert_true(fabs(ref_decode(ISODROP_F16, half[i]) - narrow[i]) <=
                        fmax(0x1p-10 * fabs(wide[i]), 0x1p-24));
        }
    }
}

/* Counts by bit patterns, whose order is that of the sizes. */
#define COUNT_BEYOND(type)                                                                         \
    for (size_t i = 0; i < count; i++) {                                                           \
        const type size = ((const type *)values)[i] & (type)-1 / 2;                                \
        *beyond += size > (type)limit;                                                             \
        *not_finite += size >= (type)infinity;                                                     \
    }

static void count_beyond_5(int dtype, const void *values, size_t count, int *restrict beyond,
                           int *restrict not_finite) {
    const uint64_t limit = ref_encode(dtype, 5), infinity = ref_encode(dtype, INFINITY);
    if (dtype == ISODROP_F64) {
        COUNT_BEYOND(uint64_t)
    } else if (dtype == ISODROP_F32) {
        COUNT_BEYOND(uint32_t)
    } else {
        COUNT_BEYOND(uint16_t)
    }
}

/* About 154 of 2^28 lie beyond 5 standard deviations; in 16 bits a few of them round to 5. */
static void the_far_tail_of_2_to_28_normals(test_target *target) {
    enum { PART = 1 << 20, PARTS = 1 << 8 };
    if (test_is_quick())
        skip();
    void *host = host_blank(PART * sizeof(double));
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++) {
        const isodrop_tensor out = blank_vector(target, dtype, PART);
        isodrop_key generator = {28, (uint64_t)dtype, 0};
        int beyond = 0, not_finite = 0;
        for (int part = 0; part < PARTS; part++) {
            const isodrop_draw draw = isodrop_take(&generator, PART);
            assert_ok(isodrop_normal(target->context, &draw, 0, 1, &out));
            assert_ok(isodrop_download(target->context, host, out.data, PART * ref_size(dtype)));
            count_beyond_5(dtype, host, PART, &beyond, &not_finite);
        }
        const double edge = (5 + ref_neighbour(dtype, 5, 1)) / 2;
        const double expected = erfc(edge / sqrt(2)) * PART * PARTS;
        print_message("%s: %d beyond 5, against %.1f\n", type_name(dtype), beyond, expected);
        assert_int_equal(not_finite, 0);
        assert_true(fabs(beyond - expected) < 4 * sqrt(expected));
    }
}

const test_entry distribution_tests[] = {
    TEST(extreme_words_give_finite_values, ON_BACKENDS),
    TEST(parameters_at_their_edges, ON_BACKENDS),
    TEST(wide_f16_normals_are_finite, ON_BACKENDS),
    TEST(one_key_gives_one_number_in_every_type, ON_BACKENDS),
    TEST(the_far_tail_of_2_to_28_normals, ON_HOST | ON_GPU),
    {0},
};
