/* Which calls the probe of <isodrop/streams.h> makes. Each table has ordinary values, those on both
 * sides of a change of method, extreme ones and bad ones. */
#include "stream_compare.h"

#include "../../support/random.h"
#include "../../support/streams.h"

#include <float.h>
#include <math.h>

#define BIT(n) ((int64_t)1 << (n))

/* From 2^lo to 2^hi, with every digit random. */
static double any_size(uint64_t *state, int lo, int hi) {
    const double fraction = 1 + ldexp((double)(random_next(state) >> 12), -52);
    return ldexp(fraction, (int)random_between(state, lo, hi - 1));
}

/* x or one of its two neighbours in the type. */
static double near(uint64_t *state, double x, bool is_f64) {
    if (random_one_in(state, 3))
        return x;
    const float towards = random_one_in(state, 2) ? INFINITY : -INFINITY;
    return is_f64 ? nextafter(x, towards) : nextafterf((float)x, towards);
}

static double bad_real(uint64_t *state) {
    static const double values[] = {NAN, -NAN, INFINITY, -INFINITY, -1, -0x1p-1074, -DBL_MAX};
    return RANDOM_PICK(state, values);
}

/* In f32, a shape beyond that type's range is bad. */
static double shape(uint64_t *state, bool is_f64) {
    static const double plain[] = {0.002, 0.3, 0.5, 2.5, 100, 1e-50, 1e50, 0, -0.0};
    static const double edges[2][7] = {
        {1, 0x1p64, 0x1p-84, 0x1p-120, FLT_MIN, 0x1p-149, FLT_MAX},
        {1, 0x1p64, 0x1p-682, 0x1p-1016, DBL_MIN, 0x1p-1074, DBL_MAX}};
    const int most = is_f64 ? 1023 : 127;
    switch (random_between(state, 0, 15)) {
    case 0:
        return bad_real(state);
    case 1:
    case 2:
        return RANDOM_PICK(state, plain);
    case 3:
    case 4:
    case 5:
        return near(state, RANDOM_PICK(state, edges[is_f64]), is_f64);
    case 6:
    case 7:
        return any_size(state, 1 - most, most);
    default:
        return any_size(state, -9, 5);
    }
}

static double rate(uint64_t *state) {
    static const double edges[] = {0, -0.0, DBL_MIN, 16, 16, 900, 0x1p24, 0x1p31, 0x1p51, 3e38};
    switch (random_between(state, 0, 15)) {
    case 0:
        return bad_real(state);
    case 1:
    case 2:
    case 3:
    case 4:
        return near(state, RANDOM_PICK(state, edges), true);
    case 5:
    case 6:
    case 7:
    case 8:
        return any_size(state, -60, 51);
    default:
        return any_size(state, -1, 8);
    }
}

static void choose_binomial(uint64_t *state, probe_step *step) {
    static const int64_t counts[] = {0,       1,           31, 32,        BIT(32),
                                     BIT(51), BIT(51) + 1, -1, INT64_MIN, INT64_MAX};
    static const double edges[] = {0, -0.0, DBL_MIN, 0.5, 0.5, 1};
    step->n = random_one_in(state, 4)
                  ? RANDOM_PICK(state, counts)
                  : (int64_t)any_size(state, 0, random_one_in(state, 2) ? 10 : 51);
    const double trials = (double)step->n + 0.5;
    switch (random_between(state, 0, 15)) {
    case 0:
        step->a = bad_real(state);
        return;
    case 1:
    case 2:
    case 3:
        step->a = near(state, RANDOM_PICK(state, edges), true);
        return;
    case 4:
    case 5:
        step->a = near(state, 16 / trials, true);
        break; /* where the search ends */
    case 6:
    case 7:
    case 8:
        step->a = any_size(state, -2, 7) / trials;
        break;
    default:
        step->a = any_size(state, -4, 0);
    }
    if (random_one_in(state, 3))
        step->a = 1 - step->a;
}

/* For log, and for exp: where its result overflows, turns subnormal and vanishes. */
static double argument(uint64_t *state, probe_function function, bool is_f64) {
    static const double both[] = {0,         -0.0,    1,       181.0 / 256, 181.0 / 128, 0x1p-149,
                                  0x1p-1074, FLT_MIN, DBL_MIN, FLT_MAX,     DBL_MAX};
    static const double ends[2][5] = {
        {88.722839, -87.336544, -103.97208, 128, -128},
        {709.782712893384, -708.3964185322641, -745.1332191019411, 1024, -1024}};
    switch (random_between(state, 0, 7)) {
    case 0:
        return bad_real(state);
    case 1:
        return near(state, RANDOM_PICK(state, both), is_f64);
    case 2:
        return near(state, RANDOM_PICK(state, ends[is_f64]), is_f64);
    case 3:
        return is_f64 ? any_size(state, -1074, 1024) : any_size(state, -149, 128);
    default:
        break;
    }
    const double size = any_size(state, -3, is_f64 ? 10 : 7);
    return function == PROBE_EXP && random_one_in(state, 2) ? -size : size;
}

static void choose_entry(uint64_t *state, probe_step *step) {
    static const int64_t lengths[] = {1,  2,       3,           4,       5,           17,       64,
                                      65, BIT(32), BIT(32) + 1, BIT(62), BIT(62) + 1, INT64_MAX};
    step->n =
        random_one_in(state, 2) ? RANDOM_PICK(state, lengths) : (int64_t)any_size(state, 0, 63);
    const int64_t edges[] = {0, step->n - 1, step->n, -1, INT64_MIN};
    step->k =
        random_one_in(state, 4) ? RANDOM_PICK(state, edges) : random_between(state, 0, step->n - 1);
    if (random_one_in(state, 16))
        step->n = random_one_in(state, 2) ? 0 : -step->n;
}

static probe_step random_step(uint64_t *state) {
    static const probe_function with_many_paths[] = {PROBE_GAMMA, PROBE_GAMMA,   PROBE_BETA,
                                                     PROBE_BETA,  PROBE_POISSON, PROBE_BINOMIAL};
    static const int64_t bounds[] = {0, 1, 3, BIT(32) - 1, BIT(32), BIT(32) + 1, INT64_MIN, -1};
    probe_step step = {0};
    step.function = random_one_in(state, 2)
                        ? RANDOM_PICK(state, with_many_paths)
                        : (probe_function)random_between(state, 0, PROBE_FUNCTIONS - 1);
    step.is_f64 = step.function == PROBE_POISSON || step.function == PROBE_BINOMIAL ||
                  random_one_in(state, 2);
    switch (step.function) {
    case PROBE_GAMMA:
    case PROBE_BETA:
        step.a = shape(state, step.is_f64);
        /* A beta has methods for two tiny shapes, and for two huge ones. */
        step.b =
            random_one_in(state, 4) ? step.a * any_size(state, -1, 1) : shape(state, step.is_f64);
        break;
    case PROBE_LOG:
    case PROBE_EXP:
        step.a = argument(state, step.function, step.is_f64);
        step.narrow_a = (float)step.a;
        break;
    case PROBE_POISSON:
        step.a = rate(state);
        break;
    case PROBE_BINOMIAL:
        choose_binomial(state, &step);
        break;
    case PROBE_PERMUTED:
        choose_entry(state, &step);
        break;
    default:
        step.n = random_one_in(state, 2) ? RANDOM_PICK(state, bounds) : (int64_t)random_next(state);
    }
    return step;
}

probe_stream_input probe_stream_random_input(uint64_t *state) {
    static const uint32_t extremes[] = {0, 1, 0x7fffffff, 0x80000000, 0xb5000000, 0xffffffff};
    probe_stream_input in = {.key = random_key(state, 8), .count = PROBE_STEPS};
    in.index = random_one_in(state, 2) ? random_next(state) : random_next(state) % 8;
    int phase = (int)random_between(state, 0, 3);
    if (random_one_in(state, 4)) { /* the first sampler meets extreme words */
        uint32_t words[4];
        for (int i = 0; i < 4; i++)
            words[i] = RANDOM_PICK(state, extremes);
        in.key = ref_key_with_stream(words);
        in.index = phase = 0;
    }
    for (int i = 0; i < in.count; i++)
        in.steps[i] = i < phase ? (probe_step){.function = PROBE_NEXT} : random_step(state);
    return in;
}
