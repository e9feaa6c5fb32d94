/* The backend table that a GPU module exports, and the functions in it. GPU(Name) is cudaName or
 * hipName; vendor.h has the other differences between the vendors. */
#include "gpu.h"

#include "../core/element.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <new>

namespace {

/* At exit a runtime frees all of its memory, and HIP's runtime crashes if it is called after that.
 * The destructors of the application's globals may run later still, and call isodrop. So once this
 * flag is set, the module no longer calls the runtime. */
std::atomic<bool> is_exiting;

/* Call it once the runtime has started. Exit handlers run in reverse order of registration, so this
 * one then runs before the runtime's. */
void watch_for_exit() {
    [[maybe_unused]] static const int registered = std::atexit([] { is_exiting = true; });
}

isodrop_status check_not_exiting(isodrop_status status, failure *why) {
    return is_exiting ? FAIL(why, status, GPU_NAME ": the process is exiting") : ISODROP_OK;
}

/* Describes an error, and clears the runtime's last error. HIP shares that with the application,
 * which must not find isodrop's error there. */
const char *take_reason(vendor::Error error) {
    (void)GPU(GetLastError)();
    return vendor::describe(error);
}

isodrop_status checked(vendor::Error error, const char *doing, failure *why) {
    if (error == GPU(Success))
        return ISODROP_OK;
    return FAIL(why,
                error == GPU(ErrorMemoryAllocation) ? ISODROP_ERROR_MEMORY : ISODROP_ERROR_DEVICE,
                GPU_NAME ": %s: %s", doing, take_reason(error));
}

__global__ void advance_kernel(isodrop_key *generator, uint64_t count, isodrop_key *saved) {
    vendor::await_earlier_kernels();
    advance_key(generator, count, saved);
}

isodrop_status count(int *devices, failure *why) {
    TRY(check_not_exiting(ISODROP_ERROR_UNAVAILABLE, why));
    TRY(vendor::check_runtime(ISODROP_ERROR_UNAVAILABLE, why));
    const vendor::Error error = GPU(GetDeviceCount)(devices);
    watch_for_exit();
    if (error == GPU(Success) && *devices > 0)
        return ISODROP_OK;
    const bool has_driver = error == GPU(Success) || error == GPU(ErrorNoDevice);
    return FAIL(why, ISODROP_ERROR_UNAVAILABLE, GPU_NAME ": %s: %s",
                has_driver ? "no device" : "no driver that works",
                take_reason(has_driver ? GPU(ErrorNoDevice) : error));
}

/* Asking for a kernel's attributes shows whether the module has code for the GPU. */
vendor::Error start(Device &device) {
    GPU(FuncAttributes) kernel = {};
    vendor::Error error = vendor::start(device);
    if (error != GPU(Success))
        return error;
    const vendor::Scope scope(device);
    if (scope.error != GPU(Success))
        return scope.error;
    error = GPU(FuncGetAttributes)(&kernel, reinterpret_cast<const void *>(advance_kernel));
    device.overlaps_launches = vendor::overlaps_launches(kernel);
    return error;
}

isodrop_status open(int index, target *target, failure *why) {
    int devices = 0;
    TRY(count(&devices, why));
    if (index < -1 || index >= devices)
        return REFUSE(why, "device: %d is out of range; " GPU_NAME " has %d", index, devices);
    if (index == -1)
        TRY(checked(GPU(GetDevice)(&index), "finding the current device", why));

    static std::mutex starting;
    static Device *known; /* never freed: contexts may be used while the process exits */
    const std::lock_guard<std::mutex> lock(starting);
    if (!known)
        known = new (std::nothrow) Device[devices]();
    if (!known)
        return FAIL(why, ISODROP_ERROR_MEMORY, "context: out of memory");
    Device &device = known[index];
    if (!device.ready) {
        TRY(vendor::check_architectures(index, devices, why));
        device.index = index;
        const vendor::Error error = start(device);
        if (error != GPU(Success)) {
            vendor::stop(device);
            return FAIL(why, ISODROP_ERROR_UNAVAILABLE,
                        GPU_NAME ": device %d (%s) cannot run this build's kernels: %s", index,
                        device.name, take_reason(error));
        }
        device.ready = true;
    }
    target->device = index;
    target->name = device.name;
    target->state = &device;
    return ISODROP_OK;
}

/* Runs `work` with the target's device current. */
template <class Work>
isodrop_status on_device(const target *target, failure *why, Work work) {
    TRY(check_not_exiting(ISODROP_ERROR_DEVICE, why));
    const vendor::Scope scope(device_of(*target));
    TRY(checked(scope.error, "selecting the device", why));
    return work();
}

bool is_capturing(const target &target) {
    GPU(StreamCaptureStatus) status = GPU(StreamCaptureStatusNone);
    return GPU(StreamIsCapturing)(vendor::stream_of(target), &status) == GPU(Success) &&
           status == GPU(StreamCaptureStatusActive);
}

isodrop_status check_reach(const target *target, const void *memory, const char *name,
                           failure *why) {
    if (!memory)
        return ISODROP_OK;
    const Device &device = device_of(*target);
    const int owner = vendor::owner_of(memory);
    if (owner == PAGEABLE) /* another runtime's device memory also looks pageable */
        TRY(vendor::check_runtime(ISODROP_ERROR_DEVICE, why));
    /* Memory that a graph allocates is not mapped until the graph runs, and looks pageable. */
    if (owner == PAGEABLE && !device.reaches_pageable && !is_capturing(*target))
        return REFUSE(
            why,
            "%s: device %d cannot reach this memory: it is not device, pinned or managed memory",
            name, device.index);
    int peer = 1;
    if (owner >= 0 && owner != device.index)
        TRY(checked(GPU(DeviceCanAccessPeer)(&peer, device.index, owner), "asking for peer access",
                    why));
    if (!peer)
        return REFUSE(why, "%s: device %d cannot reach the memory of device %d", name, device.index,
                      owner);
    return ISODROP_OK;
}

vendor::Error launch_plan(const target &target, const plan &plan) {
    const Family family = family_of(operations[plan.op]);
    return family == Family::generate ? launch_family<Family::generate>(target, plan)
           : family == Family::apply  ? launch_family<Family::apply>(target, plan)
           : family == Family::map    ? launch_family<Family::map>(target, plan)
           : family == Family::sample ? launch_family<Family::sample>(target, plan)
                                      : launch_family<Family::choose>(target, plan);
}

isodrop_status run(const target *target, const plan *plan, failure *why) {
    return on_device(target, why, [&] {
        for (int operand = 0; operand < TENSORS; operand++)
            TRY(check_reach(target, plan->data[operand], plan->names[operand], why));
        TRY(check_reach(target, plan->device_key, "draw: device_key", why));
        for (int axis = 0; axis < plan->rank; axis++)
            TRY(check_reach(target, plan->axes[axis].ids, "draw: ids", why));
        return checked(launch_plan(*target, *plan), "launching", why);
    });
}

isodrop_status advance(const target *target, isodrop_key *generator, uint64_t count,
                       isodrop_key *saved, failure *why) {
    return on_device(target, why, [&] {
        TRY(check_reach(target, generator, "generator", why));
        TRY(check_reach(target, saved, "saved", why));
        void *arguments[] = {&generator, &count, &saved};
        const auto *kernel = reinterpret_cast<const void *>(advance_kernel);
        return checked(vendor::launch(*target, kernel, 1, 1, arguments), "launching", why);
    });
}

isodrop_status wait(const target *target, failure *why) {
    return checked(GPU(StreamSynchronize)(vendor::stream_of(*target)), "waiting for the stream",
                   why);
}

isodrop_status synchronize(const target *target, failure *why) {
    return on_device(target, why, [&] { return wait(target, why); });
}

isodrop_status allocate(const target *target, size_t bytes, void **memory, failure *why) {
    return on_device(target, why, [&] {
        const vendor::Error error = GPU(Malloc)(memory, bytes);
        if (error == GPU(ErrorMemoryAllocation))
            return FAIL(why, ISODROP_ERROR_MEMORY, "bytes: cannot allocate %zu: out of memory (%s)",
                        bytes, take_reason(error));
        return checked(error, "allocating", why);
    });
}

isodrop_status release(const target *target, void *memory, failure *why) {
    if (is_exiting)
        return ISODROP_OK;
    return on_device(target, why, [&] {
        TRY(wait(target, why));
        const vendor::Error error = GPU(Free)(memory);
        if (error == GPU(ErrorInvalidValue))
            return REFUSE(why, "memory: was not allocated by isodrop_alloc (%s)",
                          take_reason(error));
        return checked(error, "freeing", why);
    });
}

isodrop_status copy(const target *target, void *to, const void *from, size_t bytes, bool upload,
                    failure *why) {
    return on_device(target, why, [&] {
        TRY(check_reach(target, upload ? to : from, upload ? "to" : "from", why));
        TRY(checked(
            GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), vendor::stream_of(*target)),
            "copying", why));
        return wait(target, why);
    });
}

} // namespace

/* Not const, or clang would put a copy of it on the device too. */
backend isodrop_module = {BACKEND_ABI, count,    open,    run, advance,
                          synchronize, allocate, release, copy};
