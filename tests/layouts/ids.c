/* What ids are for. layouts.c holds them to the reference in every layout. */
#include "../runner/suite.h"

enum { ROWS = 24, COLUMNS = 37, ROW_BYTES = COLUMNS * sizeof(float) };

static const char *normal_rows(test_target *target, const int64_t *ids, int64_t rows,
                               int64_t origin) {
    isodrop_draw draw = isodrop_at(12, 13, 1);
    draw.count = ROWS * COLUMNS;
    draw.global_shape[0] = ROWS;
    draw.global_shape[1] = COLUMNS;
    draw.origin[0] = origin;
    draw.ids[0] = ids ? device_copy(target, ids, (size_t)rows * sizeof *ids) : NULL;
    const isodrop_tensor out = isodrop_matrix(device_blank(target, (size_t)rows * ROW_BYTES),
                                              ISODROP_F32, rows, COLUMNS, COLUMNS);
    assert_ok(isodrop_normal(target->context, &draw, 0, 1, &out));
    return fetch(target, &out);
}

/* A zig-zag shard, a strided one, and more rows than the whole has, with repeats. */
static void ids_pick_rows_of_the_whole(test_target *target) {
    static const struct {
        int64_t rows, origin, ids[32];
    } picks[] = {{6, 0, {3, 4, 5, 18, 19, 20}},
                 {6, 3, {0, 4, 8, 12, 16, 20}},
                 {3, 23, {-23, 0, -1}},
                 {32, 0, {7, 7, 23, 0, 7, 1}}};
    const char *whole = normal_rows(target, NULL, ROWS, 0);
    for (size_t i = 0; i < LENGTH(picks); i++) {
        const char *found = normal_rows(target, picks[i].ids, picks[i].rows, picks[i].origin);
        for (int64_t row = 0; row < picks[i].rows; row++)
            assert_memory_equal(found + row * ROW_BYTES,
                                whole + (picks[i].origin + picks[i].ids[row]) * ROW_BYTES,
                                ROW_BYTES);
    }
}

/* Nothing waits between the call that makes the ids and the one that draws by them. */
static void ids_are_read_in_stream_order(test_target *target) {
    enum { N = 5000 };
    const isodrop_draw dealer = isodrop_at(1, 0, 0);
    const isodrop_tensor ids = blank_vector(target, ISODROP_I64, N);
    const isodrop_tensor out = blank_vector(target, ISODROP_U32, N);
    isodrop_draw draw = isodrop_at(2, 0, 0);
    draw.global_shape[0] = 1000;
    draw.ids[0] = ids.data;
    assert_ok(isodrop_uniform_int(target->context, &dealer, 0, 1000, &ids));
    assert_ok(isodrop_bits(target->context, &draw, &out));
    const uint32_t *found = fetch(target, &out);
    for (uint64_t i = 0; i < N; i++)
        assert_int_equal(found[i],
                         ref_word(draw.key, (uint64_t)ref_uniform_int(dealer.key, i, 0, 1000), 0));
}

/* Threads start in the middle of a list, and in the middle of a row. */
static void ids_on_many_threads(test_target *target) {
    static const call_layout layouts[] = {
        {1, {140001}, .id_axes = 1},
        {2, {46667, 3}, .id_axes = 1},
        {2, {547, 257}, .id_axes = 1},
        {4, {9, 32, 20, 25}, .out = "0231", .id_axes = 1 | 4},
    };
    assert_ok(isodrop_set_threads(target->context, 3));
    for (int variant = 0; variant < VARIANT_COUNT; variant += 3) {
        test_case c = case_in_layout(variant, &layouts[variant / 3 % LENGTH(layouts)]);
        c.seed = (uint64_t)variant;
        c.call.draw.key.offset = (uint64_t)variant;
        if (call_has_draw(c.call.op) && sampled(8))
            expect_case(target, &c);
    }
}

static void no_id_is_read_past_the_end(test_target *target) {
    static const call_layout layouts[] = {
        {1, {13}, .id_axes = 1},
        {2, {5, 3}, .id_axes = 1},
        {2, {3, 264}, .id_axes = 1},
        {2, {19, 24}, .out = "10", .id_axes = 3},
    };
    for (int variant = 0; variant < VARIANT_COUNT; variant++)
        for (size_t i = 0; i < LENGTH(layouts); i++) {
            test_case c = case_in_layout(variant, &layouts[i]);
            c.seed = (uint64_t)variant + i;
            c.fenced = true;
            if (call_has_draw(c.call.op) && sampled(8))
                expect_case(target, &c);
        }
}

/* A rank that holds no particle may pass whatever its empty list's pointer is. */
static void an_empty_tensor_reads_no_id(test_target *target) {
    const isodrop_tensor out = isodrop_matrix(NULL, ISODROP_F32, 0, 3, 3);
    isodrop_draw draw = isodrop_at(1, 2, 3);
    draw.global_shape[0] = 10;
    draw.global_shape[1] = 3;
    assert_ok(isodrop_normal(target->context, &draw, 0, 1, &out));
    draw.ids[0] = host_blank(sizeof(int64_t));
    assert_ok(isodrop_normal(target->context, &draw, 0, 1, &out));
    assert_ok(isodrop_synchronize(target->context));
}

/* One rank's piece of a 10 x 3 tensor, with ids on one axis. Like many, it has NULL for a list that
 * it has no use for. */
static isodrop_status draw_piece(test_target *target, const int64_t *shape, int axis,
                                 int64_t origin, bool has_ids) {
    const int64_t zeros[16] = {0}, count = shape[0] * shape[1];
    isodrop_draw draw = isodrop_at(1, 2, 3);
    draw.count = 30;
    draw.global_shape[0] = 10;
    draw.global_shape[1] = 3;
    draw.origin[axis] = origin;
    draw.ids[axis] = has_ids ? device_copy(target, zeros, sizeof zeros) : NULL;
    void *data = count ? device_blank(target, (size_t)count * sizeof(float)) : NULL;
    const isodrop_tensor out = isodrop_dense(data, ISODROP_F32, 2, shape);
    return isodrop_normal(target->context, &draw, 0, 1, &out);
}

static void an_empty_piece_needs_no_ids(test_target *target) {
    static const struct {
        int64_t origin, length; /* which leave the global shape on either axis */
    } places[] = {{-1, 2}, {INT64_MIN, 2}, {11, 2}, {INT64_MAX, 2}, {0, 16}};
    for (size_t i = 0; i < LENGTH(places); i++)
        for (int axis = 0; axis < 2; axis++) {
            int64_t shape[] = {2, 2};
            shape[axis] = places[i].length;
            assert_ok(draw_piece(target, shape, axis, places[i].origin, true));
            expect(was_refused(draw_piece(target, shape, axis, places[i].origin, false),
                               "isodrop_normal", "draw", "leaves its global_shape"));
            for (int emptied = 0; emptied < 2; emptied++) {
                int64_t empty[] = {shape[0], shape[1]};
                empty[emptied] = 0;
                assert_ok(draw_piece(target, empty, axis, places[i].origin, false));
            }
        }
    assert_ok(isodrop_synchronize(target->context));
}

/* What every rank gets wrong alike is refused on an empty one too. */
static void an_empty_piece_needs_a_global_shape(test_target *target) {
    const isodrop_tensor out = isodrop_matrix(NULL, ISODROP_F32, 0, 3, 3);
    isodrop_draw draw = isodrop_at(1, 2, 3);
    draw.origin[0] = -1;
    EXPECT_REFUSED("draw", "no global_shape", isodrop_normal, target->context, &draw, 0, 1, &out);
    draw.global_shape[0] = -10;
    draw.global_shape[1] = 3;
    EXPECT_REFUSED("draw", "global_shape", isodrop_normal, target->context, &draw, 0, 1, &out);
}

const test_entry id_tests[] = {
    TEST(ids_pick_rows_of_the_whole, ON_BACKENDS),
    TEST(ids_are_read_in_stream_order, ON_BACKENDS),
    TEST(ids_on_many_threads, ON_BACKENDS),
    TEST(no_id_is_read_past_the_end, ON_BACKENDS),
    TEST(an_empty_tensor_reads_no_id, ON_BACKENDS),
    TEST(an_empty_piece_needs_no_ids, ON_BACKENDS),
    TEST(an_empty_piece_needs_a_global_shape, ON_BACKENDS),
    {0},
};
