/* The host functions of <isodrop/philox.h> against the reference. */
#include "../runner/suite.h"

#include <isodrop/philox.h>
#include <math.h>

static int repetitions(void) {
    return test_is_quick() ? 2000 : 100000;
}

static void header_words(test_target *target) {
    (void)target;
    uint64_t state = 1;
    for (int i = 0; i < repetitions(); i++) {
        const isodrop_key key = random_key(&state, 8);
        const uint64_t index = random_next(&state) >> (i % 2 ? 61 : 0);
        const uint64_t phase = (key.offset + index) % 4;
        for (int k = 0; k < 4; k++) {
            const isodrop_words run = isodrop_word4(key, index, k);
            const isodrop_words block = isodrop_block(key, index, k);
            assert_int_equal(isodrop_word(key, index, k), ref_word(key, index, k));
            for (uint64_t n = 0; n < 4; n++) {
                assert_int_equal(run.w[n], ref_word(key, index + n, k));
                assert_int_equal(block.w[n], ref_word(key, index - phase + n, k));
            }
        }
    }
    const isodrop_key sum =
        isodrop_key_add((isodrop_key){UINT64_MAX, 2, UINT64_MAX}, (isodrop_key){2, 3, 7});
    assert_memory_equal(&sum, (&(isodrop_key){1, 5, 6}), sizeof sum);
}

static void header_dropout(test_target *target) {
    (void)target;
    uint64_t state = 2;
    for (int i = 0; i < repetitions(); i++) {
        const isodrop_key key = random_key(&state, 8);
        const double own = (ref_word(key, 1, 0) >> 8) * 0x1p-24;
        const double choices[] = {random_p(&state), own, nextafter(own, 0), nextafter(own, 1)};
        const double p = choices[i % 4];
        const uint32_t threshold = isodrop_keep_threshold(p);
        assert_int_equal(threshold, (uint32_t)ceil(ldexp(p, 24)));
        uint32_t kept = 0;
        for (uint64_t n = 0; n < 4; n++) {
            kept |= (uint32_t)ref_keep(key, n, p) << n;
            assert_int_equal(isodrop_keep(key, n, threshold), kept >> n);
        }
        assert_int_equal(isodrop_keep4(key, 0, threshold), kept);

        const uint64_t one = ref_encode(ISODROP_F64, 1);
        assert_int_equal(ref_encode(ISODROP_F64, isodrop_classic_scale(p)),
                         ref_test(ISODROP_F64, p, ISODROP_CLASSIC, one));
        if (p < 1)
            assert_int_equal(ref_encode(ISODROP_F64, isodrop_inverted_scale(p)),
                             ref_train(ISODROP_F64, true, p, 0, 1, NULL, NULL));
    }
}

static uint64_t header_uniform(isodrop_key key, uint64_t index, int dtype, double lo, double hi) {
    switch (dtype) {
    case ISODROP_F32:
        return ref_encode(dtype, isodrop_uniform_f32(key, index, isodrop_range_f32(lo, hi)));
    case ISODROP_F64:
        return ref_encode(dtype, isodrop_uniform_f64(key, index, isodrop_range_f64(lo, hi)));
    case ISODROP_F16:
        return isodrop_uniform_f16(key, index, isodrop_range_f16(lo, hi));
    default:
        return isodrop_uniform_bf16(key, index, isodrop_range_bf16(lo, hi));
    }
}

static void header_uniform_floats(test_target *target) {
    (void)target;
    uint64_t state = 3;
    for (int i = 0; i < 2 * repetitions(); i++) {
        const int dtype = ISODROP_F32 + i % 4;
        const isodrop_key key = random_key(&state, 8);
        double lo, hi;
        random_range(&state, dtype, &lo, &hi);
        const ref_range range = ref_range_of(dtype, lo, hi);
        for (uint64_t index = 0; range.valid && index < 8; index++)
            if (header_uniform(key, index, dtype, lo, hi) != ref_uniform(key, index, &range))
                fail_msg("repetition %d: type %d in [%a, %a)", i, dtype, lo, hi);
    }
}

static void header_uniform_integers(test_target *target) {
    (void)target;
    uint64_t state = 4;
    for (int i = 0; i < repetitions(); i++) {
        const isodrop_key key = random_key(&state, 8);
        int64_t lo, hi;
        random_int_range(&state, ISODROP_I64, &lo, &hi);
        assert_int_equal(isodrop_uniform_i64(key, 3, lo, hi), ref_uniform_int(key, 3, lo, hi));
        const int64_t ranges[][2] = {
            {lo, hi}, {hi, hi}, {lo, INT64_MAX}, {INT64_MIN, hi}, {INT64_MIN, INT64_MAX}};
        for (size_t r = 0; r < LENGTH(ranges); r++)
            assert_int_equal(isodrop_uniform_i64_inclusive(key, 3, ranges[r][0], ranges[r][1]),
                             ref_uniform_int_inclusive(key, 3, ranges[r][0], ranges[r][1]));
    }
}

/* The last word decides a result too rarely for any key to show it. These words are the least that
 * reach 1/3, where one less in the last word falls short. */
static void header_last_word_carries(test_target *target) {
    (void)target;
    const uint32_t third = 0x55555555;
    const uint64_t part = (uint64_t)1 << 40;
    assert_int_equal(isodrop_below32(3, third, third), 0);
    assert_int_equal(isodrop_below32(3, third, third + 1), 1);
    assert_int_equal(isodrop_below64(3 * part, third, third, third, third), part - 1);
    assert_int_equal(isodrop_below64(3 * part, third, third, third, third + 1), part);
    assert_int_equal(isodrop_below64(UINT64_MAX, ~0U, ~0U, ~0U, ~0U), UINT64_MAX - 1);
    assert_int_equal(isodrop_span_words((uint64_t)1 << 32), 2);
    assert_int_equal(isodrop_span_words(((uint64_t)1 << 32) + 1), 4);
}

static void header_conversions(test_target *target) {
    (void)target;
    /* With every upper half, these reach each tie of both types and the floats beside it. */
    static const uint32_t lower_halves[] = {0,      1,      0xfff,  0x1000, 0x1001, 0x2000,
                                            0x2001, 0x3000, 0x4000, 0x4001, 0x6000, 0x7fff,
                                            0x8000, 0x8001, 0xc000, 0xefff, 0xf000, 0xffff};
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        assert_int_equal(ref_encode(ISODROP_F32, isodrop_f32_from_f16((uint16_t)bits)),
                         ref_encode(ISODROP_F32, ref_decode(ISODROP_F16, bits)));
        assert_int_equal(ref_encode(ISODROP_F32, isodrop_f32_from_bf16((uint16_t)bits)),
                         ref_encode(ISODROP_F32, ref_decode(ISODROP_BF16, bits)));
        for (size_t i = 0; i < LENGTH(lower_halves); i++) {
            const double value = ref_decode(ISODROP_F32, bits << 16 | lower_halves[i]);
            assert_int_equal(isodrop_f16_from_f32((float)value), ref_encode(ISODROP_F16, value));
            assert_int_equal(isodrop_bf16_from_f32((float)value), ref_encode(ISODROP_BF16, value));
        }
    }
}

const test_entry philox_header_tests[] = {
    TEST(header_words, ON_HOST),
    TEST(header_dropout, ON_HOST),
    TEST(header_uniform_floats, ON_HOST),
    TEST(header_uniform_integers, ON_HOST),
    TEST(header_last_word_carries, ON_HOST),
    TEST(header_conversions, ON_HOST),
    {0},
};
