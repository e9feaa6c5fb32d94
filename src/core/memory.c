/* The calls that handle a backend's memory without tensors. */
#include "config.h"

#include "core.h"

static isodrop_status allocate(isodrop_context *context, size_t bytes, void **memory,
                               failure *why) {
    void *made = NULL;
    TRY(check_given(context, "context", why));
    TRY(check_given(memory, "memory", why));
    if (bytes > PTRDIFF_MAX)
        return FAIL(why, ISODROP_ERROR_MEMORY, "bytes: cannot allocate %zu: out of memory", bytes);
    if (bytes)
        TRY(context->backend->alloc(&context->target, bytes, &made, why));
    *memory = made;
    return ISODROP_OK;
}

isodrop_status isodrop_alloc(isodrop_context *context, size_t bytes, void **memory) {
    failure why;
    return isodrop_report(__func__, allocate(context, bytes, memory, &why), &why);
}

static isodrop_status release(isodrop_context *context, void *memory, failure *why) {
    TRY(check_given(context, "context", why));
    return memory ? context->backend->free(&context->target, memory, why) : ISODROP_OK;
}

isodrop_status isodrop_free(isodrop_context *context, void *memory) {
    failure why;
    return isodrop_report(__func__, release(context, memory, &why), &why);
}

static isodrop_status copy(isodrop_context *context, void *to, const void *from, size_t bytes,
                           bool upload, failure *why) {
    TRY(check_given(context, "context", why));
    if (!bytes)
        return ISODROP_OK;
    TRY(check_given(to, upload ? "to" : "to_host", why));
    TRY(check_given(from, upload ? "from_host" : "from", why));
    if (bytes > PTRDIFF_MAX)
        return REFUSE(why, "bytes: %zu overflows", bytes);
    return context->backend->copy(&context->target, to, from, bytes, upload, why);
}

isodrop_status isodrop_upload(isodrop_context *context, void *to, const void *from_host,
                              size_t bytes) {
    failure why;
    return isodrop_report(__func__, copy(context, to, from_host, bytes, true, &why), &why);
}

isodrop_status isodrop_download(isodrop_context *context, void *to_host, const void *from,
                                size_t bytes) {
    failure why;
    return isodrop_report(__func__, copy(context, to_host, from, bytes, false, &why), &why);
}

static isodrop_status advance(isodrop_context *context, isodrop_key *generator, uint64_t count,
                              isodrop_key *saved, failure *why) {
    TRY(check_given(context, "context", why));
    TRY(check_given(generator, "generator", why));
    TRY(isodrop_check_key(generator, "generator", why));
    TRY(isodrop_check_key(saved, "saved", why));
    if (saved && stride_size((uint64_t)(uintptr_t)saved - (uintptr_t)generator) < sizeof *saved)
        return REFUSE(why, "saved: overlaps generator");
    return context->backend->advance(&context->target, generator, count, saved, why);
}

isodrop_status isodrop_advance(isodrop_context *context, isodrop_key *generator,
                               uint64_t global_count, isodrop_key *saved) {
    failure why;
    return isodrop_report(__func__, advance(context, generator, global_count, saved, &why), &why);
}
