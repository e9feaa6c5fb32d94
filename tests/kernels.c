/* Shapes chosen to reach each GPU kernel, from the conditions of the try_ functions in src/gpu.
 * Each spans several thread blocks, the last one in part. A thread block takes up to 4,096 elements
 * in dense_shard, which needs a whole one, and up to 16,384 in dense. */
#include "suite.h"

#include <string.h>

/* All operands have one order, as case_lay_out reads it, and one shift. */
typedef struct geometry {
    int rank;
    int64_t shape[4];
    const char *order;
    int shift;
    bool row_bias; /* otherwise a bias is laid out as the rest, as dense_shard and tiles need */
    uint32_t shared_axes;
    int64_t global_shape[4], origin[4];
} geometry;

#define NO_CARRY ((uint64_t)1 << 31)
#define LOW_CARRY ((uint64_t)1 << 34)
#define WRAP 0

/* The host picks a kernel by the phase that it sees, and a device key then moves that phase. */
static const struct setting {
    uint64_t middle; /* about the position of the middle element */
    uint64_t phase, device_offset;
    bool in_place, fenced;
} settings[] = {
    {NO_CARRY, .phase = 0},
    {LOW_CARRY, .phase = 1, .in_place = true},
    {WRAP, .phase = 3, .fenced = true},
    {NO_CARRY, .phase = 0, .device_offset = 4099, .fenced = true},
    {WRAP, .phase = 0, .device_offset = LOW_CARRY + 2, .in_place = true},
    {LOW_CARRY, .phase = 2, .device_offset = UINT64_MAX - 2},
};

static test_case case_under(const geometry *g, int variant, const struct setting *s) {
    test_case c = case_variant(variant, g->rank, g->shape);
    const isodrop_tensor *out = &c.call.tensor[ROLE_OUT];
    if (c.call.given[ROLE_BIAS] && !g->row_bias)
        case_give(&c, ROLE_BIAS, out->dtype);
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (role != ROLE_BIAS || !g->row_bias)
            case_lay_out(&c, role, g->order);
        c.operand[role].shift = g->shift;
    }
    if (s->in_place)
        case_alias(&c, ROLE_OUT, ROLE_X);
    c.fenced = s->fenced && g->shift == 0;

    isodrop_draw *draw = &c.call.draw;
    draw->shared_axes = g->shared_axes;
    memcpy(draw->global_shape, g->global_shape, sizeof g->global_shape);
    memcpy(draw->origin, g->origin, sizeof g->origin);
    const uint64_t middle = call_site_of(&c.call, tensor_count(out) / 2).index;
    draw->key.offset =
        (s->middle - middle - s->device_offset) / 4 * 4 + (uint64_t)g->shift + s->phase;
    c.has_device_key = s->device_offset != 0;
    c.device_key = (isodrop_key){3, UINT64_MAX, s->device_offset};
    return c;
}

/* A quick run gives each variant one setting with a device key and one without. */
static void check_variant(test_target *target, const geometry *g, int variant) {
    const int half = LENGTH(settings) / 2;
    for (int s = 0; s < 2 * half; s++) {
        if (test_is_quick() && s % half != (variant + g->shape[0]) % half)
            continue;
        const test_case c = case_under(g, variant, &settings[s]);
        if (call_has_draw(c.call.op) || !c.has_device_key)
            expect_case(target, &c);
    }
}

static void check_geometries(test_target *target, const geometry *list, size_t count) {
    for (const geometry *g = list; g < list + count; g++)
        for (int variant = 0; variant < VARIANT_COUNT; variant++)
            check_variant(target, g, variant);
}

/* At least what a thread block takes of a vector. */
static int64_t block_elements(int variant) {
    const api_call call = case_variant(variant, 0, NULL).call;
    const int dtype = call.tensor[ROLE_OUT].dtype;
    const bool narrow = ref_size(dtype) <= 2;
    if (call.given[ROLE_X])
        return narrow ? 4096 : 512;
    return dtype == ISODROP_BIT || (narrow && call.op == OP_UNIFORM) ? 16384 : narrow ? 4096 : 2048;
}

/* A shift gives the row a head. 16-bit masks at an odd phase go to dense_shard. */
static void kernel_dense(test_target *target) {
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (int shift = 0; shift <= 7; shift += 7) {
            const geometry g = {
                1, {3 * block_elements(variant) + 4 + shift}, .order = "0", .shift = shift};
            const struct setting in_phase = {shift ? WRAP : LOW_CARRY, .phase = 0};
            const test_case c = case_under(&g, variant, &in_phase);
            expect_case(target, &c);
            check_variant(target, &g, variant);
        }
}

static const geometry dense_shards[] = {
    /* The shortest ragged rows, with the most padding, take the most shared memory. */
    {2, {251, 33}, .order = "01", .global_shape = {300, 67}, .origin = {9, 34}},
    {2, {219, 38}, .order = "01", .global_shape = {219, 8589934595}, .origin = {0, 5}},
    /* Rows longer than a thread block, and whole runs at an odd stride. */
    {2, {2, 4111}, .order = "01", .global_shape = {2, 9000}, .origin = {0, 4000}},
    {2, {257, 32}, .order = "01", .global_shape = {257, 97}, .origin = {0, 64}},
    {2, {43, 197}, .order = "01", .shared_axes = 1},
};

static void kernel_dense_shard(test_target *target) {
    check_geometries(target, dense_shards, LENGTH(dense_shards));
}

/* Their thresholds do not fit the comparison that the kernels make of a whole word. */
static void kernel_dense_shard_keeps_all_or_none(test_target *target) {
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (int p = 0; p <= 1; p++) {
            test_case c = case_under(dense_shards, variant, settings);
            c.call.p = p;
            if (call_has_draw(c.call.op) && call_writes(&c.call, ROLE_MASK))
                expect_case(target, &c);
        }
}

/* Lanes trade halves of 64-bit outputs where rows are a multiple of 8, but not of 4 alone. */
static void kernel_whole_rows(test_target *target) {
    static const geometry list[] = {
        {2, {107, 40}, .order = "0a1", .row_bias = true},
        {2, {31, 36}, .order = "0a1"},
        {2, {53, 40}, .order = "01", .shared_axes = 2},
        {3, {9, 19, 24}, .order = "01a2", .global_shape = {10, 20, 51}, .origin = {1, 1, 26}},
        {3, {17, 17, 8}, .order = "0-a1a2", .shared_axes = 4},
    };
    check_geometries(target, list, LENGTH(list));
}

/* A head that is the same in each row, and one that is not; then threads that cross the rows. */
static void kernel_rows(test_target *target) {
    static const geometry list[] = {
        {2, {29, 40}, .order = "0a1", .shift = 3},
        {3, {3, 11, 40}, .order = "0p1p2", .row_bias = true},
        {2, {37, 40}, .order = "10"},
        {1, {1101}, .order = "0s"},
    };
    check_geometries(target, list, LENGTH(list));
}

/* The last tile has 8 rows, as a written bit mask needs, more than 4, and fewer. */
static void kernel_tiles(test_target *target) {
    static const geometry list[] = {
        {4, {3, 40, 9, 8}, .order = "0231"},
        {2, {48, 181}, .order = "10", .global_shape = {50, 203}, .origin = {2, 21}},
        {3, {16, 24, 19}, .order = "021"},
    };
    check_geometries(target, list, LENGTH(list));
}

/* Only a written bit mask leads there at these sizes. A byte spans two rows, three, and eight. */
static void kernel_flat(test_target *target) {
    static const geometry list[] = {
        {2, {55, 21}, .order = "0p1", .row_bias = true},
        {2, {367, 3}, .order = "0p1"},
        {2, {1099, 1}, .order = "01", .global_shape = {1099, 3}, .origin = {0, 1}},
    };
    check_geometries(target, list, LENGTH(list));
}

const test_entry kernel_tests[] = {
    TEST(kernel_dense, ON_BACKENDS),
    TEST(kernel_dense_shard, ON_BACKENDS),
    TEST(kernel_dense_shard_keeps_all_or_none, ON_BACKENDS),
    TEST(kernel_whole_rows, ON_BACKENDS),
    TEST(kernel_rows, ON_BACKENDS),
    TEST(kernel_tiles, ON_BACKENDS),
    TEST(kernel_flat, ON_BACKENDS),
    {0},
};
