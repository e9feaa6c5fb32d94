/* Gamma, beta, Poisson and binomial at the edges of their parameters, types and words. Their
 * layouts are checked with those of the other calls, and their laws in laws.c. */
#include "../runner/suite.h"

#include <float.h>
#include <math.h>

/* Both sides of each change of method, the ends of each type's range, and bad values. */
static const double shapes[] = {DBL_TRUE_MIN,
                                DBL_MIN,
                                0x1p-1016,
                                0x1p-683,
                                0x1p-682,
                                0x1p-150,
                                0x1p-149,
                                0x1p-121,
                                0x1p-85,
                                0x1p-84,
                                1e-10,
                                0.002,
                                0.3,
                                1 - 0x1p-24,
                                1 - 0x1p-53,
                                1,
                                1.3,
                                40,
                                1e7,
                                0x1.fffffep63,
                                0x1p64,
                                FLT_MAX,
                                0x1.ffffffp127,
                                DBL_MAX,
                                0,
                                -0.0,
                                -1,
                                INFINITY,
                                NAN};
static const double scales[] = {DBL_MIN,     FLT_MIN, 1e-5,    0.7,    1,
                                181.0 / 128, 1e30,    FLT_MAX, DBL_MAX};
static const double rates[] = {
    0,    -0.0,          DBL_TRUE_MIN, 1e-30,  0.01,   1,    9.99,   16 - 0x1p-49,
    16,   16.63,         900,          0x1p24, 0x1p31, 1e13, 0x1p51, 0x1p51 + 0.5,
    3e38, -DBL_TRUE_MIN, INFINITY,     NAN};
static const double trials[] = {
    0,          1,      2,          15,     31, 32,  33,         64,   1000,   1e6,      0x1p24,
    0x1p31 - 1, 0x1p32, 0x1p51 - 1, 0x1p51, -1, 2.5, 0x1p51 + 1, -0.0, 0x1p62, INFINITY, NAN};
static const double chances[] = {0,       -0.0,        DBL_TRUE_MIN,  1e-30,    0x1p-48,
                                 0x1p-47, 1e-5,        0.0159,        0.016,    0.29,
                                 0.3,     0.5,         0.5 + 0x1p-53, 0.9,      1 - 0x1p-53,
                                 1,       1 + 0x1p-52, -DBL_TRUE_MIN, INFINITY, NAN};
static const double unused[] = {1};

typedef struct sampler {
    call_op op;
    const double *first, *second;
    size_t firsts, seconds;
} sampler;

#define SAMPLER(op, first, second)                                                                 \
    { op, first, second, LENGTH(first), LENGTH(second) }
static const sampler samplers[] = {
    SAMPLER(OP_GAMMA, shapes, scales), SAMPLER(OP_BETA, shapes, shapes),
    SAMPLER(OP_POISSON, rates, unused), SAMPLER(OP_BINOMIAL, trials, chances)};

static bool is_int64(double x) {
    return fabs(x) < 0x1p63 && x == floor(x);
}

static test_case case_with_numbers(call_op op, int dtype, int64_t n, double first, double second) {
    test_case c = case_vector(op, dtype, n);
    c.call.a = first;
    c.call.count = is_int64(first) ? (int64_t)first : -1;
    c.call.b = c.call.p = second;
    return c;
}

/* The library takes exactly the numbers that the reference does. */
static void sampler_numbers_at_their_edges(test_target *target) {
    for (const sampler *s = samplers; s < samplers + LENGTH(samplers); s++)
        for (int dtype = ISODROP_F32; dtype <= ISODROP_I64; dtype++)
            for (size_t i = 0; i < s->firsts * s->seconds && call_takes_type(s->op, dtype); i++) {
                test_case c = case_with_numbers(s->op, dtype, 70, s->first[i % s->firsts],
                                                s->second[i / s->firsts]);
                c.call.draw.key.seed = i;
                if (!sampled(s->op == OP_POISSON ? 2 : 30))
                    continue;
                if (call_constants_of(&c.call).valid)
                    expect_case(target, &c);
                else
                    expect_refusal(target, &c, "alpha|scale|a|b|rate|count|p", "");
            }
}

static uint64_t encoded(int dtype, double value) {
    if (ref_is_float(dtype))
        return ref_encode(dtype, value);
    return is_int64(value) ? (uint64_t)(int64_t)value : UINT64_MAX;
}

/* Element i of the tensor is entry i / period of the list, which repeats. */
static void give_list(test_case *c, int role, int dtype, const double *list, size_t count,
                      size_t period) {
    uint64_t *values = host_blank(count * period * sizeof *values);
    for (size_t i = 0; i < count * period; i++)
        values[i] = encoded(dtype, list[i / period]);
    case_give(c, role, dtype);
    case_set_values(c, role, values, count * period);
}

/* Neighbours take different methods, or are bad. The numbers are bad too, and must be ignored. */
static void sampler_tensors_of_every_type_at_their_edges(test_target *target) {
    for (const sampler *s = samplers; s < samplers + LENGTH(samplers); s++)
        for (int dtype = ISODROP_F32; dtype <= ISODROP_I64; dtype++)
            for (int i = 0; i < 6 * 4 && call_takes_type(s->op, dtype); i++) {
                const int a_type = ISODROP_F32 + i % 6, b_type = ISODROP_F32 + i / 6;
                const bool has_b = call_parameter(s->op, ROLE_B) != NULL;
                if (!call_takes_operand_type(s->op, ROLE_A, a_type, dtype) || !sampled(8))
                    continue;
                const int64_t n = (int64_t)(s->firsts * (has_b ? s->seconds : 9));
                test_case c =
                    case_with_numbers(s->op, dtype, n, NAN, has_b ? NAN : scales[1 + i / 6]);
                c.call.draw.key.seed = (uint64_t)i;
                give_list(&c, ROLE_A, a_type, s->first, s->firsts, 1);
                if (has_b)
                    give_list(&c, ROLE_B, b_type, s->second, s->seconds, s->firsts);
                expect_case(target, &c);
            }
}

/* Ordinary parameters for each method, which every float type holds. */
static const struct {
    call_op op;
    double first, second;
} methods[] = {{OP_GAMMA, 0.25, 3},      {OP_GAMMA, 1, 3},
               {OP_GAMMA, 96, 0.5},      {OP_BETA, 0x1p-9, 0.75},
               {OP_BETA, 1, 12},         {OP_POISSON, 0.5, 0},
               {OP_POISSON, 15.5, 0},    {OP_POISSON, 16, 0},
               {OP_POISSON, 0x1p15, 0},  {OP_BINOMIAL, 10, 0.25},
               {OP_BINOMIAL, 31, 0.5},   {OP_BINOMIAL, 32, 0.5},
               {OP_BINOMIAL, 960, 0.75}, {OP_BINOMIAL, 0x1p15, 0x1p-12}};

static void samplers_at_extreme_words(test_target *target) {
    for (size_t m = 0; m < LENGTH(methods); m++)
        for (int i = 0; i < 2 * EXTREME_STREAM_COUNT; i++) {
            test_case c = case_with_numbers(methods[m].op, ISODROP_F32 + i % 2, 3, methods[m].first,
                                            methods[m].second);
            c.call.draw.key = extreme_stream(i / 2);
            c.call.draw.key.offset--;
            if (sampled(80))
                expect_case(target, &c);
        }
}

static const void *result_of(test_target *target, api_call call) {
    isodrop_tensor *out = &call.tensor[ROLE_OUT];
    *out = blank_vector(target, out->dtype, out->shape[0]);
    assert_ok(call_invoke(target->context, &call));
    return fetch(target, out);
}

/* A backend may prepare a table for a number. The tensor is full, or has one element. */
static void a_number_equals_a_tensor_of_it(test_target *target) {
    const int64_t n = test_is_quick() ? 300 : 50000;
    for (size_t i = 0; i < 2 * LENGTH(methods); i++) {
        const int dtype = ISODROP_F32 + (int)(i % 2), own_type = ISODROP_F32 + (int)(i / 2 % 4);
        const double numbers[] = {methods[i / 2].first, methods[i / 2].second};
        api_call call = case_with_numbers(methods[i / 2].op, dtype, n, numbers[0], numbers[1]).call;
        const void *expected = result_of(target, call);
        for (int role = ROLE_A; role <= ROLE_B && call_parameter(call.op, role); role++) {
            call.given[role] = true;
            call.tensor[role] =
                constant_vector(target, own_type, i % 3 ? n : 1, numbers[role - ROLE_A]);
            assert_memory_equal(result_of(target, call), expected, (size_t)n * ref_size(dtype));
        }
    }
}

/* About half of these counts are too large for I32, and nearly all for F32's digits. */
static void a_count_is_the_same_in_every_type(test_target *target) {
    enum { N = 200 };
    for (call_op op = OP_POISSON; op <= OP_BINOMIAL; op++) {
        api_call call =
            case_with_numbers(op, ISODROP_I64, N, op == OP_POISSON ? 0x1p31 : 0x1p32, 0.5).call;
        const int64_t *counts = result_of(target, call);
        call.tensor[ROLE_OUT].dtype = ISODROP_I32;
        const int32_t *narrow = result_of(target, call);
        call.tensor[ROLE_OUT].dtype = ISODROP_F32;
        const float *singles = result_of(target, call);
        call.tensor[ROLE_OUT].dtype = ISODROP_F64;
        const double *doubles = result_of(target, call);
        int too_large = 0;
        for (int i = 0; i < N; i++) {
            too_large += counts[i] > INT32_MAX;
            assert_int_equal(narrow[i], counts[i] > INT32_MAX ? -1 : counts[i]);
            assert_true(singles[i] == (float)counts[i] && doubles[i] == (double)counts[i]);
        }
        assert_in_range(too_large, N / 4, N - N / 4);
    }
}

/* rust-random/rand#1312: such rates hung, or gave nonsense. */
static void bad_rates_in_a_tensor_give_minus_1_or_nan(test_target *target) {
    const float values[] = {3e38F, INFINITY, NAN, -1, 0};
    api_call call = case_vector(OP_POISSON, ISODROP_I64, LENGTH(values)).call;
    call.given[ROLE_A] = true;
    call.tensor[ROLE_A] =
        isodrop_vector(device_copy(target, values, sizeof values), ISODROP_F32, LENGTH(values));
    const int64_t counts[] = {-1, -1, -1, -1, 0};
    assert_memory_equal(result_of(target, call), counts, sizeof counts);
    call.tensor[ROLE_OUT].dtype = ISODROP_F32;
    const uint32_t bits[] = {0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff, 0};
    assert_memory_equal(result_of(target, call), bits, sizeof bits);
}

/* An element that needs several tries must still find its parameter, under its own output. */
static void samplers_work_in_place(test_target *target) {
    for (const sampler *s = samplers; s < samplers + LENGTH(samplers); s++)
        for (int i = 0; i < 2 * 6; i++) {
            const int role = ROLE_A + i % 2, dtype = ISODROP_F32 + i / 2;
            if (!call_parameter(s->op, role) || !call_takes_type(s->op, dtype) ||
                !call_takes_operand_type(s->op, role, dtype, dtype))
                continue;
            test_case c = case_vector(s->op, dtype, test_is_quick() ? 300 : 9001);
            case_give(&c, role, dtype);
            case_alias(&c, ROLE_OUT, role);
            assert_int_equal(c.operand[ROLE_OUT].same_as, role);
            expect_case(target, &c);
        }
}

/* Enough elements for every thread of a large GPU to take several, and for the rarest paths. */
static void long_samples(test_target *target) {
    if (test_is_quick())
        skip();
    for (size_t m = 0; m < LENGTH(methods); m++) {
        const test_case c = case_with_numbers(methods[m].op, ISODROP_F32 + (int)(m % 2),
                                              target_is_gpu(target) ? 3000001 : 100001,
                                              methods[m].first, methods[m].second);
        expect_case(target, &c);
    }
    const call_form form = {OP_BINOMIAL, .a_type = ISODROP_I32, .b_type = ISODROP_F16};
    const int64_t rows = target_is_gpu(target) ? 3001 : 31;
    const call_layout layouts[] = {{1, {rows * 1001}, .in = "0-", .full_bias = true},
                                   {2, {rows, 1001}, .out = "0p1"}};
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        const test_case c = case_of(call_in_layout(&form, ISODROP_I64, &layouts[i]));
        expect_case(target, &c);
    }
}

/* A GPU first searches in float. About one element in 2,000 is too near a boundary for that. */
static void small_rates_near_the_boundaries_of_their_counts(test_target *target) {
    enum { RATES = 4099 };
    static uint64_t rates[RATES];
    uint64_t state = 1;
    for (int i = 0; i < RATES; i++)
        rates[i] = ref_encode(ISODROP_F64, (double)(random_next(&state) >> 11) * 0x1p-53 * 16.1);
    const int64_t n = test_is_quick() ? 2 * RATES : target_is_gpu(target) ? 1 << 24 : 1 << 16;
    test_case c = case_vector(OP_POISSON, ISODROP_I32, n);
    case_give(&c, ROLE_A, ISODROP_F64);
    case_set_values(&c, ROLE_A, rates, RATES);
    expect_case(target, &c);
}

/* A GPU's thread goes on to its next count while its neighbours try again. So here each thread gets
 * several elements, of both methods and with bad ones among them, and the last threads get fewer.
 */
static void neighbouring_counts_need_different_numbers_of_tries(test_target *target) {
    static const double means[] = {16, 0, 17.5, 0.1, 16, NAN, 1000, 15.5, 20, -1, 16, -0.0, 4};
    static const double counts[] = {32, 0, 33, 10, 32, -1, 1000, 31, 40, 2.5, 64};
    const int64_t rows = target_is_gpu(target) && !test_is_quick() ? 5003 : 3, length = 1001;
    const call_layout layouts[] = {{1, {rows * length}, .full_bias = true},
                                   {2, {rows, length}, .out = "0p1", .in = "10", .full_bias = true},
                                   {1, {rows * length}, .full_bias = true, .id_axes = 1}};
    for (size_t i = 0; i < 2 * LENGTH(layouts); i++) {
        const bool poisson = i % 2;
        const call_form form = {poisson ? OP_POISSON : OP_BINOMIAL, .a_type = ISODROP_F32};
        const call_layout *layout = &layouts[i / 2];
        test_case c =
            case_of(call_in_layout(&form, i / 2 == 1 ? ISODROP_I64 : ISODROP_F32, layout));
        case_place(&c, layout);
        const size_t period = poisson ? LENGTH(means) : LENGTH(counts);
        uint64_t *values = host_blank(period * sizeof *values);
        for (size_t k = 0; k < period; k++)
            values[k] = ref_encode(ISODROP_F32, poisson ? means[k] : counts[k]);
        case_set_values(&c, ROLE_A, values, period);
        c.call.p = 0.5;
        if (layout == layouts)
            case_alias(&c, ROLE_OUT, ROLE_A);
        expect_case(target, &c);
    }
}

const test_entry sampler_tests[] = {
    TEST(sampler_numbers_at_their_edges, ON_BACKENDS),
    TEST(sampler_tensors_of_every_type_at_their_edges, ON_BACKENDS),
    TEST(samplers_at_extreme_words, ON_BACKENDS),
    TEST(a_number_equals_a_tensor_of_it, ON_BACKENDS),
    TEST(a_count_is_the_same_in_every_type, ON_BACKENDS),
    TEST(bad_rates_in_a_tensor_give_minus_1_or_nan, ON_BACKENDS),
    TEST(samplers_work_in_place, ON_BACKENDS),
    TEST(long_samples, ON_BACKENDS),
    TEST(small_rates_near_the_boundaries_of_their_counts, ON_BACKENDS),
    TEST(neighbouring_counts_need_different_numbers_of_tries, ON_BACKENDS),
    {0},
};
