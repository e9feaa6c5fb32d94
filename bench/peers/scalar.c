/* The CPU's peer: the loop that a user of Random123 writes. */
#include "../driver/job.h"

#include <Random123/philox.h>

bool scalar_fill(const job *j) {
    const isodrop_key key = j->whole_key;
    const philox4x32_key_t seed = {{key.seed, key.seed >> 32}};
    philox4x32_ctr_t counter = {{0, 0, key.subsequence, key.subsequence >> 32}};
    float *out = job_out(j)->data;
    for (const float *end = out + j->elements; out < end; out += 4, counter.v[0]++) {
        __asm__("" : "+r"(counter.v[0])); /* keeps the loop scalar whatever the flags */
        const philox4x32_ctr_t words = philox4x32(counter, seed);
        out[0] = (float)(words.v[0] >> 8) * 0x1p-24F;
        out[1] = (float)(words.v[1] >> 8) * 0x1p-24F;
        out[2] = (float)(words.v[2] >> 8) * 0x1p-24F;
        out[3] = (float)(words.v[3] >> 8) * 0x1p-24F;
    }
    return true;
}
