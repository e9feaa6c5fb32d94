/* The kernels of the operations that draw nothing. */
#include "launch.h"

template vendor::Error launch_family<Family::map>(const target &target, const plan &plan);
