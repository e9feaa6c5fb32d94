/* Views with gaps: a call is refused exactly when its result would depend on the order of the walk.
 * The reference marks every byte of the output, and then visits every byte of the other view. */
#include "../runner/suite.h"

#include <stdio.h>
#include <string.h>

enum { ARRAY_BYTES = 1 << 20, RANK = 3 };

/* A view of F32 whose place and strides count elements from `base`. */
static isodrop_tensor slice(void *base, int64_t place, int64_t rows, int64_t row_stride,
                            int64_t columns, int64_t column_stride) {
    isodrop_tensor view =
        isodrop_matrix((float *)base + place, ISODROP_F32, rows, columns, row_stride);
    view.strides[1] = column_stride;
    return view;
}

static void slices_of_one_array(test_target *target) {
    void *a = device_blank(target, ARRAY_BYTES);
    const isodrop_draw draw = isodrop_at(1, 2, 3);
    const isodrop_tensor colliding[][2] = {
        {slice(a, 0, 63, 2000, 1000, 1), slice(a, 2000, 63, 2000, 1000, 1)}, /* a row down */
        {slice(a, 0, 64, 2000, 1000, 1), slice(a, 999, 64, 2000, 1000, 1)},  /* one column */
        {slice(a, 127998, 1, 0, 64000, -2), slice(a, 0, 1, 0, 64000, 2)},    /* reversed */
        {slice(a, 1, 64, 2000, 64, 1), slice(a, 0, 64, 1, 64, 2000)},        /* transposed */
        {slice(a, 0, 1, 0, 500, 499), slice(a, 1, 1, 0, 500, 500)},          /* one element */
        {slice(a, 0, 32, 4000, 600, 2), slice(a, 2001, 32, 2000, 600, 3)},   /* other steps */
        {slice(a, 2000, 64, 0, 1000, 1), slice(a, 0, 64, 2000, 1000, 1)},    /* a row repeated */
    };
    for (size_t i = 0; i < LENGTH(colliding); i++)
        EXPECT_REFUSED("y", "overlaps x", isodrop_dropout_train, target->context, &draw, 0.5, 0,
                       &colliding[i][0], &colliding[i][1], NULL);
    assert_memory_equal(host_copy(target, a, ARRAY_BYTES), host_blank(ARRAY_BYTES), ARRAY_BYTES);

    const isodrop_tensor apart[][2] = {
        {slice(a, 0, 64, 2000, 1000, 1), slice(a, 1000, 64, 2000, 1000, 1)}, /* halves */
        {slice(a, 0, 1, 0, 64000, 2), slice(a, 1, 1, 0, 64000, 2)},          /* even into odd */
        {slice(a, 0, 64, 2001, 1000, 2), slice(a, 1, 64, 2001, 1000, 2)},    /* in odd rows */
        {slice(a, 0, 1, 0, 499, 499), slice(a, 1, 1, 0, 499, 500)},          /* they nearly meet */
    };
    for (size_t i = 0; i < LENGTH(apart); i++)
        assert_ok(isodrop_dropout_train(target->context, &draw, 0.5, 0, &apart[i][0], &apart[i][1],
                                        NULL));
}

/* The one element that these views share is its own input. */
static void views_that_cross_in_place(test_target *target) {
    float values[] = {1, 2, 3, 4, 5};
    void *a = device_copy(target, values, sizeof values);
    const isodrop_tensor x = slice(a, 1, 1, 0, 3, 1), y = slice(a, 0, 1, 0, 3, 2);
    assert_ok(isodrop_dropout_test(target->context, 0.5, ISODROP_CLASSIC, &x, &y));
    const float expected[] = {1, 2, 1.5F, 4, 2};
    assert_memory_equal(host_copy(target, a, sizeof values), expected, sizeof values);
}

/* A table whose rows are 4 values and then room for 2 ids, which a view of the values skips. */
static void outputs_and_ids(test_target *target) {
    const int64_t zeros[12] = {0};
    int64_t *table = device_copy(target, zeros, sizeof zeros);
    const isodrop_tensor values = isodrop_matrix(table, ISODROP_F64, 2, 4, 6);
    const isodrop_tensor bits = isodrop_matrix(table, ISODROP_BIT, 2, 4, 4);
    isodrop_draw draw = isodrop_at(1, 2, 3);
    draw.global_shape[0] = draw.global_shape[1] = 4;
    for (int place = 0; place < 10; place++) {
        draw.ids[0] = table + place;
        if (place != 4)
            EXPECT_REFUSED("out", "ids of axis 0", isodrop_uniform, target->context, &draw, 0, 1,
                           &values);
    }
    draw.ids[0] = table;
    EXPECT_REFUSED("mask", "ids of axis 0", isodrop_mask, target->context, &draw, 0.5, &bits);
    assert_memory_equal(host_copy(target, table, sizeof zeros), zeros, sizeof zeros);

    draw.shared_axes = 1; /* which leaves its ids unread */
    assert_ok(isodrop_uniform(target->context, &draw, 0, 1, &values));
    draw.shared_axes = 0;
    draw.ids[0] = table + 4;
    assert_ok(isodrop_uniform(target->context, &draw, 0, 1, &values));
}

/* The same with rows of 4 values and then room for a key. */
static void outputs_and_a_device_key(test_target *target) {
    const uint64_t zeros[14] = {0};
    uint64_t *table = device_copy(target, zeros, sizeof zeros);
    const isodrop_tensor values = isodrop_matrix(table, ISODROP_F64, 2, 4, 7);
    const isodrop_tensor bits = isodrop_matrix(table + 13, ISODROP_BIT, 2, 4, 4);
    isodrop_draw draw = isodrop_at(1, 2, 3);
    for (int place = 0; place < 11; place++) {
        draw.device_key = (const void *)(table + place);
        if (place != 4)
            EXPECT_REFUSED("out", "device_key", isodrop_uniform, target->context, &draw, 0, 1,
                           &values);
    }
    draw.device_key = (const void *)(table + 11);
    EXPECT_REFUSED("mask", "device_key", isodrop_dropout_train, target->context, &draw, 0.5, 0,
                   &values, &values, &bits);
    assert_memory_equal(host_copy(target, table, sizeof zeros), zeros, sizeof zeros);

    const isodrop_tensor holds_the_key = isodrop_matrix(table + 4, ISODROP_F64, 2, 4, 4);
    const isodrop_tensor apart = isodrop_matrix(device_blank(target, 64), ISODROP_F64, 2, 4, 4);
    draw.device_key = (const void *)(table + 4);
    assert_ok(isodrop_dropout_train(target->context, &draw, 0.5, 0, &holds_the_key, &apart, NULL));
    assert_ok(isodrop_uniform(target->context, &draw, 0, 1, &values));
}

/* ---- Random views, against the reference ---- */

enum { SMALL_BYTES = 8192, NOBODY = -1 };

static int64_t count_of(const isodrop_tensor *view) {
    return view->shape[0] * view->shape[1] * view->shape[2];
}

/* The place of element e, in elements from the view's data. */
static int64_t place_of(const isodrop_tensor *view, int64_t e) {
    int64_t place = 0;
    for (int axis = view->rank - 1; axis >= 0; e /= view->shape[axis--])
        place += e % view->shape[axis] * view->strides[axis];
    return place;
}

/* The place of element e's first byte. */
static int64_t byte_of(const isodrop_tensor *view, const char *base, int64_t e) {
    if (view->dtype == ISODROP_BIT)
        return (const char *)view->data - base + e / 8;
    return (const char *)view->data - base + place_of(view, e) * (int64_t)ref_size(view->dtype);
}

static int64_t bytes_each(const isodrop_tensor *view) {
    return view->dtype == ISODROP_BIT ? 1 : (int64_t)ref_size(view->dtype);
}

static bool collide(const isodrop_tensor *output, const isodrop_tensor *other, bool in_place,
                    const char *base) {
    int8_t owner[SMALL_BYTES];
    memset(owner, NOBODY, sizeof owner);
    for (int64_t e = 0; e < count_of(output); e++)
        memset(owner + byte_of(output, base, e), (int)e, (size_t)bytes_each(output));
    for (int64_t e = 0; e < count_of(other); e++)
        for (int64_t byte = 0; byte < bytes_each(other); byte++) {
            const int8_t found = owner[byte_of(other, base, e) + byte];
            if (found != NOBODY && !(in_place && found == e))
                return true;
        }
    return false;
}

/* Near the middle of the array, with axes in any order and direction, and always with gaps. */
static isodrop_tensor random_output(uint64_t *state, char *base, int dtype, const int64_t *shape) {
    const int64_t size = dtype == ISODROP_BIT ? 1 : (int64_t)ref_size(dtype);
    char *data = base + SMALL_BYTES / 2 + size * random_between(state, -24, 24);
    isodrop_tensor view = isodrop_dense(data, (isodrop_dtype)dtype, RANK, shape);
    const int64_t first = random_between(state, 0, RANK - 1), turn = random_between(state, 1, 2);
    int64_t extent = 2;
    for (int i = 0; i < RANK && dtype != ISODROP_BIT; i++) {
        const int64_t axis = (first + i * turn) % RANK;
        const int64_t stride = extent + random_between(state, 0, 3);
        view.strides[axis] = random_one_in(state, 4) ? -stride : stride;
        extent += stride * (shape[axis] - 1);
    }
    return view;
}

/* Often with strides of the output; else with any, 0 among them. */
static isodrop_tensor random_input(uint64_t *state, char *base, int dtype,
                                   const isodrop_tensor *output) {
    isodrop_tensor view = random_output(state, base, dtype, output->shape);
    for (int axis = 0; axis < RANK && dtype != ISODROP_BIT; axis++)
        view.strides[axis] =
            random_one_in(state, 2) ? output->strides[axis] : random_between(state, -9, 9);
    return view;
}

static void random_views(test_target *target) {
    static const int floats[] = {ISODROP_F16, ISODROP_F32, ISODROP_F64};
    char *base = device_blank(target, SMALL_BYTES), *far = device_blank(target, SMALL_BYTES);
    const isodrop_draw draw = isodrop_at(1, 2, 3);
    const int rounds = test_is_quick() ? 5000 : 100000;
    int refused = 0;
    uint64_t state = 11;
    for (int round = 0; round < rounds; round++) {
        const int64_t shape[RANK] = {random_between(&state, 1, 4), random_between(&state, 2, 4),
                                     random_between(&state, 1, 4)};
        const int dtype = RANDOM_PICK(&state, floats);
        const int masks[] = {dtype, ISODROP_U8, ISODROP_BIT};
        const int other_dtype = RANDOM_PICK(&state, masks);
        const bool written = random_one_in(&state, 3);
        const isodrop_tensor x = isodrop_dense(far, (isodrop_dtype)dtype, RANK, shape);
        const isodrop_tensor y = random_output(&state, base, dtype, shape);
        const isodrop_tensor mask = written ? random_output(&state, base, other_dtype, shape)
                                            : random_input(&state, base, other_dtype, &y);
        if (mask.data == y.data) /* refusals.c has these */
            continue;
        const isodrop_status status =
            written ? isodrop_dropout_train(target->context, &draw, 0.5, 0, &x, &y, &mask)
                    : isodrop_dropout_backward_masked(target->context, 0.5, 0, &mask, &x, &y);
        const bool expected = collide(&y, &mask, !written && other_dtype != ISODROP_BIT, base);
        const bool right = expected ? status && strstr(isodrop_last_error(), "overlaps") : !status;
        if (!right)
            fprintf(stderr, "round %d should %s\n", round, expected ? "be refused" : "pass");
        expect(right);
        refused += expected;
    }
    assert_in_range(refused, rounds / 5, rounds - rounds / 5);
}

/* Strides of 1001 to 1006 have no pattern that a search could use, so it takes thousands of steps
 * to find that two such views share only one element, or none. */
static void tangled_views(test_target *target) {
    enum { COUNT = 8 * 8 * 8 * 8, PLACES = 1 << 20, FIRST = 14980, LAST = 15100 };
    static const int64_t shape[] = {8, 8, 8, 8}, x_strides[] = {1001, 1002, 1003, 1006};
    static const int64_t y_strides[][4] = {{64000, 8000, 1000, 1}, {64000, 8000, 1, 1006}};
    float *a = device_blank(target, PLACES * sizeof *a);
    int32_t *owner = host_blank(PLACES * sizeof *owner);
    isodrop_tensor x = isodrop_dense(a, ISODROP_F32, 4, shape), y = x;
    memcpy(x.strides, x_strides, sizeof x_strides);
    for (size_t kind = 0; kind < LENGTH(y_strides); kind++) {
        int refused = 0;
        memcpy(y.strides, y_strides[kind], sizeof y_strides[kind]);
        memset(owner, NOBODY, PLACES * sizeof *owner);
        for (int32_t e = 0; e < COUNT; e++)
            owner[place_of(&y, e)] = e;
        for (int64_t shift = FIRST; shift <= LAST; shift++) {
            bool expected = false;
            for (int32_t e = 0; e < COUNT; e++) {
                const int64_t in_y = place_of(&x, e) - shift;
                expected |= in_y >= 0 && owner[in_y] != NOBODY && owner[in_y] != e;
            }
            y.data = a + shift;
            if (expected)
                EXPECT_REFUSED("y", "overlaps x", isodrop_dropout_test, target->context, 0.5, 0, &x,
                               &y);
            else
                assert_ok(isodrop_dropout_test(target->context, 0.5, 0, &x, &y));
            refused += expected;
        }
        assert_in_range(refused, 10, LAST - FIRST - 10);
    }
}

const test_entry overlap_tests[] = {
    TEST(slices_of_one_array, ON_BACKENDS),
    TEST(views_that_cross_in_place, ON_BACKENDS),
    TEST(outputs_and_ids, ON_BACKENDS),
    TEST(outputs_and_a_device_key, ON_BACKENDS),
    TEST(random_views, ON_HOST),
    TEST(tangled_views, ON_HOST),
    {0},
};
