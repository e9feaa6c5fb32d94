/* cuDNN's dropout as a peer. Its forward call always stores a mask, which it calls the reserve. */
#include "../driver/gpu.h"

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

bool forward(const job *j) {
    return cudnn_ok(cudnnDropoutForward(handle, dropout, tensor, job_x(j)->data, tensor,
                                        job_out(j)->data, j->on->buffers[BUFFER_SCRATCH].data,
                                        reserve_bytes));
}

bool backward(const job *j) {
    return cudnn_ok(cudnnDropoutBackward(handle, dropout, tensor, job_x(j)->data, tensor,
                                         job_out(j)->data, j->on->buffers[BUFFER_SCRATCH].data,
                                         reserve_bytes));
}

/* Ends with a forward call: that shows whether cuDNN has the type, and gives backward its mask. */
bool prepare(const job *j) {
    static bool started = false;
    started = started || start();
    if (j->elements > INT32_MAX)
        return fail("cuDNN's tensors have fewer than 2^31 elements");
    return started &&
           cudnn_ok(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW,
                                               cudnn_type(job_out(j)->dtype), 1, 1, 1,
                                               static_cast<int>(j->elements))) &&
           cudnn_ok(cudnnDropoutGetReserveSpaceSize(tensor, &reserve_bytes)) &&
           reserve(j->on, BUFFER_SCRATCH, reserve_bytes) && forward(j);
}

} // namespace

peer *add_cudnn_peers(peer *to) {
    *to++ = {"cudnn", "/train/.*/(dense|sweep-.*)$", 0, prepare, forward};
    *to++ = {"cudnn", "/backward-bit/.*/dense$", 0, prepare, backward};
    return to;
}

#else

peer *add_cudnn_peers(peer *to) {
    return to;
}

#endif
