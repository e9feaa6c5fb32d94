/* Choosing a backend, and the life of a context. */
#include "config.h"

#include "core.h"

#include <stdlib.h>
#include <string.h>

const char *isodrop_version(void) {
    return PACKAGE_VERSION;
}

const char *isodrop_backend_name(isodrop_backend backend) {
    static const char *const names[] = {"auto", "cpu", "cuda", "hip"};
    return (unsigned)backend <= ISODROP_HIP ? names[backend] : "unknown";
}

static isodrop_status find_backend(isodrop_backend kind, const backend **table, failure *why) {
    if (kind == ISODROP_CUDA || kind == ISODROP_HIP)
        return isodrop_load_module(kind, table, why);
    *table = &isodrop_cpu_backend;
    return kind == ISODROP_CPU ? ISODROP_OK : REFUSE(why, "backend: %d is unknown", (int)kind);
}

static isodrop_status open_named(isodrop_backend kind, int device, isodrop_context *context,
                                 failure *why) {
    *context = (isodrop_context){.kind = kind};
    TRY(find_backend(kind, &context->backend, why));
    return context->backend->open(device, &context->target, why);
}

/* A line for each GPU backend that ISODROP_AUTO passed over. */
typedef struct reasons {
    char text[2 * sizeof(failure)];
} reasons;

static void add_reason(reasons *passed, const char *line) {
    const size_t used = strlen(passed->text);
    (void)snprintf(passed->text + used, sizeof passed->text - used, "%s%s", used ? "\n" : "", line);
}

static isodrop_status open_auto(int device, isodrop_context *context, reasons *passed,
                                failure *why) {
    const char *wanted = getenv("ISODROP_BACKEND");
    if (wanted && *wanted && strcmp(wanted, "auto") != 0) {
        (void)snprintf(passed->text, sizeof passed->text, "ISODROP_BACKEND: is %s", wanted);
        for (isodrop_backend kind = ISODROP_CPU; kind <= ISODROP_HIP; kind++)
            if (strcmp(wanted, isodrop_backend_name(kind)) == 0)
                return open_named(kind, device, context, why);
        return REFUSE(why, "ISODROP_BACKEND: \"%s\" is not cpu, cuda or hip", wanted);
    }
    for (isodrop_backend kind = ISODROP_CUDA; kind <= ISODROP_HIP; kind++) {
        const isodrop_status status = open_named(kind, device, context, why);
        if (status != ISODROP_ERROR_UNAVAILABLE)
            return status;
        add_reason(passed, why->text);
    }
    return open_named(ISODROP_CPU, device, context, why);
}

static isodrop_status open_context(isodrop_backend kind, int device, isodrop_context **context,
                                   failure *why) {
    isodrop_context opened;
    reasons passed;
    passed.text[0] = '\0';
    TRY(check_given(context, "context", why));
    TRY(kind == ISODROP_AUTO ? open_auto(device, &opened, &passed, why)
                             : open_named(kind, device, &opened, why));
    const size_t text_bytes = strlen(passed.text) + 1;
    isodrop_context *kept = malloc(sizeof *kept + text_bytes);
    if (!kept)
        return FAIL(why, ISODROP_ERROR_MEMORY, "context: out of memory");
    *kept = opened;
    kept->auto_reason = memcpy(kept + 1, passed.text, text_bytes);
    *context = kept;
    return ISODROP_OK;
}

isodrop_status isodrop_open(isodrop_backend backend, int device, isodrop_context **context) {
    failure why;
    return isodrop_report(__func__, open_context(backend, device, context, &why), &why);
}

void isodrop_close(isodrop_context *context) {
    free(context);
}

static isodrop_status count_devices(isodrop_backend kind, int *devices, failure *why) {
    isodrop_context chosen;
    reasons passed = {""};
    TRY(kind == ISODROP_AUTO ? open_auto(-1, &chosen, &passed, why)
                             : find_backend(kind, &chosen.backend, why));
    return chosen.backend->count(devices, why);
}

int isodrop_device_count(isodrop_backend backend) {
    failure why;
    int devices = 0;
    const isodrop_status status = count_devices(backend, &devices, &why);
    return isodrop_report(__func__, status, &why) == ISODROP_OK ? devices : 0;
}

isodrop_backend isodrop_backend_of(const isodrop_context *context) {
    return context ? context->kind : ISODROP_AUTO;
}

int isodrop_device_of(const isodrop_context *context) {
    return context ? context->target.device : -1;
}

const char *isodrop_device_name(const isodrop_context *context) {
    return context ? context->target.name : "";
}

const char *isodrop_auto_reason(const isodrop_context *context) {
    return context ? context->auto_reason : "";
}

isodrop_status isodrop_set_stream(isodrop_context *context, void *stream) {
    failure why;
    TRY(isodrop_report(__func__, check_given(context, "context", &why), &why));
    context->target.stream = stream;
    return ISODROP_OK;
}

isodrop_status isodrop_set_threads(isodrop_context *context, int threads) {
    failure why;
    TRY(isodrop_report(__func__, check_given(context, "context", &why), &why));
    if (threads < 0)
        return isodrop_report(__func__, REFUSE(&why, "threads: %d is negative", threads), &why);
    context->target.threads = threads;
    return ISODROP_OK;
}

isodrop_status isodrop_synchronize(isodrop_context *context) {
    failure why;
    TRY(isodrop_report(__func__, check_given(context, "context", &why), &why));
    return isodrop_report(__func__, context->backend->synchronize(&context->target, &why), &why);
}
