/* The two promises: programs keep working, and a key gives the same bits for ever.
 * No number in this file may change. */
#include "../runner/suite.h"

#include <stdio.h>
#include <string.h>

#define assert_field(type, field, offset, size)                                                    \
    do {                                                                                           \
        assert_int_equal(offsetof(type, field), offset);                                           \
        assert_int_equal(sizeof(((type *)0)->field), size);                                        \
    } while (0)

static void struct_layouts(test_target *target) {
    (void)target;
    if (sizeof(void *) != 8)
        skip();
    assert_int_equal(sizeof(isodrop_key), 24);
    assert_field(isodrop_key, seed, 0, 8);
    assert_field(isodrop_key, subsequence, 8, 8);
    assert_field(isodrop_key, offset, 16, 8);

    assert_int_equal(sizeof(isodrop_tensor), 152);
    assert_field(isodrop_tensor, data, 0, 8);
    assert_field(isodrop_tensor, dtype, 8, 4);
    assert_field(isodrop_tensor, rank, 12, 4);
    assert_field(isodrop_tensor, shape, 16, 64);
    assert_field(isodrop_tensor, strides, 80, 64);
    assert_field(isodrop_tensor, reserved, 144, 8);

    assert_true(sizeof(isodrop_draw) >= 240); /* fields may be appended */
    assert_field(isodrop_draw, size, 0, 4);
    assert_field(isodrop_draw, shared_axes, 4, 4);
    assert_field(isodrop_draw, key, 8, 24);
    assert_field(isodrop_draw, count, 32, 8);
    assert_int_equal(offsetof(isodrop_draw, device_key), 40);
    assert_field(isodrop_draw, global_shape, 48, 64);
    assert_field(isodrop_draw, origin, 112, 64);
    assert_field(isodrop_draw, ids, 176, 64);
}

static void assert_numbered_from(int first, const int *constants, size_t count) {
    for (size_t i = 0; i < count; i++)
        assert_int_equal(constants[i], first + (int)i);
}

static void constants(test_target *target) {
    (void)target;
    static const int statuses[] = {ISODROP_OK, ISODROP_ERROR_ARGUMENT, ISODROP_ERROR_UNAVAILABLE,
                                   ISODROP_ERROR_MEMORY, ISODROP_ERROR_DEVICE};
    static const int backends[] = {ISODROP_AUTO, ISODROP_CPU, ISODROP_CUDA, ISODROP_HIP};
    static const int types[] = {ISODROP_F32, ISODROP_F64, ISODROP_F16, ISODROP_BF16, ISODROP_I32,
                                ISODROP_I64, ISODROP_U32, ISODROP_U8,  ISODROP_BIT};
    static const int flags[] = {ISODROP_INVERTED, ISODROP_CLASSIC, ISODROP_MULTIPLY};
    assert_numbered_from(0, statuses, LENGTH(statuses));
    assert_numbered_from(0, backends, LENGTH(backends));
    assert_numbered_from(1, types, LENGTH(types));
    assert_numbered_from(0, flags, LENGTH(flags));
    assert_int_equal(ISODROP_MAX_RANK, 8);
    assert_int_equal(sizeof(isodrop_status), 4);
    assert_int_equal(sizeof(isodrop_backend), 4);
    assert_int_equal(sizeof(isodrop_dtype), 4);
}

static void version_matches_header(test_target *target) {
    (void)target;
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", ISODROP_VERSION_MAJOR, ISODROP_VERSION_MINOR,
             ISODROP_VERSION_PATCH);
    assert_string_equal(isodrop_version(), version);
}

/* FNV-1a of the output of digest_case, worked out in exact rational arithmetic. */
static const struct pinned {
    call_op op;
    int dtype;
    uint32_t flags;
    int64_t int_lo, int_hi;
    uint64_t digest;
} pinned[] = {
    {OP_BITS, ISODROP_U32, 0, 0, 0, 0x67ad71bc00ead43f},
    {OP_UNIFORM_INT, ISODROP_U8, 0, 0, 256, 0x7bbb383bfb549bde},
    {OP_UNIFORM_INT, ISODROP_I32, 0, -1000, 1000, 0x1b3a22019a387ece},
    {OP_UNIFORM_INT, ISODROP_U32, 0, 1, 4294967296, 0x04644ca587391f7c},
    {OP_UNIFORM_INT, ISODROP_I64, 0, INT64_MIN, 9223372036854775807, 0xb00b3b9b63fffb2b},
    {OP_MASK, ISODROP_U8, 0, 0, 0, 0x564716d17ad0be30},
    {OP_MASK, ISODROP_BIT, 0, 0, 0, 0xba5228cfe50b2c37},
    {OP_UNIFORM, ISODROP_F32, 0, 0, 0, 0x8f714ea3cceae363},
    {OP_MASK, ISODROP_F32, 0, 0, 0, 0xd119f60592a8a038},
    {OP_THRESHOLD, ISODROP_F32, 0, 0, 0, 0x1373a838000d41c3},
    {OP_FILL, ISODROP_F32, 0, 0, 0, 0xb9051440ac57cc73},
    {OP_TRAIN, ISODROP_F32, 0, 0, 0, 0x8c51f625aace556d},
    {OP_TRAIN, ISODROP_F32, ISODROP_CLASSIC, 0, 0, 0xbffc67bedd3d8cc4},
    {OP_TEST, ISODROP_F32, ISODROP_CLASSIC, 0, 0, 0xf8a5ae87cfae03e3},
    {OP_BACKWARD, ISODROP_F32, ISODROP_MULTIPLY, 0, 0, 0x84856a9fd4f1ebed},
    {OP_BIAS_DROPOUT_ADD, ISODROP_F32, 0, 0, 0, 0xf94a090dd99ab5c8},
    {OP_UNIFORM, ISODROP_F64, 0, 0, 0, 0xe65c508303bf8914},
    {OP_MASK, ISODROP_F64, 0, 0, 0, 0x3319fe6eb44d93f8},
    {OP_THRESHOLD, ISODROP_F64, 0, 0, 0, 0xfca5919fa1a93b58},
    {OP_FILL, ISODROP_F64, 0, 0, 0, 0x2e06ef774a9f0ea8},
    {OP_TRAIN, ISODROP_F64, 0, 0, 0, 0xc2fc8c6e6e9f719b},
    {OP_TRAIN, ISODROP_F64, ISODROP_CLASSIC, 0, 0, 0x280dcf786abfc2b8},
    {OP_TEST, ISODROP_F64, ISODROP_CLASSIC, 0, 0, 0x218b40d27fd10ae5},
    {OP_BACKWARD, ISODROP_F64, ISODROP_MULTIPLY, 0, 0, 0x9a068bf46d6bc41b},
    {OP_BIAS_DROPOUT_ADD, ISODROP_F64, 0, 0, 0, 0x08a1313188f12a7e},
    {OP_UNIFORM, ISODROP_F16, 0, 0, 0, 0x7050c791e9ac0f68},
    {OP_MASK, ISODROP_F16, 0, 0, 0, 0xcf63e47d10dccac9},
    {OP_THRESHOLD, ISODROP_F16, 0, 0, 0, 0x624e98efd3a0e035},
    {OP_FILL, ISODROP_F16, 0, 0, 0, 0xbd1c7865f4a55395},
    {OP_TRAIN, ISODROP_F16, 0, 0, 0, 0x9fc9dcc5d0e46a74},
    {OP_TRAIN, ISODROP_F16, ISODROP_CLASSIC, 0, 0, 0x6ed642a158f0a50c},
    {OP_TEST, ISODROP_F16, ISODROP_CLASSIC, 0, 0, 0x3f26159e39cdf5dd},
    {OP_BACKWARD, ISODROP_F16, ISODROP_MULTIPLY, 0, 0, 0xabcf1c23c6d6e3f4},
    {OP_BIAS_DROPOUT_ADD, ISODROP_F16, 0, 0, 0, 0x56a658dfd81426c5},
    {OP_UNIFORM, ISODROP_BF16, 0, 0, 0, 0xa75a4ee34b5b781f},
    {OP_MASK, ISODROP_BF16, 0, 0, 0, 0xf8301d247587cbf0},
    {OP_THRESHOLD, ISODROP_BF16, 0, 0, 0, 0xf7982d78a4a332d1},
    {OP_FILL, ISODROP_BF16, 0, 0, 0, 0x7b5f389b5204fb23},
    {OP_TRAIN, ISODROP_BF16, 0, 0, 0, 0xa28c7321ddcfc614},
    {OP_TRAIN, ISODROP_BF16, ISODROP_CLASSIC, 0, 0, 0xb326b5a33f2e3d88},
    {OP_TEST, ISODROP_BF16, ISODROP_CLASSIC, 0, 0, 0x0d9deb22c99bd5dd},
    {OP_BACKWARD, ISODROP_BF16, ISODROP_MULTIPLY, 0, 0, 0x46ad681bb7838194},
    {OP_BIAS_DROPOUT_ADD, ISODROP_BF16, 0, 0, 0, 0xc75ce5478f54e32a},
};

/* The same for what version 1.1 added. An x_type of 0 is the output's. */
static const struct pinned_addition {
    call_op op;
    int dtype, x_type;
    uint64_t digest;
} pinned_additions[] = {
    {OP_NORMAL, ISODROP_F32, 0, 0x40f2609e9615e31e},
    {OP_LOG_NORMAL, ISODROP_F32, 0, 0x5b707f0caa5cf0ba},
    {OP_EXPONENTIAL, ISODROP_F32, 0, 0x8c65eff66eafd967},
    {OP_TRUNCATED_NORMAL, ISODROP_F32, 0, 0x1a13e521a30cdde3},
    {OP_NORMAL, ISODROP_F64, 0, 0xed13bc65f336fa48},
    {OP_LOG_NORMAL, ISODROP_F64, 0, 0x83d1880516a73520},
    {OP_EXPONENTIAL, ISODROP_F64, 0, 0x47cd633f787de76d},
    {OP_TRUNCATED_NORMAL, ISODROP_F64, 0, 0x873bce87f621fad2},
    {OP_NORMAL, ISODROP_F16, 0, 0x012ac97dbde14449},
    {OP_LOG_NORMAL, ISODROP_F16, 0, 0x918bb1faa696403c},
    {OP_EXPONENTIAL, ISODROP_F16, 0, 0x0d8dfcd1bb7c18d6},
    {OP_TRUNCATED_NORMAL, ISODROP_F16, 0, 0xca7972d6f1845342},
    {OP_NORMAL, ISODROP_BF16, 0, 0x7e4795503929d171},
    {OP_LOG_NORMAL, ISODROP_BF16, 0, 0xd9c562c6db20343a},
    {OP_EXPONENTIAL, ISODROP_BF16, 0, 0xe5151ea15b3c3fb8},
    {OP_TRUNCATED_NORMAL, ISODROP_BF16, 0, 0x2ba9ea8ae0b463f3},
    {OP_STOCHASTIC_ROUND, ISODROP_F16, ISODROP_F32, 0xdd829bead4d34ff3},
    {OP_STOCHASTIC_ROUND, ISODROP_BF16, ISODROP_F32, 0x7ef0f52b81d1b7ba},
    {OP_TRAIN, ISODROP_F16, ISODROP_F32, 0x7c745eeb3e3ce891},
    {OP_BIAS_DROPOUT_ADD, ISODROP_F16, ISODROP_F32, 0xeddea4c821ca9f1e},
    {OP_TRAIN, ISODROP_BF16, ISODROP_F32, 0xea4e80278c7009ca},
    {OP_BIAS_DROPOUT_ADD, ISODROP_BF16, ISODROP_F32, 0x2c5ffa3b887d8b72},
    {OP_TRAIN, ISODROP_F32, ISODROP_F16, 0x81aa1a77f8db375e},
    {OP_BIAS_DROPOUT_ADD, ISODROP_F32, ISODROP_F16, 0xcb29e707c9467dfa},
    {OP_TRAIN, ISODROP_F32, ISODROP_BF16, 0xe1f3402bcc354882},
    {OP_BIAS_DROPOUT_ADD, ISODROP_F32, ISODROP_BF16, 0x5f1b7f07b5014b14},
};

enum { ROWS = 27, COLUMNS = 37, COUNT = ROWS * COLUMNS };

/* A shard whose positions cross 2^34. Its inputs are uniform in [-4, 4), seeded by their role. */
static test_case digest_case(const struct pinned *row, int x_type,
                             uint64_t inputs[ROLE_MASK][COUNT]) {
    test_case c = case_dense(row->op, row->dtype, 2, (const int64_t[]){ROWS, COLUMNS});
    c.call.draw = isodrop_at(0x0123456789abcdef, 42, ((uint64_t)1 << 34) - 1001);
    c.call.draw.global_shape[0] = 40;
    c.call.draw.global_shape[1] = 64;
    c.call.draw.origin[0] = 3;
    c.call.draw.origin[1] = 5;
    c.call.p = 0.1;
    c.call.flags = row->flags;
    c.call.lo = -0.1;
    c.call.hi = 0.3;
    c.call.mean = 0.1;
    c.call.std = 0.5;
    c.call.threshold = 0.7;
    c.call.int_lo = row->int_lo;
    c.call.int_hi = row->int_hi;
    if (x_type)
        case_give(&c, ROLE_X, x_type);
    if (call_parameter(row->op, ROLE_B))
        case_give(&c, ROLE_B, row->dtype);
    if (call_parameter(row->op, ROLE_A)) {
        case_give(&c, ROLE_A, row->dtype);
        c.call.tensor[ROLE_A].shape[0] = 1;
    }
    for (int role = 0; role < ROLE_MASK; role++) {
        if (!c.call.given[role])
            continue;
        const ref_range range = ref_range_of(c.call.tensor[role].dtype, -4, 4);
        for (int i = 0; i < COUNT; i++)
            inputs[role][i] = ref_uniform((isodrop_key){(uint64_t)role, 0, 0}, (uint64_t)i, &range);
        case_set_values(&c, role, inputs[role], COUNT);
    }
    return c;
}

static void expect_digest(test_target *target, const struct pinned *row, int x_type) {
    uint64_t inputs[ROLE_MASK][COUNT];
    const test_case c = digest_case(row, x_type, inputs);
    case_image image = image_make(&c);
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t at = 0; at < tensor_span_of(&c.call.tensor[ROLE_OUT]).bytes; at++)
        digest = (digest ^ image.expected[image.at[ROLE_OUT] + at]) * 0x100000001b3;
    assert_int_equal(digest, row->digest);
    expect_image(target, &image);
    image_free(&image);
}

static void pinned_digests(test_target *target) {
    for (size_t i = 0; i < LENGTH(pinned); i++)
        expect_digest(target, &pinned[i], 0);
    for (size_t i = 0; i < LENGTH(pinned_additions); i++) {
        const struct pinned_addition *row = &pinned_additions[i];
        expect_digest(target, &(struct pinned){row->op, row->dtype, .digest = row->digest},
                      row->x_type);
    }
}

/* What follows such a draw is the caller's other data, and must not be taken for ids. */
static isodrop_status invoke_with_first_draw(isodrop_context *context, const api_call *call) {
    isodrop_draw draw = call->draw;
    draw.size = offsetof(isodrop_draw, ids);
    memset(draw.ids, 0xa5, sizeof draw.ids);
    return call_invoke_with(context, call, &draw);
}

static void a_draw_of_version_1_0(test_target *target) {
    const call_layout shard = {2, {5, 24}, .global_shape = {9, 50}, .origin = {1, 7}};
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        test_case c = case_in_layout(variant, &shard);
        c.invoke = invoke_with_first_draw;
        expect_case(target, &c);
    }
}

const test_entry compatibility_tests[] = {
    TEST(struct_layouts, ON_HOST),
    TEST(constants, ON_HOST),
    TEST(version_matches_header, ON_HOST),
    TEST(pinned_digests, ON_BACKENDS),
    TEST(a_draw_of_version_1_0, ON_BACKENDS),
    {0},
};
