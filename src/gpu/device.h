/* What a module knows of one GPU. */
#ifndef ISODROP_GPU_DEVICE_H
#define ISODROP_GPU_DEVICE_H

#include "../core/backend.h"

struct Device {
    bool ready;
    int index;
    char name[256];
    int resident_threads;   /* how many run at once */
    int reaches_pageable;   /* whether kernels can use plain host memory */
    bool overlaps_launches; /* whether a kernel may start before the one ahead of it ends */
    void *context;          /* the driver's primary context, where the vendor has one */
};

inline const Device &device_of(const target &target) {
    return *static_cast<const Device *>(target.state);
}

/* Who owns a pointer's memory, where it is not a device's number. */
enum { PAGEABLE = -1, EVERYONE = -2 };

#endif
