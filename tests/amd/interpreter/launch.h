// Runs a kernel to its end, on the calling thread.
#ifndef TESTS_AMD_LAUNCH_H
#define TESTS_AMD_LAUNCH_H

#include "code_object.h"
#include "memory.h"

namespace amd {

struct Launch {
    std::array<u32, 3> blocks, threads; // in x, y and z
    size_t shared_bytes;                // beyond those that the kernel declares
    void **arguments;
};

// Throws at a fault, naming the instruction. Only one thread may call it at a time.
void run(CodeObject &code, Kernel &kernel, const Launch &launch, Memory &memory);

} // namespace amd

#endif
