/* The kernels of masks and of dropout alone. */
#include "launch.h"

template vendor::Error launch_family<Family::apply>(const target &target, const plan &plan);
