/* The known answers, asked of both the reference and the backend. */
#include "../runner/suite.h"

#include "known_answers.h"
#include "known_distributions.h"

static void expect_answers(test_target *target, const test_case *c, const uint64_t *answers) {
    case_image image = image_make(c);
    for (int64_t e = 0; e < tensor_count(&c->call.tensor[ROLE_OUT]); e++)
        assert_int_equal(image_expected(&image, ROLE_OUT, e), answers[e]);
    expect_image(target, &image);
    image_free(&image);
}

static test_case row_at(call_op op, int dtype, isodrop_key key) {
    test_case c = case_vector(op, dtype, ROW);
    c.call.draw.key = key;
    return c;
}

static void known_words_and_masks(test_target *target) {
    for (size_t i = 0; i < LENGTH(known_keys); i++) {
        test_case c = row_at(OP_BITS, ISODROP_U32, known_keys[i].key);
        expect_answers(target, &c, known_keys[i].bits);
        for (int dtype = ISODROP_U8; dtype <= ISODROP_BIT; dtype++) {
            c = row_at(OP_MASK, dtype, known_keys[i].key);
            c.call.p = 0.4;
            expect_answers(target, &c, known_keys[i].keep);
        }
    }
}

static void known_uniform_floats(test_target *target) {
    for (size_t i = 0; i < LENGTH(known_uniforms); i++) {
        const struct known_uniform *known = &known_uniforms[i];
        test_case c = row_at(OP_UNIFORM, known->dtype, known_keys[known->key].key);
        c.call.lo = known->lo;
        c.call.hi = known->hi;
        expect_answers(target, &c, known->values);
    }
    test_case c = case_vector(OP_UNIFORM, ISODROP_F32, LENGTH(known_subnormals));
    c.call.draw = isodrop_at(0, 0, 0);
    c.call.lo = -1e-45;
    c.call.hi = 3e-45;
    expect_answers(target, &c, known_subnormals);
}

static void known_uniform_integers(test_target *target) {
    for (size_t i = 0; i < LENGTH(known_integers); i++) {
        const struct known_integer *known = &known_integers[i];
        test_case c = row_at(OP_UNIFORM_INT, ISODROP_I64, known_keys[known->key].key);
        c.call.int_lo = known->lo;
        c.call.int_hi = known->hi;
        expect_answers(target, &c, (const uint64_t *)known->values);
    }
}

static test_case dropout_row(call_op op, const struct known_dropout *known, bool kept) {
    test_case c = case_vector(op, known->dtype, ROW);
    share_one_number(&c, kept);
    c.call.p = known->p;
    case_set_values(&c, ROLE_X, known->x, ROW);
    return c;
}

static void known_dropout_values(test_target *target) {
    for (size_t i = 0; i < LENGTH(known_dropouts); i++) {
        const struct known_dropout *known = &known_dropouts[i];
        static const call_op scaling[] = {OP_TRAIN, OP_BACKWARD, OP_BIAS_DROPOUT_ADD};
        for (size_t op = 0; op < LENGTH(scaling); op++) {
            test_case c = dropout_row(scaling[op], known, true);
            expect_answers(target, &c, known->kept);
            c = dropout_row(scaling[op], known, false);
            c.call.flags = ISODROP_MULTIPLY;
            expect_answers(target, &c, known->dropped_by_multiply);
        }

        test_case c = dropout_row(OP_TEST, known, true);
        c.call.flags = ISODROP_CLASSIC;
        expect_answers(target, &c, known->classic_test);

        c = dropout_row(OP_BIAS_DROPOUT_ADD, known, true);
        case_give(&c, ROLE_A, known->dtype);
        case_set_values(&c, ROLE_A, &known->bias, 1);
        case_give(&c, ROLE_B, known->dtype);
        case_set_values(&c, ROLE_B, &known->residual, 1);
        expect_answers(target, &c, known->fused_kept);
    }
}

static void known_stochastic_rounding(test_target *target) {
    for (int dtype = ISODROP_F16; dtype <= ISODROP_BF16; dtype++) {
        test_case c = row_at(OP_STOCHASTIC_ROUND, dtype, (isodrop_key){0, 0, 0});
        case_set_values(&c, ROLE_X, known_unrounded, ROW);
        expect_answers(target, &c, known_rounded[dtype - ISODROP_F16]);
    }
}

static void known_distribution_values(test_target *target) {
    for (size_t i = 0; i < LENGTH(known_distributions); i++) {
        const struct known_distribution *known = &known_distributions[i];
        const call_form *form = &distribution_forms[known->form];
        test_case c = case_of(call_of(form, known->dtype, 1, &(int64_t){SHORT_ROW}));
        c.call.draw.key = distribution_keys[known->key];
        expect_answers(target, &c, known->values);
    }
}

/* No key is known to give these numbers. accuracy.c holds the header's pieces to the reference. */
static void known_pieces_of_the_reference(test_target *target) {
    (void)target;
    for (const struct known_pieces *k = known_pieces; k < known_pieces + LENGTH(known_pieces); k++)
        for (int i = 0; i < SHORT_ROW; i++) {
            const uint64_t n = k->numbers[i];
            assert_int_equal(ref_encode(k->dtype, ref_depth(k->dtype, n)), k->depths[i]);
            assert_int_equal(ref_encode(k->dtype, ref_quantile(k->dtype, n)), k->quantiles[i]);
            for (int entry = 0; entry < 2; entry++)
                assert_int_equal(ref_encode(k->dtype, ref_pair(k->dtype, n, n, entry)),
                                 k->pairs[2 * i + entry]);
        }
}

/* C++26 requires this of a default-constructed std::philox4x32. */
static void ten_thousandth_word(test_target *target) {
    test_case c = case_vector(OP_BITS, ISODROP_U32, 10000);
    c.call.draw = isodrop_at(20111115, 0, 0);
    assert_int_equal(ref_word(c.call.draw.key, 9999, 0), 1955073260);
    expect_case(target, &c);
}

const test_entry known_answer_tests[] = {
    TEST(known_words_and_masks, ON_BACKENDS),
    TEST(known_uniform_floats, ON_BACKENDS),
    TEST(known_uniform_integers, ON_BACKENDS),
    TEST(known_dropout_values, ON_BACKENDS),
    TEST(known_stochastic_rounding, ON_BACKENDS),
    TEST(known_distribution_values, ON_BACKENDS),
    TEST(known_pieces_of_the_reference, ON_HOST),
    TEST(ten_thousandth_word, ON_BACKENDS),
    {0},
};
