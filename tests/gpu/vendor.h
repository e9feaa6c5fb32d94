// GPU(Malloc) is cudaMalloc or hipMalloc, so that one source serves both runtimes.
#ifndef TESTS_GPU_VENDOR_H
#define TESTS_GPU_VENDOR_H

#if defined(__HIP__) || defined(__HIP_PLATFORM_NVIDIA__)
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define GPU_EITHER(cuda, hip) hip
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define GPU_EITHER(cuda, hip) cuda
#endif

#endif
