/* Shapes chosen for each GPU walk, from the conditions in src/gpu/choice.h. Each spans several
 * thread blocks, the last one in part. Threads take more runs only in far larger tensors, which are
 * in large.c. */
#include "../runner/suite.h"

#include "../support/recorder.h"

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

static test_case case_under(const call_layout *layout, int variant, const struct setting *s) {
    test_case c = case_in_layout(variant, layout);
    if (s->in_place)
        case_alias(&c, ROLE_OUT, ROLE_X);
    c.fenced = s->fenced && layout->shift == 0;
    c.seed += s->phase;
    const uint64_t middle = call_site_of(&c.call, tensor_count(&c.call.tensor[ROLE_OUT]) / 2).index;
    c.call.draw.key.offset =
        (s->middle - middle - s->device_offset) / 4 * 4 + (uint64_t)layout->shift + s->phase;
    c.has_device_key = s->device_offset != 0;
    c.device_key = (isodrop_key){3, UINT64_MAX, s->device_offset};
    return c;
}

/* A quick run gives each variant one setting with a device key and one without. A sampler has no
 * kernel for each walk, so it gets one setting in any run. */
static void check_layouts(test_target *target, const call_layout *list, size_t count) {
    const int half = LENGTH(settings) / 2;
    for (const call_layout *layout = list; layout < list + count; layout++)
        for (int variant = 0; variant < VARIANT_COUNT; variant++)
            for (int s = 0; s < 2 * half; s++) {
                if (test_is_quick() && s % half != (variant + layout->shape[0]) % half)
                    continue;
                const test_case c = case_under(layout, variant, &settings[s]);
                if (call_is_sampler(c.call.op) &&
                    (s != (variant + layout->shape[0]) % (2 * half) || !sampled(4)))
                    continue;
                if (call_has_draw(c.call.op) || !c.has_device_key)
                    expect_case(target, &c);
            }
}

/* A shift gives the row a head. A device key sends whole runs to the walk along rows. */
static const call_layout dense[] = {
    {1, .shape = {2 * 4096 + 8}},
    {1, {2 * 4096 + 11}, .shift = 7},
};

/* Lanes trade halves of 64-bit outputs where rows are a multiple of 8, but not of 4 alone. */
static const call_layout whole_rows[] = {
    {2, {107, 40}, .out = "0a1"},
    {2, {53, 40}, .shared_axes = 2},
    {2, {19, 264}, .id_axes = 1},
    {3, {9, 19, 24}, .out = "01a2", .global_shape = {10, 20, 51}, .origin = {1, 1, 26}},
    {3, {17, 17, 8}, .out = "0-a1a2", .shared_axes = 4},
    {2, {31, 36}, .out = "0a1", .full_bias = true},
};

/* Gapless memory that is out of step with Philox. */
static const call_layout staged[] = {
    {2, {251, 33}, .full_bias = true, .global_shape = {300, 67}, .origin = {9, 34}},
    {2, {2741, 3}, .full_bias = true, .global_shape = {2741, 8589934595}, .origin = {0, 5}},
    {2, {1367, 3}, .full_bias = true, .id_axes = 1},
    /* Rows longer than a thread block, and whole runs at an odd stride. */
    {2, {2, 4111}, .full_bias = true, .global_shape = {2, 9000}, .origin = {0, 4000}},
    {2, {129, 32}, .full_bias = true, .global_shape = {129, 97}, .origin = {0, 64}},
    {2, {23, 197}, .full_bias = true, .shared_axes = 1},
    /* The colours of a pixel. */
    {4, {2, 3, 37, 39}, .out = "0231", .full_bias = true},
    {4, {5, 3, 17, 19}, .out = "0231", .full_bias = true, .shared_axes = 0xc},
    /* Many more colours, and small transposed planes: one after another, and as a shard. */
    {3, {2, 61, 37}, .out = "021", .full_bias = true},
    {3, {2, 383, 13}, .out = "021", .full_bias = true}, /* staged only with runs of 4 */
    {3, {131, 7, 5}, .out = "021", .full_bias = true},
    {4,
     {23, 7, 3, 9},
     .out = "0132",
     .full_bias = true,
     .global_shape = {23, 11, 3, 9},
     .origin = {0, 2}},
};

/* Only a written bit mask takes these there. A byte spans two rows, three, and eight. */
static const call_layout packed[] = {
    {2, {211, 21}, .out = "0p1"},
    {2, {367, 3}, .out = "0p1"},
    {2, {1099, 1}, .global_shape = {1099, 3}, .origin = {0, 1}},
};

/* A tile is up to 128 points high, and the last one is cut at several heights. On the AMD
 * interpreter, whose GPU is tiny, the last two give a thread high tiles, and several planes. */
static const call_layout tiles[] = {
    {4, {3, 40, 9, 8}, .out = "0231", .full_bias = true},
    {3, {7, 32, 19}, .out = "021", .full_bias = true, .id_axes = 1},
    {2, {48, 691}, .out = "10", .full_bias = true, .global_shape = {50, 713}, .origin = {2, 21}},
    {4, {21, 32, 7, 7}, .out = "0231", .full_bias = true},
};

/* A thread's part of a column ends with a whole batch, with some of one, and before the first. */
static const call_layout columns[] = {
    {2, {389, 27}, .out = "10", .full_bias = true},
    {3,
     {3, 21, 33},
     .out = "0p21",
     .full_bias = true,
     .global_shape = {3, 21, 70},
     .origin = {0, 0, 35}},
    {2, {141, 5}, .out = "10", .full_bias = true, .id_axes = 1},
    {2, {67, 11}, .out = "1-0", .full_bias = true},
};

/* A head that is the same in each row, and one that is not; then threads that cross the rows. */
static const call_layout general[] = {
    {2, {29, 40}, .out = "0a1", .shift = 3},
    {3, {3, 11, 40}, .out = "0p1p2"},
    {2, {37, 40}, .out = "10", .in = "01"},
    {1, {1101}, .out = "0s"},
    {1, {1101}, .id_axes = 1},
    {1, {1101}, .shared_axes = 1},
};

static void kernel_dense(test_target *target) {
    check_layouts(target, dense, LENGTH(dense));
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (int i = 0; i < 2; i++) { /* in step with Philox up to a carry */
            const struct setting in_phase = {i ? WRAP : LOW_CARRY, .phase = 0};
            const test_case c = case_under(&dense[i], variant, &in_phase);
            expect_case(target, &c);
        }
}

static void kernel_whole_rows(test_target *target) {
    check_layouts(target, whole_rows, LENGTH(whole_rows));
}

static void kernel_staged(test_target *target) {
    check_layouts(target, staged, LENGTH(staged));
    check_layouts(target, packed, LENGTH(packed));
}

static void kernel_tiles(test_target *target) {
    check_layouts(target, tiles, LENGTH(tiles));
}

static void kernel_columns(test_target *target) {
    check_layouts(target, columns, LENGTH(columns));
}

static void kernel_general(test_target *target) {
    check_layouts(target, general, LENGTH(general));
}

static const struct walk {
    const char *name;
    const call_layout *layouts;
    size_t count;
} walks[] = {{"dense", dense, LENGTH(dense)},      {"rows", whole_rows, LENGTH(whole_rows)},
             {"staged", staged, LENGTH(staged)},   {"staged", packed, LENGTH(packed)},
             {"tiles", tiles, LENGTH(tiles)},      {"columns", columns, LENGTH(columns)},
             {"general", general, LENGTH(general)}};

/* Their thresholds do not fit the comparison that the kernels make of a whole word. */
static void kernels_keep_all_or_none(test_target *target) {
    for (const struct walk *walk = walks; walk < walks + LENGTH(walks); walk++)
        for (int i = 0; i < 2 * VARIANT_COUNT; i++) {
            test_case c = case_under(walk->layouts, i / 2, settings);
            c.call.p = i % 2;
            if (call_has_p(c.call.op) && call_has_draw(c.call.op) && sampled(4))
                expect_case(target, &c);
        }
}

static const char *walk_of(const test_case *c) {
    static _Alignas(64) char memory[1 << 22];
    const case_image image = image_plan(c);
    assert_true(image.bytes <= sizeof memory);
    const api_call call = image_call(&image, memory);
    assert_ok(call_invoke(recorder(), &call));
    return recorded_walk();
}

/* For training on f32. Other operations and types may take another walk. */
static void each_layout_takes_the_walk_that_it_is_listed_under(test_target *target) {
    (void)target;
    for (const struct walk *walk = walks; walk < walks + LENGTH(walks); walk++)
        for (const call_layout *layout = walk->layouts; layout < walk->layouts + walk->count;
             layout++) {
            const call_form form = {OP_TRAIN, .mask = walk->layouts == packed ? ISODROP_BIT : 0};
            test_case c = case_of(call_in_layout(&form, ISODROP_F32, layout));
            case_place(&c, layout);
            c.call.draw.key.offset = (uint64_t)layout->shift;
            assert_string_equal(walk_of(&c), walk->name);
        }
}

/* In tiles, each of its rows would take a thread, which is more than AMD's GPUs can launch. The
 * recorder touches no memory. */
static void too_many_rows_for_tiles_take_another_walk(test_target *target) {
    static _Alignas(64) char memory[64];
    (void)target;
    const int64_t rows[] = {1 << 20, ((int64_t)1 << 32) - 8};
    for (size_t i = 0; i < LENGTH(rows); i++) {
        const call_layout layout = {2, {rows[i], 2}, .out = "10"};
        api_call call = call_in_layout(&(call_form){.op = OP_TRAIN}, ISODROP_BF16, &layout);
        call.tensor[ROLE_OUT].data = call.tensor[ROLE_X].data = memory;
        assert_ok(call_invoke(recorder(), &call));
        assert_string_equal(recorded_walk(), i == 0 ? "tiles" : "general");
    }
}

static void these_layouts_reach_every_kernel(test_target *target) {
    (void)target;
    for (const struct walk *walk = walks; walk < walks + LENGTH(walks); walk++)
        for (size_t i = 0; i < walk->count * (size_t)VARIANT_COUNT; i++) {
            const test_case c =
                case_under(&walk->layouts[i % walk->count], (int)(i / walk->count), settings);
            if (!call_has_bad_rows(&c.call))
                walk_of(&c);
        }
    assert_int_equal(kernels_missed(), 0);
}

const test_entry kernel_tests[] = {
    TEST(these_layouts_reach_every_kernel, ON_HOST),
    TEST(each_layout_takes_the_walk_that_it_is_listed_under, ON_HOST),
    TEST(too_many_rows_for_tiles_take_another_walk, ON_HOST),
    TEST(kernel_dense, ON_BACKENDS),
    TEST(kernel_whole_rows, ON_BACKENDS),
    TEST(kernel_staged, ON_BACKENDS),
    TEST(kernel_tiles, ON_BACKENDS),
    TEST(kernel_columns, ON_BACKENDS),
    TEST(kernel_general, ON_BACKENDS),
    TEST(kernels_keep_all_or_none, ON_BACKENDS),
    {0},
};
