/* The kernels of the operations that make random values, such as uniform and normal. */
#include "launch.h"

template vendor::Error launch_family<Family::generate>(const target &target, const plan &plan);
