/* The kernels of the operations that draw which elements to keep. */
#include "launch.h"

template vendor::Error launch_family<Family::apply>(const target &target, const plan &plan);
