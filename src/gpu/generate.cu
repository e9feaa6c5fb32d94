/* The kernels of the operations that make values from their words. */
#include "launch.h"

template vendor::Error launch_family<Family::generate>(const target &target, const plan &plan);
