/* What src/gpu needs of HIP. cuda/vendor.h says what each part must do. */
#ifndef ISODROP_HIP_VENDOR_H
#define ISODROP_HIP_VENDOR_H

#include <hip/hip_runtime.h>

#include "../gpu/device.h"

#ifdef __HIP_PLATFORM_NVIDIA__
#include "../cuda/intrinsics.h"
#else
#include "intrinsics.h"
#endif

#define GPU(name) hip##name
#define GPU_NAME "hip"

namespace vendor {

using Error = hipError_t;

constexpr uint64_t most_threads = UINT32_MAX; /* AMD counts a grid in threads, in 32 bits */

isodrop_status check_runtime(isodrop_status status, failure *why);

isodrop_status check_architectures(int device, int devices, failure *why);

inline const char *describe(Error error) {
    return hipGetErrorString(error);
}

Error start(Device &device);

inline void stop(Device &) {}

class Scope {
public:
    explicit Scope(const Device &device);
    ~Scope();
    Error error;

private:
    int previous = -1;
};

int owner_of(const void *memory);

inline bool overlaps_launches(const hipFuncAttributes &) {
    return false;
}

inline hipStream_t stream_of(const target &target) {
    return static_cast<hipStream_t>(target.stream);
}

/* This uses only the launch's return value. HIP's last error is shared with the application, so it
 * may come from another call. */
inline Error launch(const target &target, const void *kernel, uint32_t blocks, uint32_t threads,
                    void **arguments) {
    return hipLaunchKernel(kernel, dim3(blocks), dim3(threads), arguments, 0, stream_of(target));
}

} // namespace vendor

#endif
