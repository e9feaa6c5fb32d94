// A stand-in for libamdhip64, whose GPUs are the interpreter. It has the calls that the HIP module
// makes, and finishes each before it returns. Where the real runtime is known to crash, it stops
// the program. It is compiled as the module is, so that both see the same version of HIP's headers.
//
//   ISODROP_AMD_GPUS     the visible GPUs, such as gfx90a,gfx1036. The default is gfx942.
//   ISODROP_AMD_REPORT   a file that gets Module::report, for the first GPU, at exit
#include "../interpreter/launch.h"
#include "../interpreter/text.h"
#include "modules.h"

#include <cstring>
#include <hip/hip_runtime.h>
#include <list>
#include <mutex>
#include <utility>

namespace {

constexpr size_t MOST_BYTES = size_t{1} << 30; // in one allocation; more would take minutes to fill

struct Function {
    amd::Module *module;
    std::string name;
};

struct Runtime {
    std::mutex lock;
    std::vector<std::string> gpus; // as gcnArchName gives them
    std::list<amd::Module> modules;
    std::map<const void *, Function> functions;
    amd::Memory memory;
    bool is_destroyed = false;
};

Runtime *make_runtime() {
    auto *made = new Runtime;
    const char *variable = std::getenv("ISODROP_AMD_GPUS");
    std::string_view list = variable ? variable : "gfx942";
    for (std::string_view gpu; !(gpu = amd::take(list, ',')).empty();)
        made->gpus.push_back(std::string(gpu) +
                             (amd::contains(gpu, ":") ? "" : ":sramecc+:xnack-"));
    return made;
}

// Never deleted, so that it can tell when it is used too late.
Runtime &runtime = *make_runtime(); // NOLINT(cert-err58-cpp)

thread_local int current_device;
thread_local hipError_t last_error;
thread_local struct {
    dim3 blocks, threads;
    size_t shared_bytes;
    hipStream_t stream;
} pushed_launch; // NOLINT(cert-err58-cpp): dim3 cannot throw

[[noreturn]] void stop(const std::string &reason) {
    std::fprintf(stderr, "stand-in HIP runtime: %s\n", reason.c_str());
    std::abort();
}

// The body of a call into the runtime.
template <class Body>
hipError_t serve(Body body) try {
    const std::lock_guard<std::mutex> lock(runtime.lock);
    if (runtime.is_destroyed)
        stop("called after its static destructor has deleted the devices");
    const hipError_t error = body();
    return error == hipSuccess ? error : last_error = error;
} catch (const std::exception &fault) {
    stop(fault.what());
}

template <class T>
hipError_t answer(T *to, T value) {
    return serve([&] { return *to = value, hipSuccess; });
}

bool is_device(int device) {
    return device >= 0 && static_cast<size_t>(device) < runtime.gpus.size();
}

hipError_t check_code(const amd::Module &module) {
    for (const std::string &gpu : runtime.gpus)
        if (HIP_VERSION_MAJOR >= 7 && !module.has_code_for(gpu))
            stop("ROCm 7 may crash here: a module has no code for " + gpu);
    return module.has_code_for(runtime.gpus[current_device]) ? hipSuccess : hipErrorNoBinaryForGpu;
}

hipError_t launch_kernel(const Function &function, const amd::Launch &launch) try {
    amd::CodeObject &code = function.module->code_for(runtime.gpus[current_device]);
    amd::Kernel &kernel = code.kernels.at(function.name);
    uint64_t block_threads = 1;
    for (int axis = 0; axis < 3; axis++) {
        const uint64_t grid_threads = uint64_t{launch.blocks[axis]} * launch.threads[axis];
        block_threads *= launch.threads[axis];
        if (grid_threads == 0 || grid_threads > UINT32_MAX || block_threads > kernel.most_threads)
            return hipErrorInvalidConfiguration;
    }
    amd::run(code, kernel, launch, runtime.memory);
    return hipSuccess;
} catch (const std::exception &fault) {
    stop(function.name + ": " + fault.what());
}

hipError_t write_report() {
    const char *path = std::getenv("ISODROP_AMD_REPORT");
    if (!path)
        return hipSuccess;
    FILE *file = std::fopen(path, "w");
    if (!file)
        stop(std::string("cannot write ") + path);
    for (amd::Module &module : runtime.modules)
        module.report(runtime.gpus.at(0), file);
    std::fclose(file);
    return hipSuccess;
}

struct StaticDestructor {
    ~StaticDestructor() {
        (void)serve(write_report);
        runtime.is_destroyed = true;
    }
} static_destructor;

} // namespace

extern "C" {

// ---- What clang's generated code calls ----

struct FatBinary {
    uint32_t magic, version;
    const char *bundle;
};

amd::Module *__hipRegisterFatBinary(const FatBinary *binary) {
    amd::Module *module = nullptr;
    (void)serve([&] {
        module = &runtime.modules.emplace_back(binary->bundle, HIP_LLVM_BIN);
        return hipSuccess;
    });
    return module;
}

void __hipRegisterFunction(amd::Module *module, const void *stub, char *, const char *name) {
    (void)serve([&] { return runtime.functions[stub] = {module, name}, hipSuccess; });
}

void __hipRegisterVar() {}

void __hipUnregisterFatBinary() {}

hipError_t __hipPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes,
                                      hipStream_t stream) {
    pushed_launch = {blocks, threads, shared_bytes, stream};
    return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3 *blocks, dim3 *threads, size_t *shared_bytes,
                                     hipStream_t *stream) {
    *blocks = pushed_launch.blocks;
    *threads = pushed_launch.threads;
    *shared_bytes = pushed_launch.shared_bytes;
    *stream = pushed_launch.stream;
    return hipSuccess;
}

// ---- Kernels and streams ----

hipError_t hipLaunchKernel(const void *stub, dim3 blocks, dim3 threads, void **arguments,
                           size_t shared_bytes, hipStream_t) {
    const amd::Launch launch = {
        {blocks.x, blocks.y, blocks.z}, {threads.x, threads.y, threads.z}, shared_bytes, arguments};
    return serve([&] {
        const Function &function = runtime.functions.at(stub);
        const hipError_t error = check_code(*function.module);
        return error != hipSuccess ? error : launch_kernel(function, launch);
    });
}

hipError_t hipFuncGetAttributes(hipFuncAttributes *attributes, const void *stub) {
    *attributes = {};
    return serve([&] { return check_code(*runtime.functions.at(stub).module); });
}

hipError_t hipStreamSynchronize(hipStream_t) {
    return serve([] { return hipSuccess; });
}

hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *status) {
    return answer(status, hipStreamCaptureStatusNone);
}

// ---- Devices and errors ----

hipError_t hipRuntimeGetVersion(int *version) {
    return answer(version, HIP_VERSION);
}

hipError_t hipGetDeviceCount(int *count) {
    return serve([&] {
        *count = static_cast<int>(runtime.gpus.size());
        return *count ? hipSuccess : hipErrorNoDevice;
    });
}

hipError_t hipGetDevice(int *device) {
    return answer(device, current_device);
}

hipError_t hipSetDevice(int device) {
    return is_device(device) ? answer(&current_device, device) : last_error = hipErrorInvalidDevice;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    return serve([&] {
        if (!is_device(device))
            return hipErrorInvalidDevice;
        const std::string &gpu = runtime.gpus[device];
        *properties = {};
        gpu.copy(properties->gcnArchName, sizeof properties->gcnArchName - 1);
        ("interpreted " + gpu.substr(0, gpu.find(':')))
            .copy(properties->name, sizeof properties->name - 1);
        // So small a GPU gives its threads long loops at sizes that an interpreter can run.
        properties->multiProcessorCount = 1;
        properties->maxThreadsPerMultiProcessor = 128;
        return hipSuccess;
    });
}

// The GPUs reach neither plain host memory nor each other's.
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int) {
    if (attribute != hipDeviceAttributePageableMemoryAccess)
        stop("hipDeviceGetAttribute lacks attribute " + std::to_string(attribute));
    return answer(value, 0);
}

hipError_t hipDeviceCanAccessPeer(int *can, int, int) {
    return answer(can, 0);
}

hipError_t hipGetLastError() {
    (void)serve([] { return hipSuccess; });
    return std::exchange(last_error, hipSuccess);
}

const char *hipGetErrorString(hipError_t error) {
    return error == hipErrorOutOfMemory      ? "out of memory"
           : error == hipErrorNoBinaryForGpu ? "no code for this GPU"
           : error == hipErrorNoDevice       ? "no GPU is visible"
                                             : "invalid argument";
}

// ---- Memory ----

hipError_t hipMalloc(void **memory, size_t bytes) {
    return serve([&] {
        if (bytes > MOST_BYTES || posix_memalign(memory, 256, bytes) != 0)
            return hipErrorOutOfMemory;
        std::memset(*memory, amd::POISON, bytes);
        runtime.memory.add({static_cast<amd::u8 *>(*memory), bytes, current_device});
        return hipSuccess;
    });
}

hipError_t hipFree(void *memory) {
    return serve([&] {
        if (memory && !runtime.memory.remove(memory))
            return hipErrorInvalidValue;
        std::free(memory);
        return hipSuccess;
    });
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind, hipStream_t) {
    return serve([&] { return std::memmove(to, from, bytes), hipSuccess; });
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *memory) {
    return serve([&] {
        const amd::Memory::Region *region =
            runtime.memory.find(reinterpret_cast<uint64_t>(memory), 1);
        *attributes = {};
        attributes->device = region ? region->device : -1;
#if HIP_VERSION_MAJOR >= 6
        attributes->type = region ? hipMemoryTypeDevice : hipMemoryTypeUnregistered;
        return hipSuccess;
#else
        attributes->memoryType = hipMemoryTypeDevice;
        return region ? hipSuccess : hipErrorInvalidValue;
#endif
    });
}

} // extern "C"
