#include "oracle.h"

#include <curand_kernel.h>

static __global__ void generate(isodrop_key key, uint32_t *words, int n) {
    curandStatePhilox4_32_10_t state;
    curand_init(key.seed, key.subsequence, key.offset, &state);
    for (int i = 0; i < n; i++)
        words[i] = curand(&state);
}

void curand_words_on_device(isodrop_key key, uint32_t *words, int n) {
    generate<<<1, 1>>>(key, words, n);
}
