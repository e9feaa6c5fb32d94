#include "random.h"

#include "streams.h"

#include <math.h>

/* SplitMix64 */
uint64_t random_next(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

int64_t random_between(uint64_t *state, int64_t lo, int64_t hi) {
    const uint64_t choices = (uint64_t)hi - (uint64_t)lo + 1, any = random_next(state);
    return (int64_t)((uint64_t)lo + (choices ? any % choices : any));
}

bool random_one_in(uint64_t *state, int n) {
    return random_between(state, 1, n) == 1;
}

static double random_unit(uint64_t *state) {
    return (double)(random_next(state) >> 11) * 0x1p-53;
}

uint64_t special_value(int dtype, int which) {
    const uint64_t infinity = ref_encode(dtype, INFINITY), one = ref_encode(dtype, 1);
    const uint64_t nan = ref_encode(dtype, NAN), normal = nan - infinity + 1;
    const uint64_t sizes[SPECIAL_COUNT / 2] = {0,
                                               1,
                                               3,
                                               normal / 2,
                                               normal - 1,
                                               normal,
                                               one - 1,
                                               one,
                                               one + 1,
                                               infinity - 1,
                                               infinity,
                                               infinity + 1,
                                               infinity + normal / 2,
                                               nan - 5,
                                               nan};
    return sizes[which / 2] | (which % 2 ? nan + 1 : 0);
}

uint64_t random_value(uint64_t *state, int dtype) {
    const uint64_t any = random_next(state) >> (64 - 8 * ref_size(dtype));
    const int64_t kind = (int64_t)(random_next(state) % 16);
    if (kind == 0 || !ref_is_float(dtype))
        return any;
    if (kind == 1)
        return special_value(dtype, (int)(any % SPECIAL_COUNT));
    /* Any sign and fraction, from 1/2 to 8. */
    static const int fractions[] = {
        [ISODROP_F32] = 23, [ISODROP_F64] = 52, [ISODROP_F16] = 10, [ISODROP_BF16] = 7};
    const int fraction = fractions[dtype];
    const uint64_t sign = (uint64_t)1 << (8 * ref_size(dtype) - 1);
    const uint64_t half = sign / 2 - ((uint64_t)2 << fraction);
    return (any & sign) | (half + (any & (((uint64_t)4 << fraction) - 1)));
}

parameter_kind parameter_kind_of(call_op op, int role) {
    if (op == OP_CATEGORICAL)
        return role == ROLE_X ? LOGIT : TEMPERATURE;
    if (op == OP_BINOMIAL)
        return role == ROLE_A ? TRIALS : CHANCE;
    return op == OP_POISSON ? RATE : SHAPE;
}

/* From 2^lo to 2^(hi + 1), with each exponent equally likely. */
static double random_size(uint64_t *state, int lo, int hi) {
    const double digits = 1 + random_unit(state);
    return ldexp(digits, (int)random_between(state, lo, hi));
}

static double good_parameter(uint64_t *state, parameter_kind kind) {
    const bool rare = random_one_in(state, 8);
    switch (kind) {
    case SHAPE:
        return rare ? random_size(state, -30, 70) : random_size(state, -4, 4);
    case RATE:
        return rare ? random_size(state, -30, 50) : random_size(state, -1, 8);
    case TRIALS:
        return floor(rare ? random_size(state, -1, 50) : random_size(state, 1, 10));
    case CHANCE:
        return rare ? random_size(state, -55, -1) : random_p(state);
    case TEMPERATURE:
        return rare ? 0 : random_size(state, -3, 2);
    case LOGIT:
        break;
    }
    return rare ? -INFINITY : 8 * random_unit(state) - 5;
}

uint64_t random_parameter(uint64_t *state, parameter_kind kind, int dtype) {
    if (kind != LOGIT && random_one_in(state, 10))
        return random_value(state, dtype);
    const double value = good_parameter(state, kind);
    return ref_is_float(dtype) ? ref_encode(dtype, value) : (uint64_t)value;
}

isodrop_key extreme_stream(int which) {
    static const uint32_t edges[] = {0, 0x7fffffff, 0x80000000, 0xffffffff};
    uint32_t words[4];
    for (int i = 0; i < 4; i++)
        words[i] = edges[which >> 2 * i & 3];
    return ref_key_with_stream(words);
}

uint64_t random_mask_value(uint64_t *state, int dtype) {
    switch (random_between(state, 0, 3)) {
    case 0:
        return 0;
    case 1:
        return ref_is_float(dtype) ? ref_encode(dtype, -0.0) : 0;
    case 2:
        return ref_mask_value(dtype, true);
    default:
        return random_value(state, dtype);
    }
}

isodrop_key random_key(uint64_t *state, int64_t count) {
    static const uint64_t carries[] = {(uint64_t)1 << 32, (uint64_t)1 << 34, (uint64_t)1 << 63, 0};
    isodrop_key key;
    key.seed = random_next(state);
    key.subsequence = random_next(state);
    key.offset = random_next(state);
    if (random_one_in(state, 2))
        key.offset = RANDOM_PICK(state, carries) - key.offset % (uint64_t)(count + 1);
    if (random_one_in(state, 3))
        key.offset -= key.offset % 4;
    return key;
}

double random_p(uint64_t *state) {
    static const double edges[] = {0, -0.0, 0x1p-1074, 0x1p-24, 0.5, 1 - 0x1p-24, 1 - 0x1p-53, 1};
    return random_one_in(state, 5) ? RANDOM_PICK(state, edges) : random_unit(state);
}

/* Up to four steps of the type from a value, in eighths of a step, or one double beside that. */
static double near(uint64_t *state, int dtype, uint64_t bits) {
    const double value = ref_decode(dtype, bits), step = ref_decode(dtype, bits ^ 1) - value;
    if (random_one_in(state, 3))
        return value;
    const double moved = fma(step, (double)random_between(state, -32, 32) / 8, value);
    if (!random_one_in(state, 4))
        return moved;
    return nextafter(moved, random_one_in(state, 2) ? INFINITY : -INFINITY);
}

static uint64_t range_end(uint64_t *state, int dtype) {
    if (random_one_in(state, 3))
        return special_value(dtype, (int)random_between(state, 0, FINITE_SPECIAL_COUNT - 1));
    return random_value(state, dtype);
}

void random_range(uint64_t *state, int dtype, double *lo, double *hi) {
    const uint64_t end = range_end(state, dtype);
    const double a = near(state, dtype, end);
    const double b = near(state, dtype, random_one_in(state, 3) ? end : range_end(state, dtype));
    *lo = a < b ? a : b;
    *hi = a < b ? b : a;
}

void random_int_range(uint64_t *state, int dtype, int64_t *lo, int64_t *hi) {
    int64_t least, most;
    ref_int_limits(dtype, &least, &most);
    /* A span near a power of two, or of any size below one. */
    const uint64_t room = (uint64_t)most - (uint64_t)least;
    const uint64_t ones = UINT64_MAX >> (64 - random_between(state, 1, 8 * (int)ref_size(dtype)));
    uint64_t span = random_next(state);
    span = random_one_in(state, 2) ? ones + span % 3 : span & ones;
    if (span == 0 || span > room)
        span = room;
    const int64_t highest = (int64_t)((uint64_t)most - span);
    const int64_t starts[] = {least, highest, random_between(state, least, highest)};
    *lo = RANDOM_PICK(state, starts);
    *hi = (int64_t)((uint64_t)*lo + span);
}

parameters random_parameters(uint64_t *state, int dtype) {
    static const double deviations[] = {0, 0.001, 0.5, 1, 2, 3.5, 5, 6.2, 6.4, 40, INFINITY};
    parameters chosen;
    chosen.mean = ref_decode(dtype, range_end(state, dtype));
    chosen.std = fabs(ref_decode(dtype, range_end(state, dtype)));
    if (random_one_in(state, 4)) {
        random_range(state, dtype, &chosen.lo, &chosen.hi);
        return chosen;
    }
    double ends[2];
    for (int i = 0; i < 2; i++) {
        const double size = RANDOM_PICK(state, deviations);
        ends[i] = fma(random_one_in(state, 2) ? size : -size, chosen.std, chosen.mean);
    }
    chosen.lo = fmin(ends[0], ends[1]);
    chosen.hi = fmax(ends[0], ends[1]);
    return chosen;
}

void random_ids(uint64_t *state, int64_t *ids, int64_t count) {
    static const int64_t edges[] = {0, -1, INT32_MAX, (int64_t)1 << 32, INT64_MAX, INT64_MIN};
    enum { REPEATS, RISING, FALLING, ANY };
    const int64_t kind = random_between(state, REPEATS, ANY);
    for (int64_t i = 0; i < count; i++) {
        if (kind == ANY)
            ids[i] =
                random_one_in(state, 3) ? RANDOM_PICK(state, edges) : (int64_t)random_next(state);
        else if (kind == REPEATS || i == 0 || random_one_in(state, 20))
            ids[i] = random_between(state, 0, count + 4);
        else
            ids[i] = ids[i - 1] + (kind == RISING ? 1 : -1);
    }
}
