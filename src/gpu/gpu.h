/* The three families of operations, each in a file of its own so that they compile in parallel. */
#ifndef ISODROP_GPU_GPU_H
#define ISODROP_GPU_GPU_H

#include "vendor.h"

vendor::Error launch_generate(const target &target, const plan &plan);
vendor::Error launch_apply(const target &target, const plan &plan);
vendor::Error launch_map(const target &target, const plan &plan);

#endif
