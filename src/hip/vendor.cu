/* HIP's host side, for ROCm 5, 6 and 7. */
#include "vendor.h"

#include <cstring>

namespace vendor {

Error start(Device &device) {
    hipDeviceProp_t properties;
    const Error error = hipGetDeviceProperties(&properties, device.index);
    if (error != hipSuccess)
        return error;
    std::memcpy(device.name, properties.name, sizeof device.name);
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
        (void)hipGetLastError();         /* the application did nothing wrong */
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
