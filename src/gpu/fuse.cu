/* The kernels of dropout with a bias and a residual. */
#include "launch.h"

template vendor::Error launch_family<Family::fuse>(const target &target, const plan &plan);
