#include "faults.h"

#include <hip/hip_runtime.h>

namespace {

__global__ void overrun(float *memory) {
    memory[threadIdx.x + 1] = 0;
}

__global__ void doze(float *) {
    __builtin_amdgcn_s_sleep(1);
}

__global__ void race(float *memory) {
    __shared__ float staged[FAULT_FLOATS];
    staged[threadIdx.x] = memory[threadIdx.x];
    memory[threadIdx.x] = staged[FAULT_FLOATS - 1 - threadIdx.x];
}

__global__ void estimate(float *memory) {
    memory[threadIdx.x] = __builtin_amdgcn_sqrtf(memory[threadIdx.x]);
}

} // namespace

void write_past_the_end(float *memory) {
    overrun<<<1, FAULT_FLOATS>>>(memory);
}

void use_an_unknown_opcode(float *memory) {
    doze<<<1, FAULT_FLOATS>>>(memory);
}

void reverse_without_a_barrier(float *memory) {
    race<<<1, FAULT_FLOATS>>>(memory);
}

void take_estimates_for_roots(float *memory) {
    estimate<<<1, FAULT_FLOATS>>>(memory);
}
