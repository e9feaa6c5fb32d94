#include "random.h"

#include "reference.h"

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
    const int64_t kind = random_between(state, 0, 15);
    if (!ref_is_float(dtype) || kind == 0)
        return any;
    if (kind == 1)
        return special_value(dtype, (int)(any % SPECIAL_COUNT));
    return ref_encode(dtype, (double)(int64_t)random_next(state) * 0x1p-61);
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
