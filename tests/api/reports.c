/* Faults that users of other libraries reported. The fork is in caller.c, and the replayed steps
 * are in device_key.c. */
#include "../runner/suite.h"

#include <math.h>
#include <string.h>

/* pytorch#2976, #25690 */
static void same_bytes_on_every_backend_and_thread_count(test_target *target) {
    static const int counts[] = {1, 3, 16};
    const int64_t lengths[] = {1003, 1000000};
    const uint64_t one = ref_encode(ISODROP_F32, 1);
    for (size_t i = 0; i < LENGTH(lengths); i++) {
        test_case c = case_vector(OP_TRAIN, ISODROP_F32, lengths[i]);
        case_set_values(&c, ROLE_X, &one, 1);
        case_image image = image_make(&c);
        for (size_t j = 0; j < LENGTH(counts); j++) {
            assert_ok(isodrop_set_threads(target->context, counts[j]));
            expect_image(target, &image);
        }
        image_free(&image);
    }
}

/* pytorch#168058 */
static void shards_join_to_the_whole(test_target *target) {
    /* Where the rows and the columns are cut. */
    static const int64_t cuts[][2][4] = {{{0, 2, 4, 6}, {0, 10, 10, 10}},
                                         {{0, 6, 6, 6}, {0, 5, 10, 10}},
                                         {{0, 1, 1, 6}, {0, 3, 9, 10}}};
    const isodrop_key key = {11, 12, 13};
    for (size_t i = 0; i < LENGTH(cuts); i++) {
        const isodrop_tensor whole = constant_vector(target, ISODROP_F32, 60, 1);
        for (int piece = 0; piece < 9; piece++) {
            const int64_t *rows = &cuts[i][0][piece / 3], *columns = &cuts[i][1][piece % 3];
            const isodrop_draw draw = {.size = sizeof draw,
                                       .key = key,
                                       .count = 60,
                                       .global_shape = {6, 10},
                                       .origin = {rows[0], columns[0]}};
            isodrop_tensor shard =
                isodrop_matrix(NULL, ISODROP_F32, rows[1] - rows[0], columns[1] - columns[0], 10);
            if (tensor_count(&shard) > 0)
                shard.data = (float *)whole.data + 10 * rows[0] + columns[0];
            assert_ok(isodrop_dropout_train(target->context, &draw, 0.5, 0, &shard, &shard, NULL));
        }
        const float *joined = fetch(target, &whole);
        for (uint64_t e = 0; e < 60; e++)
            assert_true(joined[e] == 2 * ref_keep(key, e, 0.5));
    }
}

/* Megatron-LM#1256 */
static void a_local_count_is_refused(test_target *target) {
    for (int64_t rank = 0; rank < 2; rank++) {
        isodrop_key generator = {1, 0, 0};
        test_case c = case_vector(OP_TRAIN, ISODROP_F32, 30);
        c.call.draw = isodrop_take(&generator, 30);
        c.call.draw.global_shape[0] = 60;
        c.call.draw.origin[0] = 30 * rank;
        expect_refusal(target, &c, "draw", "60");
    }
}

/* pytorch#190758 */
static void backward_survives_another_draw(test_target *target) {
    enum { N = 1003 };
    isodrop_key generator = {3, 0, 0};
    const isodrop_tensor ones = constant_vector(target, ISODROP_F32, N, 1);
    const isodrop_tensor y = blank_vector(target, ISODROP_F32, N);
    const isodrop_tensor dx = blank_vector(target, ISODROP_F32, N);
    const isodrop_draw forward = isodrop_take(&generator, N), other = isodrop_take(&generator, N);
    assert_ok(isodrop_dropout_train(target->context, &forward, 0.3, 0, &ones, &y, NULL));
    assert_ok(isodrop_dropout_train(target->context, &other, 0.3, 0, &ones, &dx, NULL));
    assert_memory_not_equal(fetch(target, &dx), fetch(target, &y), N * sizeof(float));
    assert_ok(isodrop_dropout_backward(target->context, &forward, 0.3, 0, &ones, &dx));
    assert_memory_equal(fetch(target, &dx), fetch(target, &y), N * sizeof(float));
}

/* pytorch#126066 */
static void two_draws_equal_one_long_draw(test_target *target) {
    isodrop_key generator = {4, 0, 0};
    const isodrop_draw at_once = isodrop_at(4, 0, 0);
    const isodrop_tensor whole = blank_vector(target, ISODROP_F64, 2000);
    const isodrop_tensor halves = blank_vector(target, ISODROP_F64, 2000);
    assert_ok(isodrop_uniform(target->context, &at_once, 0, 1, &whole));
    for (int i = 0; i < 2; i++) {
        const isodrop_draw draw = isodrop_take(&generator, 1000);
        const isodrop_tensor half =
            isodrop_vector((double *)halves.data + 1000 * i, ISODROP_F64, 1000);
        assert_ok(isodrop_uniform(target->context, &draw, 0, 1, &half));
    }
    const double *values = fetch(target, &whole);
    assert_memory_equal(fetch(target, &halves), values, 2000 * sizeof *values);
    assert_memory_not_equal(values, values + 1000, 1000 * sizeof *values);
}

/* rocRAND#234 */
static void an_offset_skips_elements(test_target *target) {
    const isodrop_draw zero = isodrop_at(5, 0, 0), one = isodrop_at(5, 0, 1);
    const isodrop_tensor ten = blank_vector(target, ISODROP_U32, 10);
    const isodrop_tensor nine = blank_vector(target, ISODROP_U32, 9);
    assert_ok(isodrop_bits(target->context, &zero, &ten));
    assert_ok(isodrop_bits(target->context, &one, &nine));
    const uint32_t *words = fetch(target, &ten);
    assert_memory_equal(fetch(target, &nine), words + 1, 9 * sizeof *words);
    assert_int_equal(words[9], ref_word(zero.key, 9, 0));
}

/* cupy#1614, NVIDIA/Fuser#1653 */
static void uniform_stays_below_one(test_target *target) {
    const isodrop_draw draw = isodrop_at(0, 0, LARGEST_POSITION);
    assert_int_equal(ref_word(draw.key, 0, 0), 0xffffffcc);
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++) {
        const isodrop_tensor out = blank_vector(target, dtype, 1);
        assert_ok(isodrop_uniform(target->context, &draw, 0, 1, &out));
        const double value = ref_decode(dtype, ref_load(dtype, fetch(target, &out), 0));
        assert_true(value > 0.99 && value < 1);
    }
}

/* Runs train on 200 copies of x, and checks each result against `kept` or `dropped`. */
static void assert_train_gives(test_target *target, double p, uint32_t flags, double x, double kept,
                               double dropped) {
    const isodrop_draw draw = isodrop_at(6, 0, 0);
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++) {
        const isodrop_tensor data = constant_vector(target, dtype, 200, x);
        assert_ok(isodrop_dropout_train(target->context, &draw, p, flags, &data, &data, NULL));
        const void *found = fetch(target, &data);
        for (int64_t i = 0; i < 200; i++)
            assert_int_equal(
                ref_load(dtype, found, i),
                ref_encode(dtype, ref_keep(draw.key, (uint64_t)i, p) ? kept : dropped));
    }
}

/* deeplearning4j#9830, pytorch#1833 */
static void p_of_zero_and_one(test_target *target) {
    assert_train_gives(target, 0, 0, -2.5, -2.5, -2.5);
    assert_train_gives(target, 1, 0, -2.5, 0, 0);
    assert_train_gives(target, 1, ISODROP_MULTIPLY, 2.5, 0, 0);
}

/* flax#5497 */
static void a_bad_p_is_named(test_target *target) {
    const double shares[] = {NAN, -0.1, 1.5};
    for (size_t i = 0; i < LENGTH(shares); i++) {
        test_case c = case_vector(OP_TRAIN, ISODROP_F32, 10);
        c.call.p = shares[i];
        expect_refusal(target, &c, "p", "");
    }
}

/* pytorch#59421 */
static void dropped_infinities(test_target *target) {
    for (int sign = -1; sign <= 1; sign += 2) {
        const double infinity = copysign(INFINITY, sign);
        assert_train_gives(target, 0.1, 0, infinity, infinity, 0);
        assert_train_gives(target, 0.1, ISODROP_MULTIPLY, infinity, infinity, NAN);
    }
}

/* oneDNN#656 */
static void a_bit_mask_of_13_elements(test_target *target) {
    const isodrop_draw draw = isodrop_at(7, 0, 0);
    const isodrop_tensor ones = constant_vector(target, ISODROP_F32, 13, 1);
    const isodrop_tensor y = blank_vector(target, ISODROP_F32, 13);
    const isodrop_tensor dx = blank_vector(target, ISODROP_F32, 13);
    uint8_t *bytes = device_blank(target, 8), expected[8];
    const isodrop_tensor mask = isodrop_vector(bytes + 1, ISODROP_BIT, 13);
    assert_ok(isodrop_dropout_train(target->context, &draw, 0.5, 0, &ones, &y, &mask));
    assert_ok(isodrop_dropout_backward_masked(target->context, 0.5, 0, &mask, &ones, &dx));
    memset(expected, IMAGE_BLANK, sizeof expected);
    for (int i = 0; i < 16; i++)
        ref_store(ISODROP_BIT, expected + 1, i, i < 13 && ref_keep(draw.key, (uint64_t)i, 0.5));
    assert_memory_equal(host_copy(target, bytes, 8), expected, 8);
    assert_memory_equal(fetch(target, &dx), fetch(target, &y), 13 * sizeof(float));
}

const test_entry report_tests[] = {
    TEST(same_bytes_on_every_backend_and_thread_count, ON_BACKENDS),
    TEST(shards_join_to_the_whole, ON_BACKENDS),
    TEST(a_local_count_is_refused, ON_BACKENDS),
    TEST(backward_survives_another_draw, ON_BACKENDS),
    TEST(two_draws_equal_one_long_draw, ON_BACKENDS),
    TEST(an_offset_skips_elements, ON_BACKENDS),
    TEST(uniform_stays_below_one, ON_BACKENDS),
    TEST(p_of_zero_and_one, ON_BACKENDS),
    TEST(a_bad_p_is_named, ON_BACKENDS),
    TEST(dropped_infinities, ON_BACKENDS),
    TEST(a_bit_mask_of_13_elements, ON_BACKENDS),
    {0},
};
