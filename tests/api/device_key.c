/* Generators, on the host and in the backend's memory. */
#include "../runner/suite.h"

static void assert_key(isodrop_key key, uint64_t seed, uint64_t subsequence, uint64_t offset) {
    assert_int_equal(key.seed, seed);
    assert_int_equal(key.subsequence, subsequence);
    assert_int_equal(key.offset, offset);
}

static void take_moves_only_the_offset(test_target *target) {
    (void)target;
    isodrop_key generator = {7, 8, UINT64_MAX - 1};
    const isodrop_draw draw = isodrop_take(&generator, 5);
    const isodrop_draw expected = {.size = sizeof draw, .key = {7, 8, UINT64_MAX - 1}, .count = 5};
    assert_memory_equal(&draw, &expected, sizeof draw);
    assert_key(generator, 7, 8, 3);
}

static void advance_saves_and_then_moves(test_target *target) {
    const isodrop_key start[] = {{7, 8, UINT64_MAX - 1}, {0, 0, 0}, {1, 2, 3}};
    isodrop_key *keys = device_copy(target, start, sizeof start);
    assert_ok(isodrop_advance(target->context, &keys[0], 5, &keys[1]));
    assert_ok(isodrop_advance(target->context, &keys[0], (uint64_t)1 << 40, NULL));
    assert_ok(isodrop_advance(target->context, &keys[0], 0, NULL));
    const isodrop_key *found = host_copy(target, keys, sizeof start);
    assert_key(found[0], 7, 8, ((uint64_t)1 << 40) + 3);
    assert_key(found[1], 7, 8, UINT64_MAX - 1);
    assert_key(found[2], 1, 2, 3);
}

static void advance_refuses_bad_keys(test_target *target) {
    isodrop_context *context = target->context;
    const size_t bytes = 4 * sizeof(isodrop_key);
    char *memory = device_blank(target, bytes);
    void *key = memory + 32;
    EXPECT_REFUSED("generator", "NULL", isodrop_advance, context, NULL, 1, key);
    EXPECT_REFUSED("generator", "aligned", isodrop_advance, context, (void *)(memory + 4), 1, key);
    EXPECT_REFUSED("saved", "aligned", isodrop_advance, context, key, 1, (void *)(memory + 4));
    for (int at = 16; at <= 48; at += 16)
        EXPECT_REFUSED("saved|generator", "overlap", isodrop_advance, context, key, 1,
                       (void *)(memory + at));
    assert_memory_equal(host_copy(target, memory, bytes), host_blank(bytes), bytes);
}

/* Each field wraps alone. The host cannot know the sum's place in its block. */
static void device_key_joins_field_by_field(test_target *target) {
    static const char *const orders[] = {"01", "0a1", "10"};
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (uint64_t i = 0; i < 4 * LENGTH(orders); i++) {
            test_case c = case_variant(variant, 2, (const int64_t[]){16, 40});
            for (int role = 0; role < ROLE_COUNT; role++)
                if (role != ROLE_A)
                    case_lay_out(&c, role, orders[i / 4]);
            c.call.draw.key.offset = 8 + (uint64_t)variant % 3;
            c.has_device_key = true;
            c.device_key = (isodrop_key){UINT64_MAX - 5, UINT64_MAX, UINT64_MAX - 99 + i % 4};
            if (call_has_draw(c.call.op) && sampled(6))
                expect_case(target, &c);
        }
}

/* flash-attention#166, pytorch#162504: replayed calls repeated a mask, or backward saw another.
 * Every step makes the same calls, as a graph does, and nothing waits between them. */
static void replayed_steps_get_new_masks(test_target *target) {
    enum { N = 1001, LAYERS = 2, STEPS = 3 };
    isodrop_context *context = target->context;
    const isodrop_key start = {5, 6, 7};
    isodrop_key *generator = device_copy(target, &start, sizeof start);
    isodrop_key *saved = device_blank(target, sizeof *saved);
    const isodrop_tensor ones = constant_vector(target, ISODROP_F32, N, 1);
    const isodrop_tensor all = blank_vector(target, ISODROP_F32, STEPS * 2 * LAYERS * N);
    isodrop_tensor out = isodrop_vector(all.data, ISODROP_F32, N);
    for (int step = 0; step < STEPS; step++) {
        assert_ok(isodrop_advance(context, generator, LAYERS * N, saved));
        for (int pass = 0; pass < 2 * LAYERS; pass++) {
            isodrop_draw draw = isodrop_at(0, 0, (uint64_t)(pass % LAYERS) * N);
            draw.device_key = saved;
            assert_ok(pass < LAYERS
                          ? isodrop_dropout_train(context, &draw, 0.5, 0, &ones, &out, NULL)
                          : isodrop_dropout_backward(context, &draw, 0.5, 0, &ones, &out));
            out.data = (float *)out.data + N;
        }
    }
    const float *found = fetch(target, &all);
    for (uint64_t step = 0; step < STEPS; step++)
        for (uint64_t i = 0; i < 2 * LAYERS * N; i++)
            assert_true(*found++ == 2 * ref_keep(start, step * LAYERS * N + i % (LAYERS * N), 0.5));
}

const test_entry device_key_tests[] = {
    TEST(take_moves_only_the_offset, ON_HOST),
    TEST(advance_saves_and_then_moves, ON_BACKENDS),
    TEST(advance_refuses_bad_keys, ON_BACKENDS),
    TEST(device_key_joins_field_by_field, ON_BACKENDS),
    TEST(replayed_steps_get_new_masks, ON_BACKENDS),
    {0},
};
