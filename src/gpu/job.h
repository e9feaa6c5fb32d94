/* What every kernel is given, and how it is launched. */
#ifndef ISODROP_GPU_JOB_H
#define ISODROP_GPU_JOB_H

#include "draw.h"

constexpr int THREADS = 128; /* in a thread block */

/* What a kernel needs of a plan, besides its axes. */
struct Job {
    void *data[TENSORS];
    Key key;
    const isodrop_key *device_key;
    plan_constants constants;
    plan_mask mask;
    uint32_t threshold, variant;

    OUT_OF_LINE explicit Job(const plan &plan)
        : data{plan.data[OUT], plan.data[X], plan.data[A], plan.data[B], plan.data[MASK]},
          key(plan.key), device_key(plan.device_key), constants(plan.constants),
          mask(plan_mask_kind(&plan)), threshold(plan.threshold), variant(plan.variant) {}

    DEVICE Key full_key() const { return key.plus(device_key); }

    DEVICE uint8_t &mask_byte(uint64_t bit) const {
        return static_cast<uint8_t *>(data[MASK])[bit / 8];
    }
};

constexpr uint64_t MOST_BLOCKS = vendor::most_threads / THREADS; /* thread blocks in one launch */

template <class... Parameters>
vendor::Error launch(const target &target, void (*kernel)(Parameters...), uint64_t blocks,
                     const Parameters &...arguments) {
    if (blocks > MOST_BLOCKS)
        return GPU(ErrorInvalidConfiguration);
    void *pointers[] = {const_cast<Parameters *>(&arguments)...};
    return vendor::launch(target, reinterpret_cast<const void *>(kernel), uint32_t(blocks), THREADS,
                          pointers);
}

/* How many thread blocks to launch for a kernel that loops over its work. Such a kernel can do more
 * `blocks` of work than one launch may have. */
inline uint64_t looped(uint64_t blocks) {
    return blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS;
}

#endif
