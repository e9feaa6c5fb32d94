/* DRIVER(cuCtxGetCurrent)(&context) calls NVIDIA's driver API. It is looked up, not linked, so that
 * a test program starts, and skips, on a machine with no driver. */
#ifndef TESTS_GPU_DRIVER_H
#define TESTS_GPU_DRIVER_H

#include <cuda.h>
#include <dlfcn.h>

static inline void *driver_symbol(const char *name) {
    return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

/* Two steps, since <cuda.h> renames many functions to a versioned symbol. */
#define DRIVER_NAME(name) #name
#define DRIVER(name) ((__typeof__(name) *)driver_symbol(DRIVER_NAME(name)))

#endif
