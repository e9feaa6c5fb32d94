#include "job.h"
#include "failure.h"

#include <stdlib.h>

enum { LINE = 64, PAGE = 4096 };
/* A row has about this many runs at most, so further slots would only cost memory. */
enum { MAX_SLOTS = 256 };

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static void release(machine *on, int buffer) {
    isodrop_free(on->context, on->buffers[buffer].data);
    on->buffers[buffer].data = NULL;
    on->buffers[buffer].bytes = 0;
}

void release_buffers(machine *on) {
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        release(on, buffer);
    free(on->host_ids);
    on->host_ids = NULL;
}

bool reserve(machine *on, int buffer, size_t bytes) {
    if (bytes <= on->buffers[buffer].bytes)
        return true;
    release(on, buffer);
    bytes = round_up(bytes + bytes / 7, PAGE); /* room for the pitches and masks of later rows */
    void *data = NULL;
    if (!succeeded(isodrop_alloc(on->context, bytes + PAGE, &data)))
        return false;
    on->buffers[buffer].data = data;
    on->buffers[buffer].bytes = bytes;
    return on->randomize(data, bytes);
}

static call_layout layout_of(const layout *how, int64_t elements) {
    call_layout made = {.rank = 1, .out = how->out, .in = how->in, .shared_axes = how->shared_axes};
    int64_t inner = 1;
    for (; made.rank < 4 && how->inner[made.rank - 1]; made.rank++)
        inner *= made.shape[made.rank] = how->inner[made.rank - 1];
    made.shape[0] = elements > inner ? elements / inner : 1;
    if (how->shards || how->ids) {
        made.global_shape[0] = made.shape[0] * (how->ids ? 4 : 1);
        made.global_shape[1] = made.shape[1] * (how->shards ? how->shards : 1);
        made.origin[1] = how->shards ? made.shape[1] : 0;
    }
    return made;
}

/* Returns the copy in the machine's memory, or NULL. */
static const void *upload(machine *on, int buffer, const void *from, size_t bytes) {
    const bool ok = reserve(on, buffer, bytes) &&
                    succeeded(isodrop_upload(on->context, on->buffers[buffer].data, from, bytes));
    return ok ? on->buffers[buffer].data : NULL;
}

static bool add_device_key(job *j) {
    const isodrop_key added = {1, 2, 4096};
    j->whole_key.seed += added.seed;
    j->whole_key.subsequence += added.subsequence;
    j->whole_key.offset += added.offset;
    j->call.draw.device_key = upload(j->on, BUFFER_KEY, &added, sizeof added);
    return j->call.draw.device_key != NULL;
}

static bool add_ids(job *j) {
    enum { PRIME = 1000003 };
    const int64_t rows = job_out(j)->shape[0];
    const size_t bytes = (size_t)rows * sizeof(int64_t);
    free(j->on->host_ids);
    int64_t *ids = j->on->host_ids = malloc(bytes);
    if (!ids)
        return fail("no memory for the ids");
    for (int64_t row = 0; row < rows; row++)
        ids[row] = row * PRIME % j->call.draw.global_shape[0];
    j->call.draw.ids[0] = upload(j->on, BUFFER_IDS, ids, bytes);
    return j->call.draw.ids[0] != NULL;
}

/* A bias stays in the cache, so its bytes do not count. A mask's bytes do. But the plain move has
 * no buffer for a mask, so it spreads the total evenly over the other tensors' buffers. */
static void count_bytes(job *j) {
    const size_t streams = 1 + j->call.given[ROLE_X] + j->call.given[ROLE_B];
    for (int role = 0; role < ROLE_COUNT; role++)
        if (j->call.given[role] && role != ROLE_A)
            j->bytes += ((size_t)j->elements * type_bits(j->call.tensor[role].dtype) + 7) / 8;
    j->plain.bytes = round_up(j->bytes / streams, LINE);
}

static bool reserve_slots(job *j, bool rotate) {
    j->slots = rotate ? round_up(j->on->rotation_bytes, j->bytes) / j->bytes : 1;
    j->slots = j->slots < MAX_SLOTS ? j->slots : MAX_SLOTS;
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (!j->call.given[role])
            continue;
        const tensor_span span = tensor_span_of(&j->call.tensor[role]);
        const size_t shift = j->what->layout->shift * type_size(j->call.tensor[role].dtype);
        size_t bytes = shift + span.bytes;
        if (role != ROLE_A && role != ROLE_MASK && bytes < j->plain.bytes)
            bytes = j->plain.bytes;
        j->start[role] = shift + span.before;
        j->slot_bytes[role] = role == ROLE_A ? 0 : round_up(bytes, PAGE);
        if (!reserve(j->on, role, (j->slots - 1) * j->slot_bytes[role] + bytes))
            return false;
    }
    return true;
}

static bool store_masks(job *j) {
    for (size_t slot = 0; slot < j->slots; slot++) {
        job_advance(j);
        if (!succeeded(isodrop_mask(j->on->context, &j->call.draw, DROP_SHARE,
                                    &j->call.tensor[ROLE_MASK])))
            return false;
    }
    return true;
}

bool job_prepare(job *j, machine *on, const bench_case *what, int type, int64_t elements,
                 bool rotate) {
    const layout *how = what->layout;
    const call_layout where = layout_of(how, elements);
    *j = (job){.on = on, .what = what, .call = call_in_layout(&what->task->form, type, &where)};
    j->elements = tensor_count(job_out(j));
    j->call.p = DROP_SHARE;
    j->call.draw.key.offset = how->offset;
    j->whole_key = j->call.draw.key;
    count_bytes(j);
    return (!how->device_key || add_device_key(j)) && (!how->ids || add_ids(j)) &&
           reserve_slots(j, rotate) && (!call_needs(j->call.op, ROLE_MASK) || store_masks(j));
}

/* Slots start at page boundaries. Some allocators align only to a cache line, and the input and
 * output of a copy would then cross pages at different times. */
void job_advance(job *j) {
    char *slot[ROLE_COUNT] = {NULL};
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (!j->call.given[role])
            continue;
        char *data = j->on->buffers[role].data;
        slot[role] = data + -(uintptr_t)data % PAGE + j->next_slot * j->slot_bytes[role];
        j->call.tensor[role].data = slot[role] + j->start[role];
    }
    j->plain = (plain_move){slot[ROLE_OUT], slot[ROLE_X], slot[ROLE_B], j->plain.bytes};
    if (++j->next_slot == j->slots)
        j->next_slot = 0;
}

bool job_isodrop(const job *j) {
    return succeeded(call_invoke(j->on->context, &j->call));
}
