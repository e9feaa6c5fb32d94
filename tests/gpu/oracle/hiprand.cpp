#include "oracle.h"

#define QUALIFIERS inline
#include <hiprand/hiprand_kernel.h>

void hiprand_words(isodrop_key key, uint32_t *words, int n) {
    hiprandStatePhilox4_32_10_t state;
    hiprand_init(key.seed, key.subsequence, key.offset, &state);
    for (int i = 0; i < n; i++)
        words[i] = hiprand(&state);
}
