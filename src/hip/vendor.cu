/* HIP's host side, for ROCm 5, 6 and 7. */
#include "config.h"

#include "architectures.h"
#include "runtimes.h"
#include "vendor.h"

#include <cstring>

namespace vendor {

/* The core refuses to load the module if a different runtime is already in the process. This check
 * finds a second runtime that was loaded after the module. */
isodrop_status check_runtime(isodrop_status status, failure *why) {
    const hip_runtimes runtimes = loaded_hip_runtimes();
    if (runtimes.count < 2)
        return ISODROP_OK;
    return FAIL(why, status,
                "hip: the process holds another HIP runtime (%s) beside the first (%s); load what "
                "brings it, such as PyTorch, before isodrop first uses HIP",
                runtimes.paths[1], runtimes.paths[0]);
}

#ifdef __HIP_PLATFORM_NVIDIA__
isodrop_status check_architectures(int, int, failure *) {
    return ISODROP_OK;
}
#else
/* Some releases of ROCm 7 crash at the first use of a kernel if the module lacks code for any
 * visible GPU, even one that is never used. */
isodrop_status check_architectures(int device, int devices, failure *why) {
    for (int index = 0; index < devices; index++) {
        hipDeviceProp_t gpu;
        const bool matters = index == device || HIP_VERSION_MAJOR >= 7;
        if (matters && hipGetDeviceProperties(&gpu, index) == hipSuccess &&
            !architectures::any_serves(HIP_ARCHITECTURES, gpu.gcnArchName))
            return FAIL(why, ISODROP_ERROR_UNAVAILABLE,
                        "hip: device %d (%s) cannot run this build's kernels: it is %s, and they "
                        "are for " HIP_ARCHITECTURES "; add it to --with-hip-arch%s",
                        index, gpu.name, gpu.gcnArchName,
                        index == device ? ""
                                        : ", or hide it with HIP_VISIBLE_DEVICES, since under "
                                          "ROCm 7 it stops the other devices too");
    }
    return ISODROP_OK;
}
#endif

Error start(Device &device) {
    hipDeviceProp_t properties;
    const Error error = hipGetDeviceProperties(&properties, device.index);
    if (error != hipSuccess)
        return error;
    std::memcpy(device.name, properties.name, sizeof device.name);
    device.resident_threads =
        properties.multiProcessorCount * properties.maxThreadsPerMultiProcessor;
    return hipDeviceGetAttribute(&device.reaches_pageable, hipDeviceAttributePageableMemoryAccess,
                                 device.index);
}

Scope::Scope(const Device &device) {
    int current = -1;
    error = hipGetDevice(&current);
    if (error == hipSuccess && current != device.index) {
        error = hipSetDevice(device.index);
        previous = current;
    }
}

Scope::~Scope() {
    if (previous >= 0)
        (void)hipSetDevice(previous);
}

int owner_of(const void *memory) {
#ifdef __HIP_PLATFORM_NVIDIA__ /* there hipPointerGetAttributes fails for managed memory */
    cudaPointerAttributes attributes;
    if (cudaPointerGetAttributes(&attributes, memory) == cudaSuccess &&
        attributes.type == cudaMemoryTypeManaged)
        return EVERYONE;
#endif
    hipPointerAttribute_t found = {};
    const Error error = hipPointerGetAttributes(&found, memory);
    if (error == hipErrorInvalidValue) { /* ROCm 5's answer for memory that it does not know */
        (void)hipGetLastError();         /* so that the application does not see it */
        return PAGEABLE;
    }
#if HIP_VERSION_MAJOR >= 6
    const hipMemoryType type = found.type;
    if (error == hipSuccess && type == hipMemoryTypeUnregistered)
        return PAGEABLE;
#else
    const hipMemoryType type = found.memoryType;
#endif
    return error == hipSuccess && type == hipMemoryTypeDevice && !found.isManaged ? found.device
                                                                                  : EVERYONE;
}

} // namespace vendor
