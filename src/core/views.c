/* The public shorthands for common tensors. */
#include "config.h"

#include <isodrop/isodrop.h>

isodrop_tensor isodrop_vector(const void *data, isodrop_dtype dtype, int64_t n) {
    return (isodrop_tensor){(void *)data, dtype, 1, {n}, {1}, 0};
}

isodrop_tensor isodrop_matrix(const void *data, isodrop_dtype dtype, int64_t rows, int64_t columns,
                              int64_t row_stride) {
    return (isodrop_tensor){(void *)data, dtype, 2, {rows, columns}, {row_stride, 1}, 0};
}

isodrop_tensor isodrop_dense(const void *data, isodrop_dtype dtype, int rank,
                             const int64_t *shape) {
    isodrop_tensor tensor = {.data = (void *)data, .dtype = dtype, .rank = rank};
    uint64_t stride = 1; /* may wrap, but only for a shape that every operation refuses */
    for (int axis = rank <= ISODROP_MAX_RANK ? rank : 0; axis > 0; axis--) {
        tensor.shape[axis - 1] = shape ? shape[axis - 1] : -1;
        tensor.strides[axis - 1] = (int64_t)stride;
        stride *= (uint64_t)tensor.shape[axis - 1];
    }
    return tensor;
}
