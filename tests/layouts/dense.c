/* Vectors: every tail, offset and alignment, and the carries of the position. */
#include "../runner/suite.h"

/* All operands off by the same number of elements, or each by its own. */
static void misalign(test_case *c, uint64_t *state) {
    const bool together = random_one_in(state, 2);
    int shift = (int)random_between(state, 1, 31);
    for (int role = 0; role < ROLE_COUNT; role++) {
        c->operand[role].shift = shift;
        shift = together ? shift : (int)random_between(state, 0, 31);
    }
}

static void check_length(test_target *target, int64_t n, uint64_t *state) {
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        for (uint64_t phase = 0; phase < 4; phase++) {
            test_case c = case_variant(variant, 1, &n);
            if (call_is_sampler(c.call.op) && c.call.op != OP_CATEGORICAL && phase > 0)
                break; /* each element has blocks of its own */
            c.call.draw.key.offset = 1000 + phase;
            c.seed = random_next(state);
            if ((phase == 0 || call_has_draw(c.call.op)) && sampled(100))
                expect_case(target, &c);
            misalign(&c, state);
            if (random_one_in(state, 4))
                case_alias(&c, ROLE_OUT, ROLE_X);
            if (sampled(100))
                expect_case(target, &c);
        }
    }
}

static void every_short_length(test_target *target) {
    uint64_t state = 1;
    for (int64_t n = 0; n <= 272; n++)
        check_length(target, n, &state);
}

static void lengths_around_powers_of_two(test_target *target) {
    static const int64_t distances[] = {-3, -1, 0, 1, 9};
    uint64_t state = 2;
    for (int64_t power = 512; power <= 4096; power *= 2)
        for (size_t i = 0; i < LENGTH(distances); i++)
            check_length(target, power + distances[i], &state);
}

static void in_place(test_target *target) {
    static const int pairs[][2] = {{ROLE_OUT, ROLE_X},    {ROLE_OUT, ROLE_B},  {ROLE_OUT, ROLE_A},
                                   {ROLE_OUT, ROLE_MASK}, {ROLE_MASK, ROLE_X}, {ROLE_MASK, ROLE_B}};
    static const int64_t lengths[] = {1, 13, 64, 1003, 5001};
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (size_t i = 0; i < LENGTH(pairs) * LENGTH(lengths); i++) {
            const int output = pairs[i % LENGTH(pairs)][0], input = pairs[i % LENGTH(pairs)][1];
            test_case c = case_variant(variant, 1, &lengths[i / LENGTH(pairs)]);
            c.call.draw.key.offset = i;
            case_alias(&c, output, input);
            if (c.operand[output].same_as == input && sampled(4))
                expect_case(target, &c);
        }
}

static void nothing_is_read_past_the_ends(test_target *target) {
    static const int64_t lengths[] = {1, 7, 8, 9, 31, 65, 1003, 1024};
    uint64_t state = 3;
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (size_t i = 0; i < LENGTH(lengths); i++) {
            test_case c = case_variant(variant, 1, &lengths[i]);
            c.call.draw.key = random_key(&state, lengths[i]);
            c.seed = random_next(&state);
            c.fenced = true;
            if (sampled(3))
                expect_case(target, &c);
        }
}

/* At 2^34 the counter's low word carries. At 2^64 the position wraps, and W1 to W3 must wrap with
 * it, not run on into the next word's blocks. */
static void position_carries(test_target *target) {
    static const uint64_t carries[] = {(uint64_t)1 << 32, (uint64_t)1 << 34, (uint64_t)1 << 63, 0};
    static const int64_t distances[] = {1, 2, 3, 4, 21, 64, 130, 1027};
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (size_t i = 0; i < LENGTH(carries) * LENGTH(distances); i++) {
            const int64_t before = distances[i / LENGTH(carries)], n = 2 * before + 150;
            test_case c = case_variant(variant, 1, &n);
            c.call.draw.key.subsequence = UINT64_MAX;
            c.call.draw.key.offset = carries[i % LENGTH(carries)] - (uint64_t)before;
            if (call_has_draw(c.call.op) && sampled(8))
                expect_case(target, &c);
        }
}

static void position_carries_in_long_runs(test_target *target) {
    const int64_t n = 70001;
    uint64_t state = 4;
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (uint64_t wraps = 0; wraps < 2; wraps++) {
            test_case c = case_variant(variant, 1, &n);
            c.call.draw.key.offset =
                ((1 - wraps) << 34) - (uint64_t)random_between(&state, n / 4, n - n / 4);
            if (call_has_draw(c.call.op) && !c.call.given[ROLE_MASK] && sampled(8))
                expect_case(target, &c);
        }
}

static void empty_tensors_may_be_null(test_target *target) {
    static const int64_t shapes[][3] = {{0, 1, 1}, {4, 0, 5}, {4, 5, 0}};
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (size_t i = 0; i < LENGTH(shapes); i++) {
            test_case c = case_variant(variant, 3, shapes[i]);
            if (c.call.given[ROLE_A])
                case_give(&c, ROLE_A, c.call.tensor[ROLE_A].dtype);
            if (tensor_count(&c.call.tensor[ROLE_OUT]) == 0) /* an empty row still has a choice */
                assert_ok(call_invoke(target->context, &c.call));
        }
    assert_ok(isodrop_synchronize(target->context));
}

const test_entry dense_tests[] = {
    TEST(every_short_length, ON_BACKENDS),
    TEST(lengths_around_powers_of_two, ON_BACKENDS),
    TEST(in_place, ON_BACKENDS),
    TEST(nothing_is_read_past_the_ends, ON_BACKENDS),
    TEST(position_carries, ON_BACKENDS),
    TEST(position_carries_in_long_runs, ON_BACKENDS),
    TEST(empty_tensors_may_be_null, ON_BACKENDS),
    {0},
};
