/* Arithmetic: every 16-bit input, special values, and the edges of every scalar argument. */
#include "../runner/suite.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { PATTERNS = 65536 };

static const uint64_t *every_pattern(void) {
    uint64_t *all = host_blank(PATTERNS * sizeof *all);
    for (uint64_t i = 0; i < PATTERNS; i++)
        all[i] = i;
    return all;
}

static void every_16_bit_input(test_target *target) {
    static const double shares[] = {0.1, 0.2, 1.0 / 3, 0.5, 0.9};
    const int64_t n = PATTERNS;
    const uint64_t *all = every_pattern();
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        test_case c = case_variant(variant, 1, &n);
        if (!c.call.given[ROLE_X] || ref_size(c.call.tensor[ROLE_X].dtype) != 2 || !sampled(4))
            continue;
        case_set_values(&c, ROLE_X, all, (size_t)n);
        c.call.p = 0x1p-30; /* keeps nearly all with no shared axis */
        expect_case(target, &c);
        for (size_t i = 0; i < LENGTH(shares) && call_has_p(c.call.op); i++) {
            c.call.p = shares[i];
            c.seed = i;
            share_one_number(&c, true);
            if (i == 0 || !c.call.given[ROLE_MASK])
                expect_case(target, &c);
        }
        c.call.p = 0.5;
        share_one_number(&c, false);
        expect_case(target, &c);
    }
}

static void every_16_bit_mask_and_residual(test_target *target) {
    const int64_t n = PATTERNS;
    const uint64_t *all = every_pattern();
    for (int dtype = ISODROP_F16; dtype <= ISODROP_BF16; dtype++) {
        test_case c = case_vector(OP_BACKWARD_MASKED, dtype, n);
        case_give(&c, ROLE_MASK, dtype);
        case_set_values(&c, ROLE_MASK, all, (size_t)n);
        expect_case(target, &c);
        for (int kept = 0; kept < 2; kept++) {
            c = case_vector(OP_BIAS_DROPOUT_ADD, dtype, n);
            case_give(&c, ROLE_B, dtype);
            case_set_values(&c, ROLE_B, all, (size_t)n);
            share_one_number(&c, kept);
            expect_case(target, &c);
        }
    }
}

/* Every special value of each input against every one of the others, under all flags. */
static void special_values(test_target *target) {
    static const double shares[] = {0, 0.3, 1};
    enum { PAIRS = SPECIAL_COUNT * SPECIAL_COUNT, TRIPLES = PAIRS * SPECIAL_COUNT };
    uint64_t(*values)[TRIPLES] = host_blank(ROLE_OUT * sizeof *values);
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        test_case c = case_variant(variant, 1, &(int64_t){1});
        if (!c.call.given[ROLE_X])
            continue;
        const bool triples = c.call.given[ROLE_B] && !c.call.given[ROLE_MASK];
        const int64_t n = triples ? TRIPLES : 4 * PAIRS;
        c = case_variant(variant, 1, &n);
        for (int role = 0, period = 1; role < ROLE_OUT; role++) {
            const int dtype = c.call.tensor[role].dtype;
            if (!c.call.given[role] || !ref_is_float(dtype) || call_writes(&c.call, role))
                continue;
            for (int i = 0; i < n; i++)
                values[role][i] = special_value(dtype, i / period % SPECIAL_COUNT);
            case_set_values(&c, role, values[role], (size_t)n);
            period *= SPECIAL_COUNT;
        }
        for (size_t i = 0; i < 4 * LENGTH(shares); i++) {
            c.call.flags = i % 4;
            c.call.p = shares[i / 4];
            c.call.draw.key.seed = i;
            if (sampled(6))
                expect_case(target, &c);
        }
    }
}

/* An element is kept when p equals its own number, and dropped at the next double. */
static void p_at_its_edges(test_target *target) {
    const int64_t n = 150;
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        test_case c = case_variant(variant, 1, &n);
        c.call.draw =
            isodrop_at(0, 0, LARGEST_POSITION - 70); /* element 70 has the largest number */
        const double own = (ref_word(c.call.draw.key, (uint64_t)variant, 0) >> 8) * 0x1p-24;
        const double shares[] = {0,           -0.0,        DBL_TRUE_MIN,      0x1p-24,
                                 own,         1,           nextafter(own, 1), nextafter(own, 0),
                                 1 - 0x1p-24, 1 - 0x1p-25, 1 - 0x1p-53};
        for (size_t i = 0; i < LENGTH(shares) && call_has_p(c.call.op); i++) {
            c.call.p = shares[i];
            if (sampled(4))
                expect_case(target, &c);
        }
    }
}

static void the_smallest_p_drops_the_number_zero(test_target *target) {
    test_case c = case_vector(OP_TRAIN, ISODROP_F32, 100);
    c.call.draw = isodrop_at(0, 0, ZERO_POSITION - 40);
    assert_int_equal(ref_word(c.call.draw.key, 40, 0) >> 8, 0);
    case_give(&c, ROLE_MASK, ISODROP_U8);
    c.call.p = 0;
    expect_case(target, &c);
    c.call.p = DBL_TRUE_MIN;
    expect_case(target, &c);
}

static void check_range(test_target *target, int dtype, double lo, double hi) {
    test_case c = case_vector(OP_UNIFORM, dtype, 67);
    c.call.draw = isodrop_at(0, 0, LARGEST_POSITION - 20);
    c.call.lo = lo;
    c.call.hi = hi;
    if (ref_range_of(dtype, lo, hi).valid)
        expect_case(target, &c);
    else
        expect_refusal(target, &c, "lo, hi", "range");
}

static void float_ranges(test_target *target) {
    static const double ends[] = {0,       DBL_TRUE_MIN,   0x1p-150, 0x1p-149,   0x1p-133,
                                  0x1p-25, 0x1p-24,        0.1,      1,          1 + 0x1p-30,
                                  65504,   65519.99,       65520,    0x1.fep127, 0x1.ffp127,
                                  FLT_MAX, 0x1.ffffffp127, DBL_MAX,  INFINITY,   NAN};
    uint64_t state = 1;
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++) {
        for (size_t i = 0; i < 2 * LENGTH(ends); i++)
            for (size_t j = 0; j < 2 * LENGTH(ends); j++)
                if (sampled(30))
                    check_range(target, dtype, i % 2 ? -ends[i / 2] : ends[i / 2],
                                j % 2 ? -ends[j / 2] : ends[j / 2]);
        for (int i = 0; i < 1500; i++) {
            double lo, hi;
            random_range(&state, dtype, &lo, &hi);
            if (sampled(30))
                check_range(target, dtype, lo, hi);
        }
    }
}

/* The library leaves out the test against hi if no value reaches it, and scales an f32 span ahead
 * of time if that is exact. */
static void ranges_around_the_shortcuts(test_target *target) {
    static const double ranges[][2] = {
        {0.25, 1},             /* the largest f32 value is below hi */
        {0.5, 1},              /* it is rounded up to hi */
        {1, 1 + 0x1p-40},      /* so is the f64 value at LARGEST_POSITION */
        {-0x1.000002p-102, 0}, /* the span times 2^-24 is an f32 */
        {-0x1.fffffep-103, 0}, /* it is not */
    };
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++)
        for (size_t i = 0; i < LENGTH(ranges); i++)
            check_range(target, dtype, ranges[i][0], ranges[i][1]);
}

static void integer_ranges(test_target *target) {
    uint64_t state = 2;
    for (int dtype = ISODROP_I32; dtype <= ISODROP_U8; dtype++) {
        test_case c = case_vector(OP_UNIFORM_INT, dtype, 131);
        ref_int_limits(dtype, &c.call.int_lo, &c.call.int_hi);
        expect_case(target, &c);
        for (int i = 0; i < 500; i++) {
            c.call.draw.key = random_key(&state, 131);
            random_int_range(&state, dtype, &c.call.int_lo, &c.call.int_hi);
            if (sampled(20))
                expect_case(target, &c);
        }
    }
    for (int64_t beyond = -1; beyond <= 1; beyond++) { /* where two words give way to four */
        test_case c = case_vector(OP_UNIFORM_INT, ISODROP_I64, 1000);
        c.call.int_lo = -7;
        c.call.int_hi = -7 + ((int64_t)1 << 32) + beyond;
        expect_case(target, &c);
    }
}

/* Into dense, pitched and transposed memory, since a backend walks each in its own way. */
static void check_inclusive(test_target *target, int dtype, int64_t first, int64_t last) {
    enum { ROWS = 36, COLUMNS = 67 };
    static const int64_t strides[][2] = {{COLUMNS, 1}, {COLUMNS + 2, 1}, {1, ROWS}};
    const isodrop_draw draw = isodrop_at(7, (uint64_t)first, 5);
    const size_t size = ref_size(dtype);
    isodrop_tensor out = isodrop_matrix(device_blank(target, size * ROWS * (COLUMNS + 2)),
                                        (isodrop_dtype)dtype, ROWS, COLUMNS, COLUMNS);
    for (size_t layout = 0; layout < LENGTH(strides); layout++) {
        memcpy(out.strides, strides[layout], sizeof strides[layout]);
        assert_ok(isodrop_uniform_int_inclusive(target->context, &draw, first, last, &out));
        const char *found = fetch(target, &out);
        for (int64_t i = 0; i < ROWS * COLUMNS; i++) {
            const int64_t place = i / COLUMNS * out.strides[0] + i % COLUMNS * out.strides[1];
            const int64_t expected = ref_uniform_int_inclusive(draw.key, (uint64_t)i, first, last);
            assert_memory_equal(found + (size_t)place * size, &expected, size);
        }
    }
}

static void inclusive_integer_ranges(test_target *target) {
    static const struct {
        int dtype;
        int64_t least, most;
    } types[] = {{ISODROP_U8, 0, UINT8_MAX},
                 {ISODROP_I32, INT32_MIN, INT32_MAX},
                 {ISODROP_U32, 0, UINT32_MAX},
                 {ISODROP_I64, INT64_MIN, INT64_MAX}};
    for (size_t i = 0; i < LENGTH(types); i++) {
        const int64_t least = types[i].least, most = types[i].most;
        const int64_t ranges[][2] = {{least, most}, {least + 1, most}, {least, most - 1},
                                     {0, most},     {most - 1, most},  {most, most},
                                     {least, least}};
        for (size_t r = 0; r < LENGTH(ranges); r++)
            check_inclusive(target, types[i].dtype, ranges[r][0], ranges[r][1]);
    }
    for (int64_t beyond = -1; beyond <= 1; beyond++) /* where two words give way to four */
        check_inclusive(target, ISODROP_I64, INT64_MAX - UINT32_MAX - beyond, INT64_MAX);
}

/* A threshold that the type cannot hold must not be rounded to one that it can. */
static void thresholds_compare_exactly(test_target *target) {
    static const double others[] = {0.1, -0.1, 1e-60, -1e-60, 65519, 1e39, -1e39, DBL_MAX};
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++) {
        uint64_t x[SPECIAL_COUNT + LENGTH(others)];
        double limits[LENGTH(x)];
        for (size_t i = 0; i < LENGTH(x); i++) {
            limits[i] = i < SPECIAL_COUNT ? ref_decode(dtype, special_value(dtype, (int)i))
                                          : others[i - SPECIAL_COUNT];
            x[i] = i < SPECIAL_COUNT ? special_value(dtype, (int)i) : ref_encode(dtype, limits[i]);
        }
        test_case c = case_vector(OP_THRESHOLD, dtype, 3 * LENGTH(x));
        case_set_values(&c, ROLE_X, x, LENGTH(x));
        for (size_t i = 0; i < 3 * LENGTH(limits); i++) {
            const double limit = limits[i / 3];
            c.call.threshold = i % 3 ? nextafter(limit, i % 3 == 1 ? INFINITY : -INFINITY) : limit;
            if (sampled(4))
                expect_case(target, &c);
        }
    }
}

/* The values just past 1 and 65520 tell one rounding from two, which is what 16-bit types get. */
static void constants_round_through_the_compute_type(test_target *target) {
    static const double values[] = {0,
                                    -0.0,
                                    0.1,
                                    DBL_TRUE_MIN,
                                    -0x1p-150,
                                    0x1.8p-149,
                                    0x1.8p-25,
                                    1 + 0x1p-11 + 0x1p-40,
                                    1 + 0x1p-8 + 0x1p-40,
                                    65520 - 0x1p-20,
                                    1e39,
                                    -DBL_MAX,
                                    INFINITY,
                                    NAN,
                                    -NAN};
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++)
        for (size_t i = 0; i < 2 * LENGTH(values); i++) {
            test_case c = case_vector(i % 2 ? OP_FILL : OP_THRESHOLD, dtype, 45);
            c.call.lo = values[i / 2];
            c.call.hi = values[LENGTH(values) - 1 - i / 2];
            expect_case(target, &c);
        }
}

const test_entry value_tests[] = {
    TEST(every_16_bit_input, ON_BACKENDS),
    TEST(every_16_bit_mask_and_residual, ON_BACKENDS),
    TEST(special_values, ON_BACKENDS),
    TEST(p_at_its_edges, ON_BACKENDS),
    TEST(the_smallest_p_drops_the_number_zero, ON_BACKENDS),
    TEST(float_ranges, ON_BACKENDS),
    TEST(ranges_around_the_shortcuts, ON_BACKENDS),
    TEST(integer_ranges, ON_BACKENDS),
    TEST(inclusive_integer_ranges, ON_BACKENDS),
    TEST(thresholds_compare_exactly, ON_BACKENDS),
    TEST(constants_round_through_the_compute_type, ON_BACKENDS),
    {0},
};
