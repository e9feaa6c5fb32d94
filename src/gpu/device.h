/* What a module knows of one GPU. */
#ifndef ISODROP_GPU_DEVICE_H
#define ISODROP_GPU_DEVICE_H

#include "../core/backend.h"

struct Device {
    bool ready;
    int index;
    char name[256];
    int resident_threads;   /* how many threads the GPU runs at once */
    int reaches_pageable;   /* whether kernels can use plain host memory */
    bool overlaps_launches; /* whether a kernel may start before the one ahead of it ends */
    void *context;          /* the driver's primary context, where the vendor has one */
};

inline const Device &device_of(const target &target) {
    return *static_cast<const Device *>(target.state);
}

/* Besides a device's number, vendor::owner_of returns PAGEABLE for plain host memory, and EVERYONE
 * for memory that any device can reach. */
enum { PAGEABLE = -1, EVERYONE = -2 };

#endif
