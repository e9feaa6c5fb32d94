/* The part of DLPack 1's binary interface that the extension reads. It stands in for DLPack's own
 * header, which pip cannot install and which distributions ship too old for versioned capsules. */
#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_

#include <stdint.h>

enum { kDLCPU = 1, kDLCUDA = 2, kDLCUDAHost = 3, kDLROCM = 10, kDLROCMHost, kDLCUDAManaged = 13 };
enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLBool = 6 };
enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };

typedef struct {
    int32_t device_type, device_id;
} DLDevice;

/* Also the first member of what a "dltensor" capsule holds. */
typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    struct {
        uint8_t code, bits;
        uint16_t lanes;
    } dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

/* What a "dltensor_versioned" capsule holds. */
typedef struct {
    uint32_t major, minor;
    void *owner;
    void (*deleter)(void *);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;

/* What a "dlpack_exchange_api" capsule holds: a library's functions for its own arrays. */
typedef struct {
    uint32_t major, minor;
    void *older_version;
    void (*unused[3])(void);
    /* Describes an array, owning nothing. On failure it sets a Python exception and returns -1. */
    int (*describe)(void *array, DLTensor *out);
} DLPackExchangeAPI;

#endif
