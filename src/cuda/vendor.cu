/* CUDA's host side. It uses the driver's contexts, since restoring the caller's device with
 * cudaSetDevice would create a context on a thread that had none. */
#include "vendor.h"

#include <cuda.h>
#include <dlfcn.h>

namespace vendor {
namespace {

/* The driver's functions. They are looked up and not linked, so that the module loads on a machine
 * with no driver, and can report that. The runtime has opened the driver before this is used. */
struct Driver {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    Error error = cudaSuccess;

    template <class Function>
    Function find(const char *name) {
        void *found = library ? dlsym(library, name) : nullptr;
        if (!found)
            error = cudaErrorInsufficientDriver;
        return reinterpret_cast<Function>(found);
    }

/* <cuda.h> defines some function names as macros for a versioned symbol, such as
 * cuCtxPopCurrent_v2. Two steps are needed so that the macro is expanded before it is quoted. */
#define QUOTED(symbol) #symbol
#define SYMBOL_OF(function) QUOTED(function)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): name is declared here */
#define ENTRY(name) decltype(&cu##name) name = find<decltype(&cu##name)>(SYMBOL_OF(cu##name))
    ENTRY(CtxGetCurrent);
    ENTRY(CtxGetDevice);
    ENTRY(CtxPopCurrent);
    ENTRY(CtxPushCurrent);
    ENTRY(DeviceGetName);
    ENTRY(DevicePrimaryCtxRelease);
    ENTRY(DevicePrimaryCtxRetain);
    ENTRY(PointerGetAttributes);
};

const Driver &driver() {
    static const Driver found{};
    return found;
}

/* The driver and the runtime number their errors alike. */
Error as_error(CUresult result) {
    return static_cast<Error>(result);
}

} // namespace

/* Adds the versions to the runtime's messages about an old driver, which name none. A driver runs
 * the machine code of any toolkit of its major version, but PTX only of its own version or
 * earlier. */
const char *describe(Error error) {
    const bool for_ptx = error == cudaErrorUnsupportedPtxVersion;
    if (error != cudaErrorInsufficientDriver && !for_ptx)
        return cudaGetErrorString(error);
    int found = 0;
    (void)cudaDriverGetVersion(&found);
    if (found == 0)
        return "NVIDIA's driver (libcuda.so.1) was not found";
    const int needed = for_ptx ? CUDART_VERSION : CUDART_VERSION / 1000 * 1000;
    if (found >= needed)
        return cudaGetErrorString(error);
    const char *other_remedy = for_ptx          ? ", or build isodrop for this GPU's architecture"
                               : found >= 12000 ? ", or build isodrop with an older toolkit"
                                                : "";
    static thread_local char text[192];
    (void)snprintf(text, sizeof text,
                   "the driver is for CUDA %d.%d, and this build needs one for CUDA %d.%d or "
                   "later; update the driver%s",
                   found / 1000, found % 1000 / 10, needed / 1000, needed % 1000 / 10,
                   other_remedy);
    return text;
}

Error start(Device &device) {
    CUcontext primary = nullptr;
    Error error = driver().error;
    if (error == cudaSuccess)
        error = as_error(driver().DeviceGetName(device.name, sizeof device.name, device.index));
    const auto ask = [&](cudaDeviceAttr attribute) {
        int value = 0;
        if (error == cudaSuccess)
            error = cudaDeviceGetAttribute(&value, attribute, device.index);
        return value;
    };
    device.reaches_pageable = ask(cudaDevAttrPageableMemoryAccess);
    device.resident_threads =
        ask(cudaDevAttrMultiProcessorCount) * ask(cudaDevAttrMaxThreadsPerMultiProcessor);
    if (error == cudaSuccess)
        error = as_error(driver().DevicePrimaryCtxRetain(&primary, device.index));
    device.context = primary;
    return error;
}

void stop(Device &device) {
    if (device.context)
        driver().DevicePrimaryCtxRelease(device.index);
    device.context = nullptr;
}

/* If the caller has its own context current on the right device, that context is kept, since the
 * caller's streams work only in it. */
Scope::Scope(const Device &device) {
    CUcontext current = nullptr;
    CUdevice index = -1;
    error = as_error(driver().CtxGetCurrent(&current));
    if (error != cudaSuccess || current == device.context)
        return;
    if (current && driver().CtxGetDevice(&index) == CUDA_SUCCESS && index == device.index)
        return;
    error = as_error(driver().CtxPushCurrent(static_cast<CUcontext>(device.context)));
    pushed = error == cudaSuccess;
}

Scope::~Scope() {
    CUcontext ours = nullptr;
    if (pushed)
        driver().CtxPopCurrent(&ours);
}

int owner_of(const void *memory) {
    unsigned type = 0, managed = 0;
    int device = 0;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *answers[] = {&type, &managed, &device};
    /* If the query fails, accept the memory. The launch then reports the cause. */
    if (driver().PointerGetAttributes(3, asked, answers, reinterpret_cast<CUdeviceptr>(memory)) !=
        CUDA_SUCCESS)
        return EVERYONE;
    if (type == 0)
        return PAGEABLE;
    return type == CU_MEMORYTYPE_DEVICE && !managed ? device : EVERYONE;
}

Error launch(const target &target, const void *kernel, uint32_t blocks, uint32_t threads,
             void **arguments) {
    cudaLaunchAttribute overlap = {};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {
        blocks, threads, 0, stream_of(target), &overlap, device_of(target).overlaps_launches};
    return cudaLaunchKernelExC(&config, kernel, arguments);
}

} // namespace vendor
