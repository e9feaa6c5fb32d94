#include "failure.h"
#include "machine.h"

bool gpu_open(machine *gpu) {
    (void)gpu;
    return fail("this program was built without CUDA");
}
