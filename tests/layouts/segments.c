/* Shapes chosen for the ways in which the CPU cuts, draws and copies a segment, from the conditions
 * in src/cpu/walks.h, draw.h and copy.h. A segment has up to 1,024 elements, or 2,048 where it
 * needs no buffer but that of the words. */
#include "../runner/suite.h"

/* The key's offset puts a carry into the high half of the blocks' numbers amid the tensor. */
static test_case case_at_phase(const call_layout *layout, int variant, uint64_t phase) {
    test_case c = case_in_layout(variant, layout);
    const uint64_t middle = call_site_of(&c.call, tensor_count(&c.call.tensor[ROLE_OUT]) / 2).index;
    c.call.draw.key.offset = (((uint64_t)1 << 34) - middle) / 4 * 4 + phase;
    c.fenced = layout->shift == 0;
    return c;
}

/* Every variant with runs that start at a block, and with runs that start inside one. */
static void check_layouts(test_target *target, const call_layout *list, size_t count) {
    for (const call_layout *layout = list; layout < list + count; layout++)
        for (int variant = 0; variant < VARIANT_COUNT; variant++)
            for (int inside = 0; inside < 2; inside++) {
                const test_case c = case_at_phase(layout, variant, inside ? 1 + variant % 3 : 0);
                if (sampled(3))
                    expect_case(target, &c);
            }
}

static void segments_span_short_rows(test_target *target) {
    static const call_layout layouts[] = {
        /* Rows that are copied in moves of each width. */
        {2, {1100, 2}, .out = "0p1"},
        {2, {450, 5}, .out = "0p1", .in = "0-a1"},
        {2, {190, 13}, .out = "0a1", .in = "01-"},
        {2, {30, 75}, .out = "0p1", .in = "01b", .shift = 5},
        /* Runs across: at one phase, at all four, and the longest; then the shortest along. */
        {2, {1100, 2}, .global_shape = {1100, 8}, .origin = {0, 4}},
        {2, {750, 3}, .global_shape = {750, 7}, .origin = {0, 2}},
        {2, {70, 32}, .global_shape = {70, 65}, .origin = {0, 32}},
        {2, {70, 33}, .global_shape = {70, 65}, .origin = {0, 32}},
        /* More axes than one copy loop takes. */
        {4, {70, 3, 2, 5}, .out = "0p1p2p3", .global_shape = {70, 4, 3, 6}},
        {4, {5, 40, 3, 4}, .id_axes = 0xa},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

/* Words and inputs are used again while the walk moves along an axis that they do not have. */
static void segments_repeat_operands(test_target *target) {
    static const call_layout layouts[] = {
        {2, {1100, 3}, .shared_axes = 1},
        {3, {2, 70, 40}, .shared_axes = 2, .id_axes = 1},
        {3, {2, 70, 40}, .shared_axes = 2, .id_axes = 4, .in = "01b2"},
        {2, {2, 2100}, .shared_axes = 1, .id_axes = 2},
        {2, {250, 9}, .shared_axes = 2},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

/* In a sliding window, a row may start at the very inputs at which the row before it ended. Its
 * first segment then repeats them, and the others do not. */
static void segments_slide_over_inputs(test_target *target) {
    for (int64_t pieces = 2; pieces <= 4; pieces++) {
        test_case c = case_dense(OP_TRAIN, ISODROP_F32, 2, (const int64_t[]){5, pieces * 1024});
        c.call.tensor[ROLE_X].strides[0] = (pieces - 1) * 1024;
        expect_case(target, &c);
    }
}

static void segments_cross_layouts(test_target *target) {
    static const call_layout layouts[] = {
        /* In order, with the words transposed, and without. */
        {3, {2, 5, 290}, .out = "021"},
        {3, {2, 48, 37}, .out = "021"},
        /* In tiles, with edges on both axes, and with several tiles side by side. */
        {2, {70, 67}, .in = "10"},
        {2, {67, 70}, .out = "10", .in = "01", .side = "01"},
        {2, {530, 18}, .out = "10"},
        {2, {530, 8}, .out = "10", .shift = 3},
        {2, {3, 700}, .in = "10", .id_axes = 2},
        {2, {700, 3}, .out = "10", .id_axes = 1},
        /* Another axis lies between the inner axis and its partner. */
        {3, {41, 13, 6}, .in = "120"},
    };
    check_layouts(target, layouts, LENGTH(layouts));
}

/* Shares begin inside rows, planes and tiles, also where bits are written in a second pass. */
static void segments_are_shared_among_threads(test_target *target) {
    static const call_layout layouts[] = {
        {3, {3, 2347, 7}, .out = "0p1p2"},
        {3, {3, 5, 3287}, .out = "021"},
        {3, {2, 531, 47}, .out = "021"},
    };
    assert_ok(isodrop_set_threads(target->context, 3));
    for (size_t i = 0; i < LENGTH(layouts); i++)
        for (int variant = 0; variant < VARIANT_COUNT; variant++) {
            const test_case c = case_at_phase(&layouts[i], variant, variant % 4);
            const bool has_bits =
                c.call.given[ROLE_MASK] && c.call.tensor[ROLE_MASK].dtype == ISODROP_BIT;
            if (c.call.tensor[ROLE_OUT].dtype == ISODROP_F32 && has_bits)
                expect_case(target, &c);
        }
}

/* From 32 MiB on, outputs skip the caches: rows of whole lines, and long rows with partial ones. */
static void segments_stream_rows(test_target *target) {
    static const call_layout layouts[] = {
        {3, {161, 544, 49}, .out = "021"},
        {2, {21400, 197}, .out = "0a1", .shift = 3},
    };
    if (test_is_quick())
        skip();
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        const call_form form = {OP_TRAIN, .mask = OWN_TYPE};
        test_case c = case_of(call_in_layout(&form, ISODROP_F64, &layouts[i]));
        case_place(&c, &layouts[i]);
        expect_case(target, &c);
    }
}

const test_entry segment_tests[] = {
    TEST(segments_span_short_rows, ON_CPU),
    TEST(segments_repeat_operands, ON_CPU),
    TEST(segments_slide_over_inputs, ON_CPU),
    TEST(segments_cross_layouts, ON_CPU),
    TEST(segments_are_shared_among_threads, ON_CPU),
    TEST(segments_stream_rows, ON_CPU),
    {0},
};
