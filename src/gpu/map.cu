/* The kernels of the operations that need no random numbers, such as fill and scale. */
#include "launch.h"

template vendor::Error launch_family<Family::map>(const target &target, const plan &plan);
