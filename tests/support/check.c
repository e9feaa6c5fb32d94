#include "config.h"

#include "check.h"

#include "random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static unsigned char *host_memory(size_t bytes) {
    unsigned char *memory = malloc(bytes);
    if (!memory) {
        perror("no memory for a test case");
        exit(EXIT_FAILURE);
    }
    return memory;
}

static bool owns_memory(const test_case *c, int role) {
    return c->call.given[role] && c->operand[role].same_as == ROLE_NONE;
}

static size_t id_bytes(const test_case *c, int axis) {
    return (c->id_axes >> axis & 1) * (size_t)call_placed(&c->call)->shape[axis] * sizeof(int64_t);
}

static size_t key_bytes(const test_case *c) {
    return c->has_row_keys * (size_t)tensor_count(&c->call.tensor[ROLE_OUT]) * sizeof(isodrop_key);
}

case_image image_plan(const test_case *c) {
    case_image image = {.c = *c, .bytes = sizeof(isodrop_key) + IMAGE_GUARD};
    for (int role = 0; role < ROLE_COUNT; role++) {
        const case_operand *operand = &c->operand[role];
        if (owns_memory(c, role)) {
            const isodrop_tensor *tensor = &c->call.tensor[role];
            const tensor_span span = tensor_span_of(tensor);
            image.at[role] = (image.bytes + span.before + 63) / 64 * 64 +
                             (size_t)operand->shift * ref_size(tensor->dtype);
            image.bytes = image.at[role] - span.before + span.bytes + IMAGE_GUARD;
        } else if (c->call.given[role]) {
            image.at[role] = image.at[operand->same_as];
            image.c.call.tensor[role] = image.c.call.tensor[operand->same_as];
        }
    }
    for (int axis = 0; axis < ISODROP_MAX_RANK; axis++) {
        if (!(c->id_axes >> axis & 1))
            continue;
        /* Half of the lists are aligned to their elements only. */
        image.ids_at[axis] = (image.bytes + 63) / 64 * 64 + c->seed % 2 * sizeof(int64_t);
        image.bytes = image.ids_at[axis] + id_bytes(c, axis) + IMAGE_GUARD;
    }
    if (c->has_row_keys) {
        image.keys_at = (image.bytes + 63) / 64 * 64 + sizeof(uint64_t);
        image.bytes = image.keys_at + key_bytes(c) + IMAGE_GUARD;
    }
    return image;
}

api_call image_call(const case_image *image, void *base) {
    api_call call = image->c.call;
    for (int role = 0; role < ROLE_COUNT; role++)
        call.tensor[role].data = (char *)base + image->at[role];
    call.draw.device_key = image->c.has_device_key ? base : NULL;
    for (int axis = 0; axis < ISODROP_MAX_RANK; axis++)
        if (image->c.id_axes >> axis & 1)
            call.draw.ids[axis] = (const int64_t *)((char *)base + image->ids_at[axis]);
    if (image->c.has_row_keys)
        call.keys = (const isodrop_key *)((char *)base + image->keys_at);
    return call;
}

static void fill_input(const case_image *image, int role) {
    enum { PERIOD = 8191 }; /* longer inputs repeat, at a prime so that no stride can hide in it */
    const isodrop_tensor *tensor = &image->c.call.tensor[role];
    const case_operand *operand = &image->c.operand[role];
    const tensor_span span = tensor_span_of(tensor);
    const bool packed = tensor->dtype == ISODROP_BIT;
    const int dtype = packed ? ISODROP_U8 : tensor->dtype;
    const size_t size = ref_size(dtype), period = operand->values ? operand->value_count : PERIOD;
    unsigned char *start = image->before + image->at[role] - span.before;
    uint64_t state = image->c.seed * ROLE_COUNT + (uint64_t)role;
    for (size_t i = 0; i < period && i * size < span.bytes; i++) {
        uint64_t value;
        if (operand->values)
            value = operand->values[i];
        else if (role == ROLE_MASK && !packed)
            value = random_mask_value(&state, dtype);
        else if (call_is_sampler(image->c.call.op))
            value = random_parameter(&state, parameter_kind_of(image->c.call.op, role), dtype);
        else
            value = random_value(&state, dtype);
        ref_store(dtype, start, (int64_t)i, value);
    }
    for (size_t done = period * size; done < span.bytes; done *= 2)
        memcpy(start + done, start, done < span.bytes - done ? done : span.bytes - done);
}

static void fill_ids(const case_image *image, int axis) {
    const test_case *c = &image->c;
    int64_t *ids = (int64_t *)(image->before + image->ids_at[axis]);
    uint64_t state = ~c->seed * ISODROP_MAX_RANK + (uint64_t)axis;
    const isodrop_tensor *placed = call_placed(&c->call);
    const isodrop_draw *draw = &c->call.draw;
    random_ids(&state, ids, placed->shape[axis]);
    if (c->call.op != OP_CATEGORICAL || axis != placed->rank - 1)
        return;
    for (int64_t k = 0; k < placed->shape[axis]; k++) /* a choice lies within the global row */
        ids[k] =
            (int64_t)((uint64_t)ids[k] % (uint64_t)draw->global_shape[axis]) - draw->origin[axis];
}

static void fill_keys(const case_image *image) {
    isodrop_key *keys = (isodrop_key *)(image->before + image->keys_at);
    uint64_t state = image->c.seed;
    for (size_t row = 0; row < key_bytes(&image->c) / sizeof *keys; row++)
        keys[row] = random_key(&state, 100);
}

case_image image_make(const test_case *c) {
    case_image image = image_plan(c);
    image.before = host_memory(image.bytes);
    image.expected = host_memory(image.bytes);
    memset(image.before, IMAGE_BLANK, image.bytes);
    memcpy(image.before, &c->device_key, sizeof c->device_key);
    for (int role = 0; role < ROLE_COUNT; role++)
        if (owns_memory(c, role) && !call_writes(&c->call, role))
            fill_input(&image, role);
    for (int axis = 0; axis < ISODROP_MAX_RANK; axis++)
        if (c->id_axes >> axis & 1)
            fill_ids(&image, axis);
    fill_keys(&image);
    memcpy(image.expected, image.before, image.bytes);
    const api_call call = image_call(&image, image.expected);
    if (!call_has_bad_rows(&call))
        call_reference(&call);
    return image;
}

void image_free(case_image *image) {
    free(image->before);
    free(image->expected);
    image->before = image->expected = NULL;
}

static uint64_t element_of(const case_image *image, const unsigned char *memory, int role,
                           int64_t e) {
    return ref_load(image->c.call.tensor[role].dtype, memory + image->at[role],
                    call_site_of(&image->c.call, e).place[role]);
}

uint64_t image_expected(const case_image *image, int role, int64_t e) {
    return element_of(image, image->expected, role, e);
}

static void print_wrong_elements(const case_image *image, const unsigned char *found, int role) {
    enum { SHOWN = 3 };
    const api_call *call = &image->c.call;
    const int64_t count = tensor_count(&call->tensor[role]);
    int64_t wrong = 0, last = 0;
    for (int64_t e = 0; e < count; e++) {
        const uint64_t got = element_of(image, found, role, e);
        const uint64_t expected = image_expected(image, role, e);
        if (got == expected)
            continue;
        last = e;
        if (wrong++ >= SHOWN)
            continue;
        fprintf(stderr, "  %s[%" PRId64 "] is %#" PRIx64 ", not %#" PRIx64,
                call_parameter(call->op, role), e, got, expected);
        for (int input = 0; input < ROLE_COUNT; input++)
            if (call->given[input] && !call_writes(call, input))
                fprintf(stderr, "; %s %#" PRIx64, call_parameter(call->op, input),
                        element_of(image, image->before, input, e));
        fputs("\n", stderr);
    }
    if (wrong)
        fprintf(stderr, "  %" PRId64 " of %" PRId64 " are wrong, the last at %" PRId64 "\n", wrong,
                count, last);
}

bool image_matches(const case_image *image, const unsigned char *found) {
    if (memcmp(found, image->expected, image->bytes) == 0)
        return true;
    size_t first = 0;
    while (found[first] == image->expected[first])
        first++;
    fprintf(stderr, "byte %#zx of the image is %#x, not %#x (it began as %#x)\n", first,
            found[first], image->expected[first], image->before[first]);
    for (int role = 0; role < ROLE_COUNT; role++)
        if (call_writes(&image->c.call, role))
            print_wrong_elements(image, found, role);
    return false;
}

/* ---- Running ---- */

static isodrop_status invoke(test_target *target, const case_image *image, const api_call *call) {
    if (!call_has_bad_rows(call))
        return (image->c.invoke ? image->c.invoke : call_invoke)(target->context, call);
    if (call_invoke(target->context, call) == ISODROP_ERROR_ARGUMENT)
        return ISODROP_OK;
    fputs("a call with bad rows was not refused\n", stderr);
    return ISODROP_ERROR_ARGUMENT;
}

/* Memory with nothing mapped next to it. */
typedef struct fence {
    void *block;
    size_t mapped; /* 0 on a GPU */
    unsigned char *start;
} fence;

/* A page can touch only one end of most operands on the CPU, so `at_end` picks which. */
static isodrop_status fence_make(test_target *target, size_t bytes, bool at_end, fence *made) {
    if (target_is_gpu(target)) {
        const isodrop_status status = isodrop_alloc(target->context, bytes, &made->block);
        made->start = made->block;
        return status;
    }
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (bytes + page - 1) / page * page;
    void *block = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return ISODROP_ERROR_MEMORY;
    unsigned char *inside = (unsigned char *)block + page;
    *made = (fence){block, room + 2 * page, at_end ? inside + room - bytes : inside};
    return mprotect(inside, room, PROT_READ | PROT_WRITE) == 0 ? ISODROP_OK : ISODROP_ERROR_MEMORY;
}

static void fence_free(test_target *target, const fence *made) {
    if (made->mapped)
        munmap(made->block, made->mapped);
    else if (made->block)
        isodrop_free(target->context, made->block);
}

/* The lists are the ids of each axis, and then the row keys. */
static isodrop_status invoke_with_fenced_lists(test_target *target, const case_image *image,
                                               api_call *call) {
    enum { KEYS = ISODROP_MAX_RANK };
    fence fences[KEYS + 1] = {0};
    isodrop_status status = ISODROP_OK;
    for (int list = 0; list <= KEYS && !status; list++) {
        const size_t bytes = list == KEYS ? key_bytes(&image->c) : id_bytes(&image->c, list);
        const size_t at = list == KEYS ? image->keys_at : image->ids_at[list];
        if (bytes == 0)
            continue;
        status = fence_make(target, bytes, image->c.seed % 4 != 0, &fences[list]);
        if (list == KEYS)
            call->keys = (const isodrop_key *)fences[list].start;
        else
            call->draw.ids[list] = (const int64_t *)fences[list].start;
        if (!status)
            status = isodrop_upload(target->context, fences[list].start, image->before + at, bytes);
    }
    if (!status)
        status = invoke(target, image, call);
    for (int list = 0; list <= KEYS; list++)
        fence_free(target, &fences[list]);
    return status;
}

/* Moves each operand behind a fence for the call, and then into `found`. */
static isodrop_status run_fenced(test_target *target, const case_image *image, api_call *call,
                                 unsigned char *found) {
    fence fences[ROLE_COUNT] = {0};
    tensor_span spans[ROLE_COUNT] = {0};
    isodrop_status status = ISODROP_OK;
    memcpy(found, image->before, image->bytes);
    for (int role = 0; role < ROLE_COUNT && !status; role++) {
        if (owns_memory(&image->c, role))
            spans[role] = tensor_span_of(&call->tensor[role]);
        else if (call->given[role])
            call->tensor[role] = call->tensor[image->c.operand[role].same_as];
        if (spans[role].bytes == 0)
            continue;
        status = fence_make(target, spans[role].bytes, image->c.seed % 4 != 0, &fences[role]);
        if (status)
            break;
        call->tensor[role].data = fences[role].start + spans[role].before;
        status = isodrop_upload(target->context, fences[role].start,
                                found + image->at[role] - spans[role].before, spans[role].bytes);
    }
    if (!status)
        status = invoke_with_fenced_lists(target, image, call);
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (!status && fences[role].block)
            status = isodrop_download(target->context, found + image->at[role] - spans[role].before,
                                      fences[role].start, spans[role].bytes);
        fence_free(target, &fences[role]);
    }
    return status;
}

static isodrop_status run(test_target *target, const case_image *image, api_call *call,
                          unsigned char *found) {
    isodrop_status status =
        isodrop_upload(target->context, target->arena, image->before, image->bytes);
    if (status)
        return status;
    if (image->c.fenced)
        return run_fenced(target, image, call, found);
    status = invoke(target, image, call);
    return status ? status : isodrop_download(target->context, found, target->arena, image->bytes);
}

bool image_check(test_target *target, const case_image *image) {
    if (!target_arena(target, image->bytes)) {
        fprintf(stderr, "%s: %s\n", target->name, isodrop_last_error());
        return false;
    }
    api_call call = image_call(image, target->arena);
    unsigned char *found = host_memory(image->bytes);
    const isodrop_status status = run(target, image, &call, found);
    if (status)
        fprintf(stderr, "status %d: %s\n", (int)status, isodrop_last_error());
    const bool right = !status && image_matches(image, found);
    free(found);
    if (!right) {
        const isodrop_key *key = &image->c.device_key;
        fprintf(stderr, "  on %s, image at %p, input seed %" PRIu64 "%s\n", target->name,
                target->arena, image->c.seed, image->c.fenced ? ", fenced" : "");
        call_print(&call);
        if (image->c.has_device_key)
            fprintf(stderr, "  *device_key: {%#" PRIx64 ", %#" PRIx64 ", %#" PRIx64 "}\n",
                    key->seed, key->subsequence, key->offset);
    }
    return right;
}

bool check_case(test_target *target, const test_case *c) {
    case_image image = image_make(c);
    const bool right = image_check(target, &image);
    image_free(&image);
    return right;
}
