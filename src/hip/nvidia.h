/* Included before everything else when the HIP module is built for NVIDIA's GPUs. HIP 5's headers
 * for that platform wrap parts of CUDA that versions 12 and 13 removed or changed. isodrop calls
 * none of those wrappers, but they must compile. */
#ifndef ISODROP_HIP_NVIDIA_H
#define ISODROP_HIP_NVIDIA_H

#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR < 6 && CUDART_VERSION >= 13000

template <class, int, cudaTextureReadMode>
struct texture;

template <class... Arguments>
cudaError_t withdrawn(const Arguments &...) {
    return cudaErrorNotSupported;
}

struct DevicePropertiesOfCuda11 : cudaDeviceProp {
    int clockRate{}, computeMode{}, cooperativeMultiDeviceLaunch{}, kernelExecTimeoutEnabled{},
        memoryClockRate{};
};

#define cudaDeviceProp DevicePropertiesOfCuda11
#define cudaDevAttrCooperativeMultiDeviceLaunch cudaDevAttrReserved96
#define cuCtxCreate_v4 (CUresult) withdrawn
#define cudaBindTexture withdrawn
#define cudaBindTexture2D withdrawn
#define cudaBindTextureToArray withdrawn
#define cudaGetTextureAlignmentOffset withdrawn
#define cudaUnbindTexture withdrawn
#define cudaGraphAddDependencies withdrawn
#define cudaGraphGetEdges withdrawn
#define cudaGraphNodeGetDependencies withdrawn
#define cudaGraphNodeGetDependentNodes withdrawn
#define cudaGraphRemoveDependencies withdrawn
#define cudaLaunchCooperativeKernelMultiDevice withdrawn
#define cudaMemAdvise withdrawn
#define cudaMemPrefetchAsync withdrawn
#define cudaStreamGetCaptureInfo_v2 withdrawn
#define cudaStreamUpdateCaptureDependencies withdrawn

#include <hip/hip_runtime.h>

#undef cudaDeviceProp

#endif
#endif
