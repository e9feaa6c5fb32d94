/* What the GPU files share. They compile as CUDA and as HIP. */
#ifndef BENCH_GPU_H
#define BENCH_GPU_H

#include "config.h"

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

extern "C" {
#include "failure.h"
#include "job.h"
}

constexpr unsigned block_threads = 256;

inline unsigned blocks_for(size_t threads) {
    return static_cast<unsigned>((threads + block_threads - 1) / block_threads);
}

inline __device__ size_t thread_index() {
    return size_t{blockIdx.x} * block_threads + threadIdx.x;
}

inline bool gpu_ok(GPU(Error_t) error) {
    if (error == GPU(Success))
        return true;
    (void)GPU(GetLastError)(); /* or the next launch would be blamed for it */
    return fail("%s", GPU(GetErrorString)(error));
}

inline bool launched() {
    return gpu_ok(GPU(GetLastError)());
}

/* All work goes here, the library's included. */
extern GPU(Stream_t) stream;

/* Each writes its peers at `to`, and returns the end of them. */
peer *add_generator_peers(peer *to);
peer *add_cudnn_peers(peer *to);

#endif
