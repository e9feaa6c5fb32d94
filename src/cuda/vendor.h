/* What src/gpu needs of CUDA. */
#ifndef ISODROP_CUDA_VENDOR_H
#define ISODROP_CUDA_VENDOR_H

#include "../gpu/device.h"
#include "intrinsics.h"

#include <cuda_runtime.h>

#define GPU(name) cuda##name
#define GPU_NAME "cuda"

namespace vendor {

using Error = cudaError_t;

constexpr uint64_t most_threads = (uint64_t(1) << 38) - 1; /* in one launch */

/* Fails, with this status, if the application's pointers and streams may belong to a runtime that
 * the module cannot work with. That never happens under CUDA, whose runtimes all use the driver's
 * pointers and streams. */
inline isodrop_status check_runtime(isodrop_status, failure *) {
    return ISODROP_OK;
}

/* Fails if it is unsafe to start this device because the module has no code for some GPU. */
inline isodrop_status check_architectures(int /* device */, int /* devices */, failure *) {
    return ISODROP_OK;
}

/* A message for an error. The text lasts until the thread's next call of this function. */
const char *describe(Error error);

/* Fills in the device's name, resident_threads, reaches_pageable and context. */
Error start(Device &device);

/* Undoes start, so that a device that cannot be used holds no memory. */
void stop(Device &device);

/* Makes a device current for as long as the Scope exists. */
class Scope {
public:
    explicit Scope(const Device &device);
    ~Scope();
    Error error;

private:
    bool pushed = false;
};

/* The number of the device that owns the memory, or PAGEABLE or EVERYONE. */
int owner_of(const void *memory);

/* Whether a kernel may start before the previous one has ended. That is safe only if it waits in
 * await_earlier_kernels, which only code compiled for Hopper or later does. */
inline bool overlaps_launches(const cudaFuncAttributes &kernel) {
    return kernel.ptxVersion >= 90;
}

inline cudaStream_t stream_of(const target &target) {
    return static_cast<cudaStream_t>(target.stream);
}

Error launch(const target &target, const void *kernel, uint32_t blocks, uint32_t threads,
             void **arguments);

} // namespace vendor

#endif
