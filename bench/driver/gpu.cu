/* A GPU's implementation of machine.h. */
#include "gpu.h"
#include "noise.h"

GPU(Stream_t) stream;

namespace {

constexpr size_t eviction_bytes = size_t{256} << 20; /* the largest cache of today's GPUs */

GPU(Event_t) marks[MAX_MARKS];
GPU(GraphExec_t) graph;
void *eviction_buffer;

template <int inputs>
__global__ void move_kernel(uint4 *__restrict__ out, const uint4 *__restrict__ a,
                            const uint4 *__restrict__ b, size_t count) {
    const size_t i = thread_index();
    if (i >= count)
        return;
    uint4 value = inputs > 0 ? a[i] : make_uint4(~0U, ~0U, ~0U, ~0U);
    if (inputs > 1) {
        const uint4 other = b[i];
        value =
            make_uint4(value.x + other.x, value.y + other.y, value.z + other.z, value.w + other.w);
    }
    out[i] = value;
}

__global__ void noise_kernel(uint64_t *out, size_t count) {
    const size_t i = thread_index();
    if (i < count)
        out[i] = noise(reinterpret_cast<uintptr_t>(out) + i);
}

__global__ void empty_kernel() {}

bool move_by_kernel(const job *j) {
    const plain_move &move = j->plain;
    const size_t count = move.bytes / sizeof(uint4);
    const auto kernel = move.b ? move_kernel<2> : move.a ? move_kernel<1> : move_kernel<0>;
    kernel<<<blocks_for(count), block_threads, 0, stream>>>(
        static_cast<uint4 *>(move.out), static_cast<const uint4 *>(move.a),
        static_cast<const uint4 *>(move.b), count);
    return launched();
}

bool move_by_runtime(const job *j) {
    const plain_move &move = j->plain;
    if (!move.a)
        return gpu_ok(GPU(MemsetAsync)(move.out, 0xff, move.bytes, stream));
    return gpu_ok(
        GPU(MemcpyAsync)(move.out, move.a, move.bytes, GPU(MemcpyDeviceToDevice), stream));
}

/* Unchecked, so that it is the bare launch. A failure shows when the stream is synchronised. */
bool launch_nothing(const job * /*unused*/) {
    empty_kernel<<<1, 1, 0, stream>>>();
    return true;
}

bool randomize(void *data, size_t bytes) {
    const size_t count = bytes / sizeof(uint64_t);
    noise_kernel<<<blocks_for(count), block_threads, 0, stream>>>(static_cast<uint64_t *>(data),
                                                                  count);
    return launched();
}

bool mark(int which) {
    return gpu_ok(GPU(EventRecord)(marks[which], stream));
}

bool between(int first, int last, double *seconds) {
    float milliseconds = 0;
    const bool ok = gpu_ok(GPU(EventSynchronize)(marks[last])) &&
                    gpu_ok(GPU(EventElapsedTime)(&milliseconds, marks[first], marks[last]));
    *seconds = milliseconds * 1e-3;
    return ok;
}

bool begin_graph() {
    if (graph)
        (void)GPU(GraphExecDestroy)(graph);
    graph = nullptr;
    return gpu_ok(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
}

bool end_graph() {
    GPU(Graph_t) captured = nullptr;
    if (!gpu_ok(GPU(StreamEndCapture)(stream, &captured)))
        return false;
    const bool ok = gpu_ok(GPU(GraphInstantiateWithFlags)(&graph, captured, 0));
    return gpu_ok(GPU(GraphDestroy)(captured)) && ok;
}

bool replay_graph() {
    return gpu_ok(GPU(GraphLaunch)(graph, stream));
}

bool evict_cache() {
    return randomize(eviction_buffer, eviction_bytes);
}

bool free_memory(size_t *bytes) {
    size_t total = 0;
    return gpu_ok(GPU(MemGetInfo)(bytes, &total));
}

bool start_runtime() {
    bool ok = gpu_ok(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking))) &&
              gpu_ok(GPU(Malloc)(&eviction_buffer, eviction_bytes));
    for (auto &event : marks)
        ok = ok && gpu_ok(GPU(EventCreate)(&event));
    for (int i = 0; i < 500; i++) /* raises the clocks from idle */
        ok = ok && evict_cache();
    return ok && gpu_ok(GPU(StreamSynchronize)(stream));
}

/* The CUDA program also drives the HIP module where that was built for NVIDIA's platform. */
bool open_context(isodrop_context **context) {
#ifdef __HIP__
    return succeeded(isodrop_open(ISODROP_HIP, -1, context));
#else
    if (!succeeded(isodrop_open(ISODROP_AUTO, -1, context)))
        return false;
    if (isodrop_backend_of(*context) != ISODROP_CPU)
        return true;
    return isodrop_device_count(ISODROP_CUDA) ? fail("ISODROP_BACKEND is cpu")
                                              : fail("%s", isodrop_last_error());
#endif
}

} // namespace

bool gpu_open(machine *gpu) {
    isodrop_context *context = nullptr;
    if (!open_context(&context) || !start_runtime() ||
        !succeeded(isodrop_set_stream(context, stream))) {
        isodrop_close(context);
        return false;
    }
    gpu->context = context;
    gpu->rotation_bytes = 2 * eviction_bytes;
    gpu->ways[0] = {move_by_kernel, true};
    gpu->ways[1] = {move_by_runtime, false};
    add_cudnn_peers(add_generator_peers(gpu->peers));
    gpu->randomize = randomize;
    gpu->mark = mark;
    gpu->between = between;
    gpu->begin_graph = begin_graph;
    gpu->end_graph = end_graph;
    gpu->replay_graph = replay_graph;
    gpu->evict_cache = evict_cache;
    gpu->free_memory = free_memory;
    gpu->launch_nothing = launch_nothing;
    return true;
}
