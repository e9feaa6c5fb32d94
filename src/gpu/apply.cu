/* The kernels of the operations that decide at random which elements to keep: dropout and masks. */
#include "launch.h"

template vendor::Error launch_family<Family::apply>(const target &target, const plan &plan);
