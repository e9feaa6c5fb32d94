/* <isodrop/streams.h> against known answers and the reference, both inline and as exported. */
#include "../runner/suite.h"

#include "stream_functions.h"

#include <isodrop/streams.h>
#include <math.h>
#include <string.h>

static const stream_functions inline_functions = {STREAM_FUNCTIONS(FUNCTION_ADDRESS)};
static const stream_functions *const both[] = {&inline_functions, &exported_functions};

/* These come from a model in Python, which was written before the library. */
static void known_children_and_streams(test_target *target) {
    static const struct {
        isodrop_key key;
        uint64_t index;
        isodrop_key child;
        uint32_t words[6];
    } answers[] = {
        {{0, 0, 0},
         0,
         {0xd85687f713601357, 0xc5ddb164400557f1, 0},
         {0x94d2bd75, 0x0729f9da, 0x6777a433, 0xbc32f1f0, 0x00a9ee9a, 0x1ff7f202}},
        {{UINT64_MAX, 0x8000000000000007, UINT64_MAX - 2},
         5,
         {0xb63138600366e67a, 0x8e432aca2c2ea251, 0},
         {0x1611fdbc, 0x99288d9c, 0x49f74234, 0xe23eefe6, 0x419adb80, 0xc8ffb90a}},
    };
    (void)target;
    for (size_t i = 0; i < 2 * LENGTH(answers); i++) {
        const stream_functions *f = both[i % 2];
        const isodrop_key key = answers[i / 2].key;
        const uint64_t index = answers[i / 2].index;
        const isodrop_key children[] = {f->child(key, index), ref_child(key, index)};
        for (size_t n = 0; n < LENGTH(children); n++)
            assert_memory_equal(&children[n], &answers[i / 2].child, sizeof key);
        isodrop_stream s = f->stream_at(key, index);
        ref_stream r = ref_stream_at(key, index);
        for (int n = 0; n < 6; n++) {
            assert_int_equal(f->next(&s), answers[i / 2].words[n]);
            assert_int_equal(ref_next(&r), answers[i / 2].words[n]);
        }
    }
}

static void the_stored_form_of_a_stream(test_target *target) {
    const uint64_t step = 0x59f355c11d75bda7;
    const uint64_t fresh[6] = {7 + 2 * step, 8, 9 + 10, 0, 0, 0};
    isodrop_stream s = isodrop_stream_at((isodrop_key){7, 8, 9}, 10);
    (void)target;
    assert_int_equal(sizeof s, 48);
    assert_int_equal(sizeof(ref_stream), 48);
    assert_memory_equal(&s, fresh, sizeof s);

    s = isodrop_stream_at((isodrop_key){0, 0, 0}, 0);
    isodrop_next(&s);
    const uint32_t block[4] = {0x94d2bd75, 0x0729f9da, 0x6777a433, 0xbc32f1f0};
    uint64_t used[6] = {3 * step, 0, 0, 0, 0, 3};
    memcpy(&used[3], block, sizeof block);
    assert_memory_equal(&s, used, sizeof s);
}

/* ---- Draws of every kind in turn, so that each begins at every phase of a block ---- */

/* A stream of the library's, and the reference's copy of it. */
typedef struct twins {
    const stream_functions *f;
    isodrop_stream s;
    ref_stream r;
} twins;

static void assert_f32(float found, double expected) {
    assert_int_equal(ref_load(ISODROP_F32, &found, 0), ref_encode(ISODROP_F32, expected));
}

static void assert_f64(double found, double expected) {
    assert_int_equal(ref_load(ISODROP_F64, &found, 0), ref_encode(ISODROP_F64, expected));
}

static double any(uint64_t *state, parameter_kind kind) {
    return ref_decode(ISODROP_F64, random_parameter(state, kind, ISODROP_F64));
}

static void draw_integer(twins *t, int kind, uint64_t *state) {
    static const uint64_t bounds[] = {0, 1, 2, 3, 0xffffffff, 0x100000000, 0x100000001, UINT64_MAX};
    if (kind == 0) {
        assert_int_equal(t->f->next(&t->s), ref_next(&t->r));
    } else if (kind == 1) {
        const int shift = (int)random_between(state, 0, 127);
        const uint64_t bound =
            shift < 64 ? random_next(state) >> shift : RANDOM_PICK(state, bounds);
        assert_int_equal(t->f->next_below(&t->s, bound), ref_next_below(&t->r, bound));
    } else if (kind == 2) {
        const double rate = any(state, RATE);
        assert_int_equal(t->f->next_poisson(&t->s, rate), ref_next_poisson(&t->r, rate));
    } else {
        const int64_t trials = (int64_t)random_parameter(state, TRIALS, ISODROP_I64);
        const double p = any(state, CHANCE);
        assert_int_equal(t->f->next_binomial(&t->s, trials, p),
                         ref_next_binomial(&t->r, (double)trials, p));
    }
}

/* One body for both float types. */
#define DRAW_FLOAT(t, kind, a, b, real, suffix, dtype)                                             \
    do {                                                                                           \
        real found[3] = {0};                                                                       \
        double expected[3] = {0};                                                                  \
        switch (kind) {                                                                            \
        case 0:                                                                                    \
            found[0] = (t)->f->next_uniform_##suffix(&(t)->s);                                     \
            expected[0] = ref_next_uniform(dtype, &(t)->r);                                        \
            break;                                                                                 \
        case 1:                                                                                    \
            found[0] = (t)->f->next_exponential_##suffix(&(t)->s);                                 \
            expected[0] = ref_next_exponential(dtype, &(t)->r);                                    \
            break;                                                                                 \
        case 2:                                                                                    \
            found[0] = (t)->f->next_normal_##suffix(&(t)->s);                                      \
            expected[0] = ref_next_normal(dtype, &(t)->r);                                         \
            break;                                                                                 \
        case 3:                                                                                    \
            (t)->f->next_normal_pair_##suffix(&(t)->s, found);                                     \
            ref_next_normal_pair(dtype, &(t)->r, expected);                                        \
            break;                                                                                 \
        case 4:                                                                                    \
            (t)->f->next_direction_##suffix(&(t)->s, found);                                       \
            ref_next_direction(dtype, &(t)->r, expected);                                          \
            break;                                                                                 \
        case 5:                                                                                    \
            found[0] = (t)->f->next_gamma_##suffix(&(t)->s, a);                                    \
            expected[0] = ref_next_gamma(dtype, &(t)->r, a, 1);                                    \
            break;                                                                                 \
        default:                                                                                   \
            found[0] = (t)->f->next_beta_##suffix(&(t)->s, a, b);                                  \
            expected[0] = ref_next_beta(dtype, &(t)->r, a, b);                                     \
        }                                                                                          \
        for (int i = 0; i < 3; i++)                                                                \
            assert_##suffix(found[i], expected[i]);                                                \
    } while (0)

enum { INTEGER_KINDS = 4, FLOAT_KINDS = 7, KINDS = INTEGER_KINDS + 2 * FLOAT_KINDS };

static void draw(twins *t, int kind, uint64_t *state) {
    const double a = any(state, SHAPE), b = any(state, SHAPE);
    if (kind < INTEGER_KINDS)
        draw_integer(t, kind, state);
    else if (kind < INTEGER_KINDS + FLOAT_KINDS)
        DRAW_FLOAT(t, kind - INTEGER_KINDS, a, b, float, f32, ISODROP_F32);
    else
        DRAW_FLOAT(t, kind - INTEGER_KINDS - FLOAT_KINDS, a, b, double, f64, ISODROP_F64);
    assert_memory_equal(&t->s, &t->r, sizeof t->s);
}

static void mixed_draws_equal_the_reference(test_target *target) {
    bool met[2][KINDS][4] = {0};
    uint64_t state = 1;
    (void)target;
    for (int round = 0; round < (test_is_quick() ? 100 : 4000); round++) {
        const isodrop_key key = random_key(&state, 0);
        const uint64_t index = random_next(&state);
        twins t = {both[round % 2], both[round % 2]->stream_at(key, index),
                   ref_stream_at(key, index)};
        const isodrop_key child = t.f->child(key, index), expected = ref_child(key, index);
        assert_memory_equal(&child, &expected, sizeof child);
        for (int step = 0; step < 60; step++) {
            const int kind = (int)random_between(&state, 0, KINDS - 1);
            met[round % 2][kind][t.r.left] = true;
            draw(&t, kind, &state);
        }
    }
    assert_null(memchr(met, false, sizeof met));
}

static void draws_from_extreme_words_equal_the_reference(test_target *target) {
    uint64_t state = 2;
    (void)target;
    for (int i = 0; i < EXTREME_STREAM_COUNT * KINDS; i++) {
        const isodrop_key key = extreme_stream(i / KINDS);
        const stream_functions *f = both[random_between(&state, 0, 1)];
        twins t = {f, f->stream_at(key, 0), ref_stream_at(key, 0)};
        draw(&t, i % KINDS, &state);
    }
}

static void a_uniform_is_never_0_or_1(test_target *target) {
    const isodrop_key least = ref_key_with_stream((const uint32_t[]){0, 0, 0, 0});
    const isodrop_key most = ref_key_with_stream((const uint32_t[]){~0U, ~0U, ~0U, ~0U});
    isodrop_stream low = isodrop_stream_at(least, 0), high = isodrop_stream_at(most, 0);
    (void)target;
    assert_f32(isodrop_next_uniform_f32(&low), 0x1p-24);
    assert_f64(isodrop_next_uniform_f64(&low), 0x1p-53);
    assert_f32(isodrop_next_uniform_f32(&high), 1 - 0x1p-24);
    assert_f64(isodrop_next_uniform_f64(&high), 1 - 0x1p-53);
}

static void bad_parameters_leave_the_stream_alone(test_target *target) {
    static const double bad[] = {-0x1p-1074, -1, INFINITY, -INFINITY, NAN};
    (void)target;
    for (size_t i = 0; i < 2 * LENGTH(bad); i++) {
        const stream_functions *f = both[i % 2];
        const double x = bad[i / 2];
        isodrop_stream s = f->stream_at((isodrop_key){1, 2, 3}, 4);
        f->next(&s);
        const isodrop_stream before = s;
        assert_f32(f->next_gamma_f32(&s, x), NAN);
        assert_f32(f->next_gamma_f32(&s, 1e39), NAN);
        assert_f32(f->next_gamma_f32(&s, 1e-46), NAN);
        assert_f64(f->next_gamma_f64(&s, x), NAN);
        assert_f64(f->next_gamma_f64(&s, 0), NAN);
        assert_f32(f->next_beta_f32(&s, 1, x), NAN);
        assert_f64(f->next_beta_f64(&s, x, 1), NAN);
        assert_int_equal(f->next_poisson(&s, x), -1);
        assert_int_equal(f->next_poisson(&s, 0x1p51 + 0.5), -1);
        assert_int_equal(f->next_binomial(&s, 5, x), -1);
        assert_int_equal(f->next_binomial(&s, -1, 0.5), -1);
        assert_int_equal(f->next_binomial(&s, ((int64_t)1 << 51) + 1, 0.5), -1);
        assert_memory_equal(&s, &before, sizeof s);
    }
}

static void permuted_equals_the_reference(test_target *target) {
    uint64_t state = 3;
    (void)target;
    for (int i = 0; i < (test_is_quick() ? 1000 : 40000); i++) {
        const int shift = (int)random_between(&state, 0, 62);
        const int64_t near_a_power = (INT64_MAX >> shift) + (shift ? i % 3 : 0);
        const int64_t n = i % 4 < 2 ? near_a_power : random_between(&state, 1, near_a_power);
        const int64_t ks[] = {0, n - 1, random_between(&state, 0, n - 1), -1, n, INT64_MIN};
        const int64_t k = RANDOM_PICK(&state, ks);
        const isodrop_key key = random_key(&state, 0);
        assert_int_equal(both[i % 2]->permuted(key, n, k), ref_permuted(key, n, k));
        assert_int_equal(both[i % 2]->permuted(key, -(n - 1), 0), -1);
    }
}

static void log_and_exp_equal_the_reference(test_target *target) {
    uint64_t state = 4;
    (void)target;
    for (int i = 0; i < (test_is_quick() ? 2000 : 100000); i++)
        for (int dtype = ISODROP_F32; dtype <= ISODROP_F64; dtype++) {
            const stream_functions *f = both[i % 2];
            const int64_t reach = (dtype == ISODROP_F64 ? 1100 : 140) << 12;
            const double x = i % 4 < 2 ? ref_decode(dtype, random_value(&state, dtype))
                                       : ldexp((double)random_between(&state, -reach, reach), -12);
            if (dtype == ISODROP_F32) {
                assert_f32(f->log_f32((float)x), ref_log(dtype, x));
                assert_f32(f->exp_f32((float)x), ref_exp(dtype, x));
            } else {
                assert_f64(f->log_f64(x), ref_log(dtype, x));
                assert_f64(f->exp_f64(x), ref_exp(dtype, x));
            }
        }
}

static void at_and_take(test_target *target) {
    (void)target;
    for (size_t i = 0; i < LENGTH(both); i++) {
        isodrop_draw expected = {.size = sizeof expected, .key = {1, 2, UINT64_MAX}};
        isodrop_draw found = both[i]->at(1, 2, UINT64_MAX);
        assert_memory_equal(&found, &expected, sizeof found);
        isodrop_key generator = expected.key;
        expected.count = 10;
        found = both[i]->take(&generator, 10);
        assert_memory_equal(&found, &expected, sizeof found);
        assert_memory_equal(&generator, (&(isodrop_key){1, 2, 9}), sizeof generator);
    }
}

const test_entry stream_tests[] = {
    TEST(known_children_and_streams, ON_HOST),
    TEST(the_stored_form_of_a_stream, ON_HOST),
    TEST(mixed_draws_equal_the_reference, ON_HOST),
    TEST(draws_from_extreme_words_equal_the_reference, ON_HOST),
    TEST(a_uniform_is_never_0_or_1, ON_HOST),
    TEST(bad_parameters_leave_the_stream_alone, ON_HOST),
    TEST(permuted_equals_the_reference, ON_HOST),
    TEST(log_and_exp_equal_the_reference, ON_HOST),
    TEST(at_and_take, ON_HOST),
    {0},
};
