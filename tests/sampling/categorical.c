/* The categorical draw. A backend skips the exact score where a cheap bound rules an entry out, and
 * a GPU splits a long row among warps that compare rounded scores. Many tests here aim at those
 * two. Its refusals are in refusals.c, and its chances in laws.c. */
#include "../runner/suite.h"

#include <float.h>
#include <math.h>

static const double LOG2_E = 0x1.71547652b82fep+0;

/* Long enough for a GPU to split it. */
static int64_t long_row(void) {
    return test_is_quick() ? 9001 : 50021;
}

/* With scores. `kind` goes through the types of the logits, and then those of the choices. */
enum { KINDS = 8 };
static test_case case_in(int kind, const call_layout *layout) {
    const call_form form = {OP_CATEGORICAL, .x_type = ISODROP_F32 + kind % 4, .mask = ISODROP_F64,
                            .a = 1};
    test_case c =
        case_of(call_in_layout(&form, kind % KINDS < 4 ? ISODROP_I64 : ISODROP_I32, layout));
    case_place(&c, layout);
    return c;
}

static test_case case_of_rows(int kind, int64_t rows, int64_t length) {
    return case_in(kind, &(call_layout){2, .shape = {rows, length}});
}

/* Room for a dense case's logits, which the caller fills with bit patterns. */
static uint64_t *own_logits(test_case *c) {
    const size_t count = (size_t)tensor_count(&c->call.tensor[ROLE_X]);
    uint64_t *values = host_blank(count * sizeof *values);
    case_set_values(c, ROLE_X, values, count);
    return values;
}

static uint64_t logit(const test_case *c, double value) {
    return ref_encode(c->call.tensor[ROLE_X].dtype, value);
}

/* A GPU may take another way when it need not write scores. */
static void expect_with_and_without_scores(test_target *target, test_case c) {
    expect_case(target, &c);
    c.call.given[ROLE_MASK] = false;
    if (sampled(3))
        expect_case(target, &c);
}

/* ---- Shapes and places ---- */

static void categorical_rows_of_every_length(test_target *target) {
    static const int64_t longer[] = {127,  128,  129,  255,  257,  511,  513,
                                     1023, 1024, 1025, 2049, 4094, 4095, 4096};
    uint64_t state = 1;
    for (int64_t i = 0; i < 70 + (int64_t)LENGTH(longer); i++)
        for (int kind = 0; kind < KINDS; kind++) {
            test_case c = case_of_rows(kind, kind % 2 ? 3 : 9, i < 70 ? i : longer[i - 70]);
            c.call.draw.key = random_key(&state, i);
            c.seed = random_next(&state);
            c.call.given[ROLE_MASK] = random_one_in(&state, 2);
            c.fenced = random_one_in(&state, 2);
            c.operand[ROLE_X].shift = (int)random_between(&state, 0, 8);
            if (i == 0 || sampled(12))
                expect_case(target, &c);
        }
}

static void categorical_few_long_rows_and_many_short_ones(test_target *target) {
    static const int64_t full[][2] = {{1, 400009}, {2, 131072}, {5, 50257}, {33, 8200},
                                      {300, 1000}, {5000, 33},  {40001, 5}, {100003, 2},
                                      {70001, 1},  {70001, 0}};
    static const int64_t quick[][2] = {{1, 40009}, {3, 8200}, {700, 5}, {1100, 1}};
    const size_t count = test_is_quick() ? LENGTH(quick) : LENGTH(full);
    uint64_t state = 2;
    for (size_t i = 0; i < 2 * count; i++) {
        const int64_t *shape = test_is_quick() ? quick[i / 2] : full[i / 2];
        test_case c = case_of_rows((int)(i / 2 + i % 2 * 4), shape[0], shape[1]);
        c.call.draw.key = random_key(&state, shape[0] * shape[1]);
        c.call.given[ROLE_MASK] = i % 3 != 0;
        c.has_row_keys = i % 4 == 1;
        c.fenced = true;
        assert_ok(isodrop_set_threads(target->context, (int)(i % 5)));
        expect_case(target, &c);
    }
}

/* So many that a large GPU splits none of them. */
static void categorical_many_long_rows(test_target *target) {
    if (test_is_quick())
        skip();
    for (int kind = 3; kind <= 4; kind++) {
        const test_case c = case_of_rows(kind, 2500, 4096 + kind % 2);
        expect_case(target, &c);
    }
}

/* Each with short rows and with long ones, and with each optional argument. */
static void categorical_layouts(test_target *target) {
    enum { N = 1 }; /* stands for the row's length, in the last entry of a shape */
    static const call_layout layouts[] = {
        {2, {3, N}, .shift = 1},
        {2, {3, N}, .in = "0a1"},
        {2, {3, N}, .in = "0p1", .out = "0s"},
        {2, {3, N}, .in = "01s"},
        {2, {3, N}, .in = "0-1-", .out = "0-"},
        {2, {3, N}, .in = "10"},
        {2, {3, N}, .in = "0b1"},
        {2, {2, N}, .in = "01b"},
        {3, {2, 2, N}, .in = "120", .out = "1p0", .side = "01", .full_bias = true},
        {2, {3, N}, .global_shape = {9, 70001}, .origin = {4, 1003}},
        {2,
         {2, N},
         .global_shape = {5, (int64_t)1 << 31},
         .origin = {3, ((int64_t)1 << 31) - 50021}},
        {3, {2, 2, N}, .shared_axes = 1},
        {2, {3, N}, .id_axes = 1},
        {2, {3, N}, .id_axes = 2},
        {2, {2, N}, .in = "10", .id_axes = 3, .global_shape = {7, 900}, .origin = {1, 5}},
    };
    uint64_t state = 3;
    for (size_t i = 0; i < LENGTH(layouts) * 3 * KINDS; i++) {
        call_layout layout = layouts[i / KINDS / 3];
        const int64_t lengths[] = {13, 700, long_row()};
        const int size = (int)(i / KINDS % 3);
        layout.shape[layout.rank - 1] = lengths[size];
        test_case c = case_in((int)i, &layout);
        c.call.draw.key = random_key(&state, lengths[size]);
        c.seed = random_next(&state);
        c.call.given[ROLE_MASK] = random_one_in(&state, 2);
        c.has_row_keys = random_one_in(&state, 3);
        c.has_device_key = random_one_in(&state, 3);
        c.device_key = random_key(&state, 0);
        if (random_one_in(&state, 2))
            case_give(&c, ROLE_A, (int)random_between(&state, ISODROP_F32, ISODROP_BF16));
        if ((size < 2 || (i + i / KINDS / 3) % 5 == 0) && sampled(6))
            expect_case(target, &c);
    }
}

/* I64 holds coordinates far beyond 2^32. At a temperature of 0 the lowest of them wins, which with
 * ids is not the first. */
static void categorical_coordinates_of_a_vast_row(test_target *target) {
    for (int i = 0; i < 8; i++) {
        const call_layout layout = {2,
                                    {2, i % 2 ? long_row() : 40},
                                    .id_axes = i & 2,
                                    .global_shape = {2, INT64_MAX},
                                    .origin = {0, INT64_MAX - 60000}};
        test_case c = case_in(i % 4, &layout);
        const uint64_t equal = logit(&c, 2);
        case_set_values(&c, ROLE_X, &equal, 1);
        c.call.a = i & 4 ? 0 : 1;
        c.seed = (uint64_t)i;
        expect_case(target, &c);
    }
}

/* ---- Values ---- */

static void categorical_temperatures(test_target *target) {
    static const double temperatures[] = {
        0,   -0.0, 0x1.8p-1024, DBL_MIN, 1e-300,   1e-40,        1e-30, 1e-7,      0.01, 0.7,
        100, 1e30, 1e40,        DBL_MAX, INFINITY, DBL_TRUE_MIN, -1,    -INFINITY, NAN};
    enum { COUNT = LENGTH(temperatures) };
    for (int i = 0; i < KINDS * COUNT; i++) {
        test_case c = case_of_rows(i, 2, i % 7 ? 300 : long_row());
        c.call.a = temperatures[i / KINDS];
        if (call_constants_of(&c.call).valid && sampled(5))
            expect_case(target, &c);
    }
    for (int kind = 0; kind < KINDS; kind++) {
        const int dtype = ISODROP_F32 + (kind + kind / 4) % 4;
        test_case c = case_of_rows(kind, COUNT, kind % 4 == 1 ? long_row() / 4 : 90);
        uint64_t values[COUNT];
        for (int row = 0; row < COUNT; row++)
            values[row] = ref_encode(dtype, temperatures[row]);
        case_give(&c, ROLE_A, dtype);
        case_set_values(&c, ROLE_A, values, COUNT);
        c.call.a = NAN; /* which the tensor replaces */
        if (sampled(2))
            expect_case(target, &c);
    }
}

/* Callers mask with any of these. Row 0 is masked whole, row 1 but for its last entry, row 2 but
 * for a few, and row 3 in its first half. */
static void categorical_masks(test_target *target) {
    uint64_t state = 4;
    for (int i = 0; i < KINDS * 3 * 2; i++) {
        const int64_t n = i / KINDS % 2 && i % 3 == 0 ? long_row() : 333;
        test_case c = case_of_rows(i, 4, n);
        const uint64_t never = logit(&c, -INFINITY);
        const uint64_t masks[] = {never, logit(&c, -1e9), never - 1};
        uint64_t *values = own_logits(&c);
        for (int64_t e = 0; e < 4 * n; e++) {
            const bool open[] = {false, e % n == n - 1, random_one_in(&state, 100), e % n > n / 2};
            values[e] = open[e / n] ? random_parameter(&state, LOGIT, c.call.tensor[ROLE_X].dtype)
                                    : masks[i / KINDS / 2];
        }
        c.call.a = i % 5 == 0 ? 0 : i % 5 == 1 ? INFINITY : 0.6;
        if (sampled(4))
            expect_with_and_without_scores(target, c);
    }
}

/* One bad logit, anywhere, spoils its row and no other: even amid masked ones, or after the best.
 */
static void categorical_rows_with_nan_or_infinity(test_target *target) {
    uint64_t state = 5;
    for (int i = 0; i < KINDS * 6; i++) {
        const int64_t n = i % 7 == 0 ? long_row() : random_between(&state, 1, 600);
        test_case c = case_of_rows(i, 5, n);
        const int dtype = c.call.tensor[ROLE_X].dtype;
        uint64_t *values = own_logits(&c);
        for (int64_t e = 0; e < 5 * n; e++)
            values[e] = e / n == 3 ? logit(&c, -INFINITY) : random_parameter(&state, LOGIT, dtype);
        const int64_t places[] = {0, 3 * n - 1, 3 * n + random_between(&state, 0, n - 1)};
        for (size_t p = 0; p < LENGTH(places); p++) {
            const int which =
                (int)random_between(&state, FINITE_SPECIAL_COUNT + 2, SPECIAL_COUNT - 1);
            values[places[p]] =
                random_one_in(&state, 3) ? logit(&c, INFINITY) : special_value(dtype, which);
        }
        c.call.a = i % 3 == 0 ? 0 : i % 3 == 1 ? 1 : INFINITY;
        if (sampled(4))
            expect_with_and_without_scores(target, c);
    }
}

/* Logits a few steps of their type apart, around sizes at which the noise loses some digits or all,
 * a float overflows, or the score does. Many scores are then equal, or equal once rounded. */
static void categorical_crowded_logits(test_target *target) {
    static const double sizes[] = {0,    1e-300, 1e-41, 1,      60000, 1e6,   1e9,    0x1p47,
                                   1e16, 1e30,   3e38,  3.5e38, 1e100, 1e300, 1.7e308};
    static const double temperatures[] = {0, 1, 1e-3, 1e40};
    uint64_t state = 6;
    for (size_t i = 0; i < LENGTH(sizes) * 2 * KINDS; i++) {
        const int64_t n = random_one_in(&state, 6) ? long_row() : random_between(&state, 2, 700);
        test_case c = case_of_rows((int)i, 2, n);
        const double size = sizes[i / KINDS / 2];
        const uint64_t start = logit(&c, i / KINDS % 2 ? -size : size);
        if (!isfinite(ref_decode(c.call.tensor[ROLE_X].dtype, start + 3)) || !sampled(6))
            continue;
        uint64_t *values = own_logits(&c);
        for (int64_t e = 0; e < 2 * n; e++)
            values[e] = start + (e < n ? 0 : (uint64_t)random_between(&state, 0, 3));
        for (size_t t = 0; t < LENGTH(temperatures); t++) {
            c.call.a = temperatures[t];
            if (t == 1 || n < 1000 || random_one_in(&state, 3))
                expect_case(target, &c);
        }
    }
}

static void categorical_zeros_of_either_sign_are_equal(test_target *target) {
    for (int i = 0; i < 2 * KINDS; i++) {
        test_case c = case_of_rows(i, 3, i < KINDS ? 7 : long_row());
        const uint64_t values[] = {logit(&c, -1), logit(&c, -0.0), 0, logit(&c, -0.0), 0};
        case_set_values(&c, ROLE_X, values, LENGTH(values));
        c.call.a = 0;
        if (sampled(3))
            expect_case(target, &c);
    }
}

/* Each logit makes up for its own noise, so all scores are equal but for rounding, and a bound that
 * is too low anywhere loses the best. A slope makes every entry the best so far. */
static void categorical_scores_that_all_but_tie(test_target *target) {
    static const double levels[] = {0, 3, -40, 1e4, -1e9, 1e13};
    uint64_t state = 7;
    for (size_t i = 0; i < LENGTH(levels) * KINDS * 2; i++) {
        const bool split = random_one_in(&state, 5);
        const int64_t rows = split ? 1 : 8, n = split ? long_row() : random_between(&state, 2, 500);
        test_case c = case_of_rows((int)i, rows, n);
        c.call.draw.key = random_key(&state, n);
        c.call.a = i % 3 ? 1 : 0.37;
        if (random_one_in(&state, 2)) /* misaligned, but in step with the blocks of Philox */
            c.operand[ROLE_X].shift = (int)(c.call.draw.key.offset % 8);
        if (!sampled(6))
            continue;
        uint64_t *values = own_logits(&c);
        for (int64_t e = 0; e < rows * n; e++) {
            const double level = levels[i / KINDS / 2] + (i / KINDS % 2 ? 0x1p-26 * (double)e : 0);
            const double noise = ref_score(c.call.draw.key, (uint64_t)e, 0, 1);
            values[e] = logit(&c, (level - noise) * c.call.a / LOG2_E);
        }
        expect_with_and_without_scores(target, c);
    }
}

/* Words at every distance from 0 and from 2^32. */
static uint32_t aimed_word(int i) {
    const uint32_t near_0 = (uint32_t)(((uint64_t)1 << i / 4) - (uint64_t)(i / 2 % 2));
    return i % 2 ? ~near_0 : near_0;
}

/* The entry with such a word has a logit with which it only just wins, or only just loses. */
static void categorical_extreme_words(test_target *target) {
    uint64_t state = 8;
    for (int i = 0; i < 4 * 32 * 2; i++) {
        const int64_t n = i % 61 == 0 ? long_row() : 600,
                      place = random_between(&state, n / 2, n - 1);
        test_case c = case_of_rows(i / 2 % 2 + i / 4 % 2 * 4, 1, n);
        if (i >= 8 && !sampled(12))
            continue;
        isodrop_key *key = &c.call.draw.key;
        *key = ref_key_with(0, aimed_word(i % 128), 0x80000000);
        key->offset -= (uint64_t)place;
        uint64_t *values = own_logits(&c);
        double best = -INFINITY;
        for (int64_t k = 0; k < n; k++) {
            values[k] = 0;
            best = k == place ? best : fmax(best, ref_score(*key, (uint64_t)k, 0, 1));
        }
        const uint64_t even = logit(&c, (best - ref_score(*key, (uint64_t)place, 0, 1)) / LOG2_E);
        for (int step = -2; step <= 2; step += 2) {
            values[place] = even + (uint64_t)(int64_t)step;
            expect_case(target, &c);
        }
    }
}

/* ---- Results that are stated here, and not worked out by the reference ---- */

typedef struct results {
    const int64_t *choices;
    const double *scores;
} results;

static isodrop_tensor logits_of(test_target *target, const float *values, int64_t rows, int64_t n) {
    return isodrop_matrix(device_copy(target, values, (size_t)(rows * n) * sizeof *values),
                          ISODROP_F32, rows, n, n);
}

static results choose(test_target *target, const isodrop_draw *draw, const isodrop_key *row_keys,
                      double temperature, const isodrop_tensor *logits) {
    const isodrop_tensor choices = blank_vector(target, ISODROP_I64, logits->shape[0]);
    const isodrop_tensor scores = blank_vector(target, ISODROP_F64, logits->shape[0]);
    assert_ok(isodrop_categorical(target->context, draw, row_keys, temperature, NULL, logits,
                                  &choices, &scores));
    return (results){fetch(target, &choices), fetch(target, &scores)};
}

/* These come from a model in Python, which was written before the library. */
static void categorical_known_answers(test_target *target) {
    static const struct {
        isodrop_key key;
        int64_t of_four[16], of_1000[4];
        double first_scores[2];
    } answers[] = {{{0, 0, 0},
                    {1, 0, 1, 0, 3, 3, 1, 0, 3, 0, 1, 3, 3, 1, 1, 1},
                    {554, 818, 108, 608},
                    {0x1.f1b311295c17fp+1, 0x1.27ccf8p+2}},
                   {{UINT64_MAX, 0x8000000000000007, UINT64_MAX - 2},
                    {1, 1, 1, 3, 1, 0, 1, 1, 3, 0, 0, 1, 0, 0, 3, 3},
                    {418, 591, 809, 739},
                    {0x1.75a462a5705fcp-1, 0x1.859d0594ae0c0p+2}}};
    float row[1000];
    for (int k = 0; k < 1000; k++)
        row[k] = (float)(k % 7) / 4;
    isodrop_tensor four = logits_of(target, (const float[]){0, 1, -INFINITY, 0.5F}, 1, 4);
    isodrop_tensor thousand = logits_of(target, row, 1, 1000);
    four.shape[0] = 16;
    thousand.shape[0] = 4;
    four.strides[0] = thousand.strides[0] = 0;
    for (size_t i = 0; i < LENGTH(answers); i++) {
        const isodrop_draw draw = {.size = sizeof draw, .key = answers[i].key};
        const results found = choose(target, &draw, NULL, 1, &four);
        assert_memory_equal(found.choices, answers[i].of_four, sizeof answers[i].of_four);
        assert_memory_equal(found.scores, answers[i].first_scores, sizeof answers[i].first_scores);
        assert_memory_equal(choose(target, &draw, NULL, 0.7, &thousand).choices, answers[i].of_1000,
                            sizeof answers[i].of_1000);
    }
}

static void categorical_rows_with_no_choice(test_target *target) {
    const float values[] = {-INFINITY, -INFINITY, 1, NAN, INFINITY, 1, -INFINITY, -FLT_MAX};
    const isodrop_tensor logits = logits_of(target, values, 4, 2);
    const isodrop_draw draw = isodrop_at(1, 2, 3);
    const results found = choose(target, &draw, NULL, 1e-300, &logits);
    const int64_t choices[] = {-1, -1, -1, 1};
    const uint64_t scores[] = {0xfff0000000000000, INT64_MAX, INT64_MAX, 0xfff0000000000000};
    assert_memory_equal(found.choices, choices, sizeof choices);
    assert_memory_equal(found.scores, scores, sizeof scores);

    const isodrop_tensor none = isodrop_matrix(NULL, ISODROP_F32, 1, 0, 0);
    const results of_none = choose(target, &draw, NULL, 1, &none);
    assert_true(of_none.choices[0] == -1 && of_none.scores[0] == -INFINITY);
}

static float *random_logits(uint64_t state, int64_t count) {
    float *values = host_blank((size_t)count * sizeof *values);
    for (int64_t e = 0; e < count; e++) /* in few steps, so that many are equal */
        values[e] = (float)random_between(&state, -8, 8) / 2;
    return values;
}

/* Four ranks hold blocks of the columns, one of them none. The highest score wins, and of equal
 * ones that of the first rank. */
static void categorical_vocabulary_split_across_ranks(test_target *target) {
    enum { ROWS = 6, RANKS = 4 };
    const int64_t n = long_row() / 2, starts[RANKS + 1] = {0, 1, n / 3, n / 3, n};
    const isodrop_tensor whole = logits_of(target, random_logits(9, ROWS * n), ROWS, n);
    for (int temperature = 0; temperature < 2; temperature++) {
        isodrop_draw draw = isodrop_at(1, 2, 3);
        const results expected = choose(target, &draw, NULL, temperature, &whole);
        int64_t choices[ROWS];
        double scores[ROWS];
        draw.global_shape[0] = ROWS;
        draw.global_shape[1] = n;
        for (int rank = 0; rank < RANKS; rank++) {
            const isodrop_tensor part =
                isodrop_matrix((float *)whole.data + starts[rank], ISODROP_F32, ROWS,
                               starts[rank + 1] - starts[rank], n);
            draw.origin[1] = starts[rank];
            const results own = choose(target, &draw, NULL, temperature, &part);
            for (int row = 0; row < ROWS; row++)
                if (rank == 0 || own.scores[row] > scores[row]) {
                    scores[row] = own.scores[row];
                    choices[row] = own.choices[row];
                }
        }
        assert_memory_equal(choices, expected.choices, sizeof choices);
        assert_memory_equal(scores, expected.scores, sizeof scores);
    }
}

/* vllm#51226: a request's token depended on the others in its batch. */
static void categorical_requests_get_the_tokens_that_they_get_alone(test_target *target) {
    enum { REQUESTS = 3, N = 1003 };
    const isodrop_key seeds[REQUESTS] = {{42, 0, 0}, {7, 5, 0}, {UINT64_MAX, 0, 3}};
    const isodrop_tensor batch = logits_of(target, random_logits(10, REQUESTS * N), REQUESTS, N);
    const isodrop_draw step = isodrop_at(1, 17, 0);
    const results together =
        choose(target, &step, device_copy(target, seeds, sizeof seeds), 1, &batch);
    for (int i = 0; i < REQUESTS; i++) {
        const isodrop_tensor own =
            isodrop_matrix((float *)batch.data + i * N, ISODROP_F32, 1, N, N);
        const isodrop_draw draw =
            isodrop_at(seeds[i].seed + 1, seeds[i].subsequence + 17, seeds[i].offset);
        const results alone = choose(target, &draw, NULL, 1, &own);
        assert_int_equal(alone.choices[0], together.choices[i]);
        assert_true(alone.scores[0] == together.scores[i]);
    }
}

/* sglang#25106: infinite noise on a masked logit made a NaN, which won. */
static void categorical_never_chooses_minus_infinity(test_target *target) {
    static const double temperatures[] = {0, 1e-300, 1, INFINITY};
    const isodrop_tensor logits = logits_of(target, (const float[]){-INFINITY, -FLT_MAX}, 1, 2);
    for (int i = 0; i < 4 * 4; i++) {
        const isodrop_draw draw = {
            .size = sizeof draw,
            .key = ref_key_with(0, i & 1 ? UINT32_MAX : 0, i & 2 ? UINT32_MAX : 0)};
        const results found = choose(target, &draw, NULL, temperatures[i / 4], &logits);
        assert_int_equal(found.choices[0], 1);
        assert_false(isnan(found.scores[0]));
    }
}

/* pytorch#50034: picks without replacement took entries of weight 0. The caller masks each pick. */
static void categorical_picks_without_replacement_run_out(test_target *target) {
    float values[] = {-INFINITY, logf(5), -INFINITY, logf(1e-30F)};
    const int64_t expected[] = {1, 3, -1};
    for (size_t pick = 0; pick < LENGTH(expected); pick++) {
        const isodrop_tensor logits = logits_of(target, values, 1, 4);
        const isodrop_draw draw = isodrop_at(1, pick, 0);
        const int64_t choice = choose(target, &draw, NULL, 1, &logits).choices[0];
        assert_int_equal(choice, expected[pick]);
        if (choice >= 0)
            values[choice] = -INFINITY;
    }
}

const test_entry categorical_tests[] = {
    TEST(categorical_known_answers, ON_BACKENDS),
    TEST(categorical_rows_of_every_length, ON_BACKENDS),
    TEST(categorical_few_long_rows_and_many_short_ones, ON_BACKENDS),
    TEST(categorical_many_long_rows, ON_GPU),
    TEST(categorical_layouts, ON_BACKENDS),
    TEST(categorical_coordinates_of_a_vast_row, ON_BACKENDS),
    TEST(categorical_temperatures, ON_BACKENDS),
    TEST(categorical_masks, ON_BACKENDS),
    TEST(categorical_rows_with_nan_or_infinity, ON_BACKENDS),
    TEST(categorical_crowded_logits, ON_BACKENDS),
    TEST(categorical_zeros_of_either_sign_are_equal, ON_BACKENDS),
    TEST(categorical_scores_that_all_but_tie, ON_BACKENDS),
    TEST(categorical_extreme_words, ON_BACKENDS),
    TEST(categorical_rows_with_no_choice, ON_BACKENDS),
    TEST(categorical_vocabulary_split_across_ranks, ON_BACKENDS),
    TEST(categorical_requests_get_the_tokens_that_they_get_alone, ON_BACKENDS),
    TEST(categorical_never_chooses_minus_infinity, ON_BACKENDS),
    TEST(categorical_picks_without_replacement_run_out, ON_BACKENDS),
    {0},
};
