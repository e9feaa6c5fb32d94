/* Stochastic rounding. */
#include "../runner/suite.h"

#include <math.h>

/* Every f32 exponent and sign, with fractions of each length, so that all shifts are met. */
static void every_exponent_rounds(test_target *target) {
    enum { FRACTIONS = 96, N = 512 * FRACTIONS };
    uint64_t *x = host_blank(N * sizeof *x), state = 1;
    for (uint64_t i = 0; i < N; i++) {
        const uint64_t run = ((uint64_t)1 << i % FRACTIONS / 4) - 1, any = random_next(&state);
        const uint64_t fractions[] = {run, ~run, any & ~run, any};
        x[i] = i / FRACTIONS << 23 | (fractions[i % 4] & 0x7fffff);
    }
    for (int i = 0; i < 4; i++) {
        test_case c = case_vector(OP_STOCHASTIC_ROUND, ISODROP_F16 + i % 2, N);
        case_set_values(&c, ROLE_X, x, N);
        if (i / 2)
            case_give(&c, ROLE_B, ISODROP_F16 + i % 2);
        expect_case(target, &c);
    }
}

static void expect_pair(test_target *target, int dtype, double x, uint32_t first_word,
                        uint32_t second_word, double first, double second) {
    const uint64_t bits = ref_encode(ISODROP_F32, x);
    test_case c = case_vector(OP_STOCHASTIC_ROUND, dtype, 67);
    case_set_values(&c, ROLE_X, &bits, 1);
    c.call.draw.key = ref_key_with(0, first_word, second_word);
    case_image image = image_make(&c);
    assert_int_equal(image_expected(&image, ROLE_OUT, 0), ref_encode(dtype, first));
    assert_int_equal(image_expected(&image, ROLE_OUT, 1), ref_encode(dtype, second));
    expect_image(target, &image);
    image_free(&image);
}

/* The last word that rounds up, beside the first that does not. */
static void the_word_decides_exactly(test_target *target) {
    for (int sign = -1; sign <= 1; sign += 2) {
        expect_pair(target, ISODROP_BF16, sign * (1 + 0x1p-9), 0x3fffffff, 0x40000000,
                    sign * (1 + 0x1p-7), sign);
        expect_pair(target, ISODROP_BF16, sign * 0x1p-149, 0xffff, 0x10000, sign * 0x1p-133,
                    sign * 0.0);
        expect_pair(target, ISODROP_BF16, sign * 0x1.ffp127, 0x7fffffff, 0x80000000,
                    sign * HUGE_VAL, sign * 0x1.fep127);
        expect_pair(target, ISODROP_F16, sign * (1 + 0x1p-23), 0x7ffff, 0x80000,
                    sign * (1 + 0x1p-10), sign);
        expect_pair(target, ISODROP_F16, sign * 0x1.fp-56, 0, 1, sign * 0x1p-24, sign * 0.0);
        expect_pair(target, ISODROP_F16, sign * 0x1.fp-57, 0, 1, sign * 0.0, sign * 0.0);
        expect_pair(target, ISODROP_F16, sign * 65528, 0xbfffffff, 0xc0000000, sign * HUGE_VAL,
                    sign * 65504);
        /* StochasticRounding.jl#48: an infinity became a NaN. No word moves a value of the type. */
        const double exact[] = {sign * 0.0, sign * 1.5, sign * HUGE_VAL};
        for (size_t i = 0; i < 2 * LENGTH(exact); i++)
            expect_pair(target, ISODROP_F16 + (int)i % 2, exact[i / 2], 0, UINT32_MAX, exact[i / 2],
                        exact[i / 2]);
    }
}

/* llm.c#601 */
static void a_quarter_of_a_step_rounds_up_a_quarter_of_the_time(test_target *target) {
    enum { N = 1 << 16 };
    const isodrop_draw draw = isodrop_at(601, 0, 0);
    const isodrop_tensor x = constant_vector(target, ISODROP_F32, N, 1 + 0x1p-9);
    const isodrop_tensor y = blank_vector(target, ISODROP_BF16, N);
    assert_ok(isodrop_stochastic_round(target->context, &draw, &x, NULL, &y));
    const uint16_t *found = fetch(target, &y);
    int up = 0;
    for (int i = 0; i < N; i++) {
        assert_in_range(found[i], 0x3f80, 0x3f81);
        up += found[i] - 0x3f80;
    }
    assert_true(fabs(up - N / 4.0) < 4 * sqrt(N * 3 / 16.0));
}

/* Each update is a sixteenth of bf16's step, so rounding to nearest would lose them all. */
static void small_updates_in_place_add_up(test_target *target) {
    enum { N = 4096, STEPS = 256 };
    const isodrop_tensor update = constant_vector(target, ISODROP_F32, N, 0x1p-11);
    const isodrop_tensor weights = constant_vector(target, ISODROP_BF16, N, 1);
    for (uint64_t step = 0; step < STEPS; step++) {
        const isodrop_draw draw = isodrop_at(1, step, 0);
        assert_ok(isodrop_stochastic_round(target->context, &draw, &update, &weights, &weights));
    }
    const uint16_t *found = fetch(target, &weights);
    double sum = 0;
    for (int i = 0; i < N; i++)
        sum += ref_decode(ISODROP_BF16, found[i]);
    const double deviation = 0x1p-7 * sqrt(STEPS * 15 / 256.0 / N);
    assert_true(fabs(sum / N - (1 + STEPS * 0x1p-11)) < 4 * deviation);
}

/* pytorch/ao#2296 */
static void a_sharded_weight_rounds_as_the_whole(test_target *target) {
    enum { ROWS = 6, COLUMNS = 50, CUT = 23, N = ROWS * COLUMNS };
    const isodrop_tensor x = constant_vector(target, ISODROP_F32, N, 0.3);
    const isodrop_tensor y = blank_vector(target, ISODROP_BF16, N);
    isodrop_draw draw = isodrop_at(2296, 0, 0);
    draw.global_shape[0] = ROWS;
    draw.global_shape[1] = COLUMNS;
    for (int64_t first = 0; first <= CUT; first += CUT) {
        const int64_t width = first ? COLUMNS - CUT : CUT;
        const isodrop_tensor from = isodrop_matrix(x.data, ISODROP_F32, ROWS, width, width);
        const isodrop_tensor to =
            isodrop_matrix((uint16_t *)y.data + first, ISODROP_BF16, ROWS, width, COLUMNS);
        draw.origin[1] = first;
        assert_ok(isodrop_stochastic_round(target->context, &draw, &from, NULL, &to));
    }
    const uint16_t *joined = fetch(target, &y);
    for (uint64_t i = 0; i < N; i++)
        assert_int_equal(joined[i],
                         ref_stochastic_round(ISODROP_BF16, ref_word(draw.key, i, 0), 0.3F, NULL));
}

const test_entry rounding_tests[] = {
    TEST(every_exponent_rounds, ON_BACKENDS),
    TEST(the_word_decides_exactly, ON_BACKENDS),
    TEST(a_quarter_of_a_step_rounds_up_a_quarter_of_the_time, ON_BACKENDS),
    TEST(small_updates_in_place_add_up, ON_BACKENDS),
    TEST(a_sharded_weight_rounds_as_the_whole, ON_BACKENDS),
    {0},
};
