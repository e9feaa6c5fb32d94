#include "oracle.h"

#define QUALIFIERS static inline
#include <cuda_runtime.h>
#include <curand_kernel.h>

void curand_words(isodrop_key key, uint32_t *words, int n) {
    curandStatePhilox4_32_10_t state;
    curand_init(key.seed, key.subsequence, key.offset, &state);
    for (int i = 0; i < n; i++)
        words[i] = curand(&state);
}
