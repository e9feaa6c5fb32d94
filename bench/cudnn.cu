/* cuDNN's dropout as a peer. Its forward call always stores a mask, which it calls the reserve. */
#include "gpu.h"

#if defined(HAVE_BENCH_CUDNN) && !defined(__HIP__)

#include <cudnn.h>

namespace {

cudnnHandle_t handle;
cudnnDropoutDescriptor_t dropout;
cudnnTensorDescriptor_t tensor;
size_t reserve_bytes;

bool cudnn_ok(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUCCESS || fail("%s", cudnnGetErrorString(status));
}

bool start() {
    size_t bytes = 0;
    void *states = nullptr;
    return cudnn_ok(cudnnCreate(&handle)) && cudnn_ok(cudnnSetStream(handle, stream)) &&
           cudnn_ok(cudnnCreateTensorDescriptor(&tensor)) &&
           cudnn_ok(cudnnCreateDropoutDescriptor(&dropout)) &&
           cudnn_ok(cudnnDropoutGetStatesSize(handle, &bytes)) &&
           gpu_ok(cudaMalloc(&states, bytes)) &&
           cudnn_ok(cudnnSetDropoutDescriptor(dropout, handle, DROP_SHARE, states, bytes, 1));
}

cudnnDataType_t cudnn_type(int type) {
    switch (type) {
    case ISODROP_F64:
        return CUDNN_DATA_DOUBLE;
    case ISODROP_F16:
        return CUDNN_DATA_HALF;
    case ISODROP_BF16:
        return CUDNN_DATA_BFLOAT16;
    default:
        return CUDNN_DATA_FLOAT;
    }
}

bool forward(const call *c) {
    return cudnn_ok(cudnnDropoutForward(handle, dropout, tensor, c->x.data, tensor, c->y.data,
                                        c->on->buffers[BUFFER_SCRATCH].data, reserve_bytes));
}

bool backward(const call *c) {
    return cudnn_ok(cudnnDropoutBackward(handle, dropout, tensor, c->x.data, tensor, c->y.data,
                                         c->on->buffers[BUFFER_SCRATCH].data, reserve_bytes));
}

/* Ends with a forward call: that shows whether cuDNN has the type, and gives backward its mask. */
bool prepare(const call *c) {
    static bool started = false;
    started = started || start();
    if (c->elements > INT32_MAX)
        return fail("cuDNN's tensors have fewer than 2^31 elements");
    return started &&
           cudnn_ok(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, cudnn_type(c->y.dtype), 1,
                                               1, 1, static_cast<int>(c->elements))) &&
           cudnn_ok(cudnnDropoutGetReserveSpaceSize(tensor, &reserve_bytes)) &&
           reserve(c->on, BUFFER_SCRATCH, reserve_bytes) && forward(c);
}

} // namespace

peer *add_cudnn_peers(peer *to) {
    *to++ = {"cudnn", TRAIN, FLOAT_TYPES, true, prepare, forward};
    *to++ = {"cudnn", BACKWARD_MASKED, FLOAT_TYPES, false, prepare, backward};
    return to;
}

#else

peer *add_cudnn_peers(peer *to) {
    return to;
}

#endif
