/* A stand-in for a GPU module that can only be opened. It is built with DEVICES of them, and an ABI
 * number that is AGE too low. With no DEVICES it is a library that is no module at all. */
#include "../../../src/core/backend.h"

#ifdef DEVICES
static isodrop_status count(int *devices, failure *why) {
    *devices = DEVICES;
    return *devices ? ISODROP_OK : FAIL(why, ISODROP_ERROR_UNAVAILABLE, "fake: no device");
}

static isodrop_status open_device(int device, target *target, failure *why) {
    int devices = 0;
    target->device = device;
    target->name = "fake";
    return count(&devices, why);
}

const backend isodrop_module = {.abi = BACKEND_ABI - AGE, .count = count, .open = open_device};
#endif
