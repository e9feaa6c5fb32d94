/* Turns a DLPack tensor into an isodrop_tensor. If your copy of DLPack's header is not
 * <dlpack/dlpack.h>, include it before this one. */
#ifndef ISODROP_DLPACK_H
#define ISODROP_DLPACK_H

#include <isodrop/isodrop.h>

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

/* Returns a view of the same memory. Booleans become ISODROP_U8. A type that isodrop lacks becomes
 * the dtype 0. Every operation refuses such a tensor, and one whose rank is above 8. The caller
 * must pick the context that suits from->device. */
static inline isodrop_tensor isodrop_from_dlpack(const DLTensor *from) {
    enum { boolean = 6 }; /* kDLBool, which DLPack before 0.8 lacks */
    static const struct {
        uint8_t code, bits;
        isodrop_dtype dtype;
    } types[] = {
        {kDLFloat, 32, ISODROP_F32},   {kDLFloat, 64, ISODROP_F64}, {kDLFloat, 16, ISODROP_F16},
        {kDLBfloat, 16, ISODROP_BF16}, {kDLInt, 32, ISODROP_I32},   {kDLInt, 64, ISODROP_I64},
        {kDLUInt, 32, ISODROP_U32},    {kDLUInt, 8, ISODROP_U8},    {boolean, 8, ISODROP_U8}};
    void *data = from->data ? (char *)from->data + from->byte_offset : NULL;
    isodrop_tensor tensor = isodrop_dense(data, ISODROP_U8, from->ndim, from->shape);
    tensor.dtype = 0;
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++)
        if (from->dtype.code == types[i].code && from->dtype.bits == types[i].bits &&
            from->dtype.lanes == 1)
            tensor.dtype = types[i].dtype;
    for (int axis = 0; from->strides && axis < from->ndim && axis < ISODROP_MAX_RANK; axis++)
        tensor.strides[axis] = from->strides[axis];
    return tensor;
}

#endif
