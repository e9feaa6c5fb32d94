/* Finds everything on this machine that can run an operation. */
#define _POSIX_C_SOURCE 200809L
#include "tool.h"

#include <stdio.h>
#include <stdlib.h>

static void open_and_visit(device *found, int index, void (*visit)(const device *, void *),
                           void *state) {
    found->status = isodrop_open(found->backend, index, &found->context);
    visit(found, state);
    isodrop_close(found->context);
}

void visit_devices(void (*visit)(const device *, void *state), void *state) {
    static const char *const instruction_sets[] = {"portable", "avx2", "avx512", "avx512-intel",
                                                   "neon"};
    for (size_t i = 0; i < sizeof instruction_sets / sizeof instruction_sets[0]; i++) {
        device cpu = {.backend = ISODROP_CPU};
        snprintf(cpu.label, sizeof cpu.label, "cpu %s", instruction_sets[i]);
        setenv("ISODROP_CPU_ISA", instruction_sets[i], 1);
        open_and_visit(&cpu, 0, visit, state);
    }

    for (isodrop_backend backend = ISODROP_CUDA; backend <= ISODROP_HIP; backend++) {
        const char *name = isodrop_backend_name(backend);
        const int count = isodrop_device_count(backend);
        if (count == 0) {
            device none = {.backend = backend, .status = ISODROP_ERROR_UNAVAILABLE};
            snprintf(none.label, sizeof none.label, "%s", name);
            visit(&none, state);
        }
        for (int index = 0; index < count; index++) {
            device gpu = {.backend = backend};
            snprintf(gpu.label, sizeof gpu.label, "%s %d", name, index);
            open_and_visit(&gpu, index, visit, state);
        }
    }
}

void print_device(const device *shown, const char *verdict, const char *detail) {
    printf("%-16s %-8s %s\n", shown->label, verdict, detail);
    fflush(stdout); /* a broken driver may end the process at the next device */
}
