// It is built as a user's kernel is by default: the compiler may fuse products with sums.
#include "../vendor.h"

#include "kernel.h"

static __global__ void follow_each(const particle *particles, transport_result *results, int n) {
    const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    if (i >= n)
        return;
    const history own = follow(&particles[i]);
    results[i].own = own;
    results[i].heir = secondary(&particles[i], &own, own.secondaries);
}

void transport_kernel(const particle *particles, transport_result *results, int n) {
    follow_each<<<n / 128 + 1, 128>>>(particles, results, n);
}
