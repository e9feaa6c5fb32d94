/* A table of layouts, shards, shared axes and ids, each with every operation and type. */
#include "../runner/suite.h"

static void check_layouts(test_target *target, const call_layout *layouts, size_t count) {
    uint64_t state = count;
    for (const call_layout *l = layouts; l < layouts + count; l++)
        for (int variant = 0; variant < VARIANT_COUNT; variant++) {
            test_case c = case_in_layout(variant, l);
            if (sampled(10))
                expect_case(target, &c);
            c.call.draw.key = random_key(&state, tensor_count(&c.call.tensor[ROLE_OUT]));
            c.call.draw.key.offset |= (uint64_t)random_between(&state, 1, 2);
            c.seed = random_next(&state);
            if (random_one_in(&state, 3))
                case_alias(&c, ROLE_OUT, ROLE_X);
            if (call_has_draw(c.call.op) && sampled(10))
                expect_case(target, &c);
        }
}

static void pitched_rows(test_target *target) {
    static const call_layout layouts[] = {
        {2, {9, 64}, .out = "0a1"},
        {2, {9, 64}, .out = "0p1"},
        {2, {9, 64}, .out = "0a1", .shift = 1},
        {2, {7, 40}, .out = "0a1", .in = "01"},
        {2, {70, 1}, .out = "0p1"},
        {2, {70, 2}, .out = "0p1"},
        {2, {41, 3}, .out = "0p1"},
        {2, {11, 49}, .out = "0a1"},
        {2, {11, 49}, .out = "01", .in = "0p1"},
        {2, {5, 197}, .out = "0a1"},
        {2, {5, 197}, .out = "0p1", .in = "0a1", .side = "01"},
        {2, {3, 1031}, .out = "0a1"},
        {2, {2, 2056}, .out = "0p1"},
        {3, {3, 5, 24}, .out = "0a1a2"},
        {3, {3, 5, 13}, .out = "0p12"},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

static void permuted_axes(test_target *target) {
    static const call_layout layouts[] = {
        {2, {8, 8}, .out = "10"},
        {2, {64, 40}, .out = "10"},
        {2, {72, 37}, .out = "10"},
        {2, {37, 72}, .out = "10"},
        {2, {16, 197}, .out = "1a0"},
        {2, {8, 1031}, .out = "10"},
        {2, {264, 3}, .out = "10"},
        {2, {32, 24}, .out = "10", .shift = 1},
        {2, {32, 24}, .out = "1p0"},
        {4, {2, 16, 7, 7}, .out = "0231"},
        {4, {2, 24, 8, 8}, .out = "0231"},
        {4, {3, 3, 9, 10}, .out = "0231"},
        {4, {2, 12, 5, 4}, .out = "0231"},
        {4, {2, 8, 5, 6}, .out = "02a31"},
        {4, {5, 32, 1, 1}, .out = "0231"},
        {4, {2, 3, 5, 16}, .out = "0213"},
        {5, {2, 8, 3, 4, 5}, .out = "02341"},
        {3, {8, 5, 12}, .out = "210"},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

static void mixed_reversed_and_broadcast(test_target *target) {
    static const call_layout layouts[] = {
        {0, {0}, .out = ""},
        {1, {301}, .out = "0-"},
        {1, {301}, .out = "0", .in = "0-"},
        {1, {301}, .out = "0s"},
        {1, {301}, .out = "0", .in = "0b", .side = "0b"},
        {2, {24, 40}, .out = "01", .in = "10"},
        {2, {24, 40}, .out = "10", .in = "01"},
        {2, {24, 40}, .out = "10", .side = "01"},
        {2, {9, 48}, .out = "0-1"},
        {2, {9, 49}, .out = "01-", .in = "0-1-"},
        {2, {16, 21}, .out = "1-0"},
        {2, {16, 21}, .out = "10-"},
        {2, {9, 48}, .out = "01", .in = "0b1", .side = "01b"},
        {2, {9, 49}, .out = "01", .in = "01b", .side = "0b1"},
        {4, {2, 16, 3, 5}, .out = "0231", .in = "0b2b3b1", .side = "0231b"},
        {4, {2, 16, 7, 7}, .out = "0123", .in = "0231"},
        {8, {2, 3, 2, 2, 3, 2, 2, 3}, .out = "01234567"},
        {8, {2, 3, 2, 2, 3, 2, 2, 3}, .out = "76543210", .in = "3-1p05b27-46s"},
        {8, {2, 2, 2, 2, 2, 2, 2, 8}, .out = "0p1p2p3p4p5p6p7"},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

static void shards(test_target *target) {
    static const call_layout layouts[] = {
        {1, {300}, .out = "0", .global_shape = {1000}, .origin = {333}},
        {2, {7, 64}, .out = "01", .global_shape = {20, 64}, .origin = {13, 0}},
        {2, {7, 64}, .out = "01", .global_shape = {7, 256}, .origin = {0, 128}},
        {2, {7, 64}, .out = "01", .global_shape = {7, 197}, .origin = {0, 5}},
        {2, {5, 197}, .out = "01", .global_shape = {9, 394}, .origin = {2, 197}},
        {2, {40, 3}, .out = "01", .global_shape = {40, 10}, .origin = {0, 7}},
        {2, {90, 1}, .out = "01", .global_shape = {90, 6}, .origin = {0, 2}},
        {2, {3, 1040}, .out = "0a1", .global_shape = {3, 2081}, .origin = {0, 1041}},
        {2, {6, 24}, .out = "01", .global_shape = {1 << 30, 8589934595}, .origin = {9, 8589934570}},
        {2, {16, 20}, .out = "10", .global_shape = {1 << 30, 8589934595}, .origin = {1 << 29, 1}},
        {4, {2, 8, 4, 7}, .out = "0231", .global_shape = {3, 16, 7, 7}, .origin = {1, 8, 3, 0}},
        {4, {2, 8, 4, 5}, .out = "0231", .global_shape = {2, 8, 8, 11}, .origin = {0, 0, 4, 6}},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

static void shared_axes(test_target *target) {
    static const call_layout layouts[] = {
        {1, {300}, .out = "0", .shared_axes = 1},
        {2, {16, 48}, .out = "01", .shared_axes = 3},
        {4, {3, 6, 8, 8}, .out = "0123", .shared_axes = 0xc},
        {4, {3, 6, 7, 7}, .out = "0123", .shared_axes = 0xc},
        {4, {3, 16, 5, 5}, .out = "0231", .shared_axes = 0xc},
        {4, {3, 5, 5, 5}, .out = "0231", .shared_axes = 0xc},
        {4, {3, 16, 5, 5}, .out = "0231", .shared_axes = 0x2},
        {4, {9, 8, 3, 5}, .out = "0231", .shared_axes = 0xe},
        {3, {9, 4, 24}, .out = "012", .shared_axes = 0x6},
        {3, {5, 3, 40}, .out = "012", .shared_axes = 0x1},
        {3, {3, 5, 37}, .out = "01a2", .shared_axes = 0x2},
        {2, {3, 1100}, .out = "01", .shared_axes = 0x2},
        {3,
         {4, 5, 16},
         .out = "012",
         .shared_axes = 0x2,
         .global_shape = {6, 50, 33},
         .origin = {2, 45, 17}},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

/* The ids are of any kind: repeated, in runs, negative or huge. */
static void ids_on_any_axis(test_target *target) {
    static const call_layout layouts[] = {
        {1, {301}, .id_axes = 1},
        {1, {1}, .id_axes = 1, .global_shape = {1}, .origin = {-7}},
        {2, {90, 3}, .id_axes = 1},
        {2, {9, 64}, .id_axes = 1},
        {2, {5, 197}, .id_axes = 1, .shift = 1},
        {2, {3, 1040}, .id_axes = 1, .global_shape = {1, 2081}, .origin = {5, 1041}},
        {2, {1, 70}, .id_axes = 1},
        {2, {70, 1}, .id_axes = 2},
        {2, {7, 40}, .id_axes = 2},
        {2, {7, 41}, .out = "0p1", .id_axes = 3},
        {2, {9, 48}, .out = "0-1-", .in = "01", .id_axes = 3},
        {2, {24, 40}, .out = "10", .id_axes = 1},
        {2, {40, 24}, .out = "10", .id_axes = 2},
        {2, {24, 40}, .in = "10", .id_axes = 1},
        {3, {4, 5, 24}, .id_axes = 2},
        {3, {4, 5, 24}, .out = "01a2", .id_axes = 3, .global_shape = {1, 1 << 30, 8589934595}},
        {4, {3, 16, 7, 7}, .out = "0231", .id_axes = 1},
        {4, {2, 16, 4, 6}, .out = "0231", .id_axes = 2},
        {4, {2, 8, 4, 6}, .out = "0231", .id_axes = 4},
        {4, {3, 3, 9, 10}, .out = "0231", .id_axes = 1},
        {8, {2, 3, 2, 2, 3, 2, 2, 3}, .out = "76543210", .id_axes = 0xff},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

static void ids_beside_shared_axes(test_target *target) {
    static const call_layout layouts[] = {
        {2, {9, 48}, .shared_axes = 1, .id_axes = 1}, /* which ignores them */
        {2, {9, 48}, .shared_axes = 1, .id_axes = 2},
        {3, {9, 4, 24}, .shared_axes = 0x6, .id_axes = 1},
        {3, {3, 5, 37}, .shared_axes = 0x2, .id_axes = 0x7},
        {4, {3, 6, 7, 7}, .shared_axes = 0xc, .id_axes = 0x3},
        {4, {3, 16, 5, 5}, .out = "0231", .shared_axes = 0xc, .id_axes = 1},
        {4, {3, 3, 9, 10}, .out = "0231", .shared_axes = 0xc, .id_axes = 1},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

/* Every operation and mask that may mix types, with every pair. The variants hold only some. */
static void every_mixture_of_types(test_target *target) {
    static const int pairs[][2] = {{ISODROP_F32, ISODROP_F16},
                                   {ISODROP_F32, ISODROP_BF16},
                                   {ISODROP_F16, ISODROP_F32},
                                   {ISODROP_BF16, ISODROP_F32}};
    static const call_layout layouts[] = {
        {1, .shape = {4101}},        {1, {1003}, .shift = 1},
        {2, {9, 64}, .out = "0a1"},  {2, {5, 197}, .global_shape = {9, 394}, .origin = {2, 197}},
        {2, {5, 264}, .id_axes = 1}, {4, {2, 16, 7, 7}, .out = "0231"},
        {2, {24, 40}, .in = "10"},
    };
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (size_t i = 0; i < LENGTH(pairs) * LENGTH(layouts); i++) {
            const int x_type = pairs[i % LENGTH(pairs)][0], y_type = pairs[i % LENGTH(pairs)][1];
            test_case c = case_in_layout(variant, &layouts[i / LENGTH(pairs)]);
            isodrop_tensor *x = &c.call.tensor[ROLE_X];
            if (!c.call.given[ROLE_X] || x->dtype != y_type ||
                c.call.tensor[ROLE_OUT].dtype != y_type ||
                !call_takes_x_type(c.call.op, x_type, y_type))
                continue;
            x->dtype = x_type;
            if (i % 3 == 0)
                case_alias(&c, ROLE_OUT, ROLE_B);
            if (sampled(6))
                expect_case(target, &c);
        }
}

/* Each axis of the bias and the residual is full or 1, and leading ones may be left out. */
static void broadcast_bias_and_residual(test_target *target) {
    static const char *const orders[] = {"012", "021"};
    const int64_t shape[] = {3, 8, 24};
    for (int i = 0; i < 4 * 2 * 8 * 8; i++) {
        const int dtype = ISODROP_F32 + i % 4, full_axes[] = {i / 8 % 8, i / 64};
        test_case c = case_dense(OP_BIAS_DROPOUT_ADD, dtype, 3, shape);
        case_lay_out(&c, ROLE_X, orders[i / 4 % 2]);
        case_lay_out(&c, ROLE_OUT, orders[i / 4 % 2]);
        for (int role = ROLE_A; role <= ROLE_B; role++) {
            int64_t own[3];
            int rank = 0;
            for (int axis = 0; axis < 3; axis++) {
                const bool full = full_axes[role - ROLE_A] >> axis & 1;
                if (full || rank > 0 || role == ROLE_B)
                    own[rank++] = full ? shape[axis] : 1;
            }
            c.call.given[role] = true;
            c.call.tensor[role] = isodrop_dense(NULL, (isodrop_dtype)dtype, rank, own);
        }
        if (sampled(8))
            expect_case(target, &c);
    }
}

/* The stride of an axis of length 1 leads nowhere, and entries beyond the rank mean nothing. */
static void unused_entries_are_ignored(test_target *target) {
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        test_case c = case_variant(variant, 3, (const int64_t[]){5, 1, 24});
        for (int role = 0; role < ROLE_COUNT; role++) {
            isodrop_tensor *tensor = &c.call.tensor[role];
            tensor->strides[1] = role % 2 ? 0 : -12345;
            tensor->shape[3] = -1;
            tensor->strides[7] = INT64_MIN;
        }
        expect_case(target, &c);
    }
}

const test_entry layout_tests[] = {
    TEST(pitched_rows, ON_BACKENDS),
    TEST(permuted_axes, ON_BACKENDS),
    TEST(mixed_reversed_and_broadcast, ON_BACKENDS),
    TEST(shards, ON_BACKENDS),
    TEST(shared_axes, ON_BACKENDS),
    TEST(ids_on_any_axis, ON_BACKENDS),
    TEST(ids_beside_shared_axes, ON_BACKENDS),
    TEST(every_mixture_of_types, ON_BACKENDS),
    TEST(broadcast_bias_and_residual, ON_BACKENDS),
    TEST(unused_entries_are_ignored, ON_BACKENDS),
    {0},
};
