#include "app.h"

#include "../vendor.h"

#define MUST(call) must(#call, call)

namespace {

constexpr int THREADS = 256;

void must(const char *call, GPU(Error_t) error) {
    if (error != GPU(Success))
        app_fail(call, GPU(GetErrorString)(error));
}

GPU(Stream_t) typed(void *stream) {
    return static_cast<GPU(Stream_t)>(stream);
}

bool has(GPU_EITHER(cudaDeviceAttr, hipDeviceAttribute_t) attribute) {
    int value = 0;
    MUST(GPU(DeviceGetAttribute)(&value, attribute, app_device()));
    return value != 0;
}

__global__ void reverse_slowly(float *to, const float *from, int n, long long cycles) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    // A dependent launch may start from here on, so it must itself wait before it touches memory.
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    for (const long long start = clock64(); clock64() - start < cycles;)
        continue;
    for (int i = static_cast<int>(threadIdx.x); i < n; i += THREADS)
        to[i] = from[n - 1 - i] + 1;
}

__global__ void trap() {
#ifdef __HIP__
    __builtin_trap();
#else
    __trap();
#endif
}

} // namespace

isodrop_backend app_backend() {
    return GPU_EITHER(ISODROP_CUDA, ISODROP_HIP);
}

int app_device_count() {
    int count = 0;
    MUST(GPU(GetDeviceCount)(&count));
    return count;
}

int app_device() {
    int device = -1;
    MUST(GPU(GetDevice)(&device));
    return device;
}

void app_set_device(int device) {
    MUST(GPU(SetDevice)(device));
}

bool app_reaches_pageable_memory() {
    return has(GPU_EITHER(cudaDevAttrPageableMemoryAccess, hipDeviceAttributePageableMemoryAccess));
}

bool app_shares_last_error() {
#ifdef __HIP__
    return true;
#else
    return false;
#endif
}

int app_cause_error() {
    return GPU(SetDevice)(app_device_count());
}

int app_take_error() {
    return GPU(GetLastError)();
}

void *app_stream_create() {
    GPU(Stream_t) stream = nullptr;
    MUST(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
    return stream;
}

void app_stream_destroy(void *stream) {
    MUST(GPU(StreamDestroy)(typed(stream)));
}

void *app_stream_per_thread() {
    return GPU(StreamPerThread);
}

void app_wait(void *stream) {
    MUST(GPU(StreamSynchronize)(typed(stream)));
}

void app_follow(void *stream, void *other) {
    GPU(Event_t) event = nullptr;
    MUST(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
    MUST(GPU(EventRecord)(event, typed(other)));
    MUST(GPU(StreamWaitEvent)(typed(stream), event, 0));
    MUST(GPU(EventDestroy)(event));
}

void *app_alloc(app_memory kind, size_t bytes) {
    void *memory = nullptr;
    if (kind == APP_DEVICE)
        MUST(GPU(Malloc)(&memory, bytes));
    else if (kind == APP_PINNED)
        MUST(GPU_EITHER(cudaHostAlloc, hipHostMalloc)(&memory, bytes, 0));
    else if (has(GPU_EITHER(cudaDevAttrManagedMemory, hipDeviceAttributeManagedMemory)))
        MUST(GPU(MallocManaged)(&memory, bytes, GPU(MemAttachGlobal)));
    return memory;
}

void app_free(app_memory kind, void *memory) {
    if (kind == APP_PINNED)
        MUST(GPU_EITHER(cudaFreeHost, hipHostFree)(memory));
    else
        MUST(GPU(Free)(memory));
}

void *app_alloc_in_order(void *stream, size_t bytes) {
    void *memory = nullptr;
    MUST(GPU(MallocAsync)(&memory, bytes, typed(stream)));
    return memory;
}

void app_free_in_order(void *stream, void *memory) {
    MUST(GPU(FreeAsync)(memory, typed(stream)));
}

void app_copy(void *stream, void *to, const void *from, size_t bytes) {
    MUST(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), typed(stream)));
}

void app_set(void *stream, void *to, int byte, size_t bytes) {
    MUST(GPU(MemsetAsync)(to, byte, bytes, typed(stream)));
}

void app_reverse_slowly(void *stream, float *to, const float *from, int n, int microseconds) {
    reverse_slowly<<<1, THREADS, 0, typed(stream)>>>(to, from, n,
                                                     1500LL * microseconds); // at 1.5 GHz
    MUST(GPU(GetLastError)());
}

void app_trap(void *stream) {
    trap<<<1, 1, 0, typed(stream)>>>();
    MUST(GPU(GetLastError)());
    if (GPU(StreamSynchronize)(typed(stream)) == GPU(Success))
        app_fail("a kernel that traps", "no error");
}

void app_capture_begin(void *stream) {
    MUST(GPU(StreamBeginCapture)(typed(stream), GPU(StreamCaptureModeGlobal)));
}

app_graph app_capture_end(void *stream) {
    app_graph result = {};
    GPU(Graph_t) graph = nullptr;
    if (GPU(StreamEndCapture)(typed(stream), &graph) != GPU(Success)) {
        app_take_error();
        return result;
    }
    MUST(GPU(GraphGetNodes)(graph, nullptr, &result.nodes));
    if (result.nodes > 0) {
        auto *nodes = new GPU(GraphNode_t)[result.nodes];
        MUST(GPU(GraphGetNodes)(graph, nodes, &result.nodes));
        for (size_t i = 0; i < result.nodes; i++) {
            GPU(GraphNodeType) type = GPU(GraphNodeTypeEmpty);
            MUST(GPU(GraphNodeGetType)(nodes[i], &type));
            result.kernels += type == GPU(GraphNodeTypeKernel);
        }
        delete[] nodes;
    }
    GPU(GraphExec_t) executable = nullptr;
    MUST(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
    MUST(GPU(GraphDestroy)(graph));
    result.executable = executable;
    return result;
}

void app_graph_launch(void *stream, app_graph graph) {
    MUST(GPU(GraphLaunch)(static_cast<GPU(GraphExec_t)>(graph.executable), typed(stream)));
}

void app_graph_destroy(app_graph graph) {
    if (graph.executable)
        MUST(GPU(GraphExecDestroy)(static_cast<GPU(GraphExec_t)>(graph.executable)));
}
