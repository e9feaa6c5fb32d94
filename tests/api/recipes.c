/* The ways of working that docs/migration.md describes. */
#include "../runner/suite.h"

#include <isodrop/philox.h>
#include <math.h>

/* Expects `count` values at `found` to be the stream's uniforms from element `first` on. */
static void assert_uniform(const void *found, int dtype, int64_t count, isodrop_key key,
                           uint64_t first, double lo, double hi) {
    const ref_range range = ref_range_of(dtype, lo, hi);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = ref_load(dtype, found, i);
        assert_int_equal(bits, ref_uniform(key, first + (uint64_t)i, &range));
        assert_true(ref_decode(dtype, bits) >= lo && ref_decode(dtype, bits) < hi);
    }
}

static void cupy_samples_on_ranks_that_move_an_offset(test_target *target) {
    enum { N = 501, RANKS = 3 };
    for (int dtype = ISODROP_F32; dtype <= ISODROP_F64; dtype++)
        for (uint64_t rank = 0; rank < RANKS; rank++) {
            const isodrop_draw draw = isodrop_at(42, 0, rank * N);
            const isodrop_tensor out = blank_vector(target, dtype, N);
            assert_ok(isodrop_uniform(target->context, &draw, 0, 1, &out));
            assert_uniform(fetch(target, &out), dtype, N, (isodrop_key){42, 0, 0}, rank * N, 0, 1);
        }
}

static void chainer_dropout_with_a_float_mask(test_target *target) {
    enum { N = 501 };
    isodrop_key generator = {42, 0, 0};
    const isodrop_draw draw = isodrop_take(&generator, N);
    const isodrop_tensor x = constant_vector(target, ISODROP_F32, N, 3);
    const isodrop_tensor dy = constant_vector(target, ISODROP_F32, N, 5);
    const isodrop_tensor mask = blank_vector(target, ISODROP_F32, N);
    const isodrop_tensor scaled = blank_vector(target, ISODROP_F32, N);
    assert_ok(isodrop_dropout_train(target->context, &draw, 0.75, ISODROP_MULTIPLY, &x, &x, &mask));
    assert_ok(
        isodrop_dropout_backward_masked(target->context, 0.75, ISODROP_MULTIPLY, &mask, &dy, &dy));
    assert_ok(isodrop_dropout_backward_masked(target->context, 0.75, 0, &mask, &mask, &scaled));
    const float *y = fetch(target, &x), *dx = fetch(target, &dy);
    const float *flags = fetch(target, &mask), *factors = fetch(target, &scaled);
    for (uint64_t i = 0; i < N; i++) {
        const double kept = ref_keep(draw.key, i, 0.75);
        assert_true(flags[i] == kept && factors[i] == 4 * kept);
        assert_true(y[i] == 12 * kept && dx[i] == 20 * kept);
    }
}

static void komputation_batch_with_unused_instances(test_target *target) {
    enum { BATCH = 5, USED = 3, ENTRIES = 37, N = BATCH * ENTRIES };
    isodrop_context *context = target->context;
    isodrop_key generator = {43, 0, 0};
    const isodrop_draw draw = isodrop_take(&generator, N);
    const isodrop_tensor x = constant_vector(target, ISODROP_F32, USED * ENTRIES, 3);
    const isodrop_tensor mask = blank_vector(target, ISODROP_F32, USED * ENTRIES);
    const isodrop_tensor batch = blank_vector(target, ISODROP_F32, N);
    float *data = batch.data;
    const isodrop_tensor used = isodrop_vector(data, ISODROP_F32, USED * ENTRIES);
    const isodrop_tensor unused =
        isodrop_vector(data + USED * ENTRIES, ISODROP_F32, (BATCH - USED) * ENTRIES);
    assert_ok(isodrop_dropout_train(context, &draw, 0.25, ISODROP_CLASSIC, &x, &used, &mask));
    assert_ok(isodrop_fill(context, NAN, &unused));
    const float *y = fetch(target, &batch), *flags = fetch(target, &mask);
    for (uint64_t i = 0; i < N; i++)
        assert_true(i < USED * ENTRIES
                        ? flags[i] == ref_keep(draw.key, i, 0.25) && y[i] == 3 * flags[i]
                        : isnan(y[i]));
}

/* A length past 2^32 is given as a global shape here; large.c runs whole ones. */
static void jmll_train_and_test(test_target *target) {
    enum { N = 501 };
    const int64_t length = ((int64_t)1 << 33) + 7;
    isodrop_key generator = {44, 0, 0};
    for (uint64_t step = 0; step < 2; step++) {
        const isodrop_tensor x = constant_vector(target, ISODROP_F32, N, 8);
        const isodrop_tensor y = blank_vector(target, ISODROP_F32, N);
        isodrop_draw draw = isodrop_take(&generator, (uint64_t)length);
        draw.global_shape[0] = length;
        draw.origin[0] = length - N;
        assert_ok(
            isodrop_dropout_train(target->context, &draw, 0.25, ISODROP_CLASSIC, &x, &y, NULL));
        assert_ok(isodrop_dropout_test(target->context, 0.25, ISODROP_CLASSIC, &x, &x));
        const float *trained = fetch(target, &y), *tested = fetch(target, &x);
        for (uint64_t i = 0; i < N; i++) {
            const uint64_t index = (step + 1) * (uint64_t)length - N + i;
            assert_true(trained[i] == 8 * ref_keep((isodrop_key){44, 0, 0}, index, 0.25));
            assert_true(tested[i] == 6);
        }
    }
}

static void nerv_pitched_rows_then_a_threshold(test_target *target) {
    enum { ROWS = 6, COLUMNS = 45, PITCH = 64 };
    const isodrop_key start = {45, 0, 0};
    for (int dtype = ISODROP_F32; dtype <= ISODROP_F64; dtype++) {
        const isodrop_tensor memory = constant_vector(target, dtype, ROWS * PITCH, -9);
        const size_t pitch = PITCH * ref_size(dtype);
        isodrop_key generator = start;
        for (size_t row = 0; row < ROWS; row += 2) {
            const isodrop_draw draw = isodrop_take(&generator, 2 * COLUMNS);
            const isodrop_tensor rows = isodrop_matrix((char *)memory.data + row * pitch,
                                                       (isodrop_dtype)dtype, 2, COLUMNS, PITCH);
            assert_ok(isodrop_uniform(target->context, &draw, 0, 1, &rows));
        }
        const char *uniforms = fetch(target, &memory);
        for (size_t row = 0; row < ROWS; row++)
            assert_uniform(uniforms + row * pitch, dtype, COLUMNS, start, row * COLUMNS, 0, 1);

        const isodrop_tensor matrix =
            isodrop_matrix(memory.data, (isodrop_dtype)dtype, ROWS, COLUMNS, PITCH);
        assert_ok(isodrop_threshold(target->context, 0.3, 0, 1.25, &matrix, &matrix));
        const void *found = fetch(target, &memory);
        for (int i = 0; i < ROWS * PITCH; i++) {
            const double mask = ref_decode(dtype, ref_load(dtype, uniforms, i)) < 0.3 ? 0 : 1.25;
            assert_int_equal(ref_load(dtype, found, i),
                             ref_encode(dtype, i % PITCH < COLUMNS ? mask : -9));
        }
    }
}

/* The value at one index, from the header on the host and from a call on the backend. */
static void nd4j_value_at_any_index(test_target *target) {
    static const uint64_t indices[] = {0, 6, 123456789012345, UINT64_MAX};
    static const int types[] = {ISODROP_I32, ISODROP_I64, ISODROP_F16, ISODROP_F32, ISODROP_F64};
    const isodrop_key key = {46, 47, 0};
    const int64_t wide = (int64_t)1 << 50;
    void *cell = device_blank(target, 8);
    for (size_t i = 0; i < LENGTH(indices); i++) {
        const uint64_t index = indices[i];
        const isodrop_draw draw = isodrop_at(key.seed, key.subsequence, index);
        const uint64_t on_host[] = {
            (uint32_t)isodrop_uniform_i64(key, index, -5, 1000),
            (uint64_t)isodrop_uniform_i64(key, index, -5, wide),
            isodrop_uniform_f16(key, index, isodrop_range_f16(-2, 3)),
            ref_encode(ISODROP_F32, isodrop_uniform_f32(key, index, isodrop_range_f32(-2, 3))),
            ref_encode(ISODROP_F64, isodrop_uniform_f64(key, index, isodrop_range_f64(-2, 3)))};
        for (size_t j = 0; j < LENGTH(types); j++) {
            const isodrop_tensor one = isodrop_dense(cell, (isodrop_dtype)types[j], 0, NULL);
            const int64_t hi = types[j] == ISODROP_I64 ? wide : 1000;
            assert_ok(ref_is_float(types[j])
                          ? isodrop_uniform(target->context, &draw, -2, 3, &one)
                          : isodrop_uniform_int(target->context, &draw, -5, hi, &one));
            assert_int_equal(ref_load(types[j], fetch(target, &one), 0), on_host[j]);
        }
    }
}

/* From docs/guide.md: the gradient is added into dx by making dx the residual. */
static void backward_that_accumulates(test_target *target) {
    enum { N = 501 };
    const isodrop_draw draw = isodrop_at(48, 0, 0);
    const isodrop_tensor dy = constant_vector(target, ISODROP_BF16, N, 3);
    const isodrop_tensor dx = constant_vector(target, ISODROP_F32, N, 5);
    assert_ok(isodrop_bias_dropout_add(target->context, &draw, 0.75, 0, &dy, NULL, &dx, &dx, NULL));
    const float *found = fetch(target, &dx);
    for (uint64_t i = 0; i < N; i++)
        assert_true(found[i] == 5 + 12 * ref_keep(draw.key, i, 0.75));
}

const test_entry recipe_tests[] = {
    TEST(cupy_samples_on_ranks_that_move_an_offset, ON_BACKENDS),
    TEST(chainer_dropout_with_a_float_mask, ON_BACKENDS),
    TEST(komputation_batch_with_unused_instances, ON_BACKENDS),
    TEST(jmll_train_and_test, ON_BACKENDS),
    TEST(nerv_pitched_rows_then_a_threshold, ON_BACKENDS),
    TEST(nd4j_value_at_any_index, ON_BACKENDS),
    TEST(backward_that_accumulates, ON_BACKENDS),
    {0},
};
