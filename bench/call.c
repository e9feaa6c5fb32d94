#include "call.h"
#include "failure.h"

enum { LINE = 64, PAGE = 4096 };
/* A row has about this many runs at most, so further slots would only cost memory. */
enum { MAX_SLOTS = 256 };

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static size_t bytes_of(int type, int64_t elements) {
    return ((size_t)elements * type_bits(type) + 7) / 8;
}

static void release(machine *on, int buffer) {
    isodrop_free(on->context, on->buffers[buffer].data);
    on->buffers[buffer].data = NULL;
    on->buffers[buffer].bytes = 0;
}

void release_buffers(machine *on) {
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        release(on, buffer);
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

/* Gives a dense tensor its strides. Returns the elements that it spans, and where element 0 is. */
static int64_t arrange(isodrop_tensor *t, const layout *how, axis_order order, size_t *start) {
    int64_t first = how->shift;
    if (order == CHANNELS_LAST) {
        t->strides[1] = 1;
        t->strides[2] = t->shape[1] * t->shape[3];
        t->strides[3] = t->shape[1];
    } else if (how->pitch) {
        t->strides[0] = how->pitch;
    }
    const int64_t span = t->shape[0] * t->strides[0];
    if (order == TRANSPOSED) {
        t->strides[0] = 1;
        t->strides[1] = t->shape[0];
    } else if (order == REVERSED) {
        t->strides[0] = -1;
        first += span - 1;
    }
    *start = bytes_of(t->dtype, first);
    return how->shift + span;
}

static isodrop_tensor dense_tensor(const layout *how, int type, int64_t *elements) {
    int64_t shape[4], inner = 1;
    int rank = 1;
    for (; rank < 4 && how->inner[rank - 1]; rank++) {
        shape[rank] = how->inner[rank - 1];
        inner *= shape[rank];
    }
    shape[0] = *elements > inner ? *elements / inner : 1;
    *elements = shape[0] * inner;
    return isodrop_dense(NULL, type, rank, shape);
}

static bool choose_draw(call *c) {
    const layout *how = &c->what->layout;
    c->draw = isodrop_at(0x243f6a8885a308d3, 7, how->offset);
    c->draw.shared_axes = how->shared_axes;
    c->whole_key = c->draw.key;
    if (how->shards) {
        c->draw.global_shape[0] = c->y.shape[0];
        c->draw.global_shape[1] = c->y.shape[1] * how->shards;
        c->draw.origin[1] = c->y.shape[1];
    }
    if (!how->device_key)
        return true;
    const isodrop_key added = {1, 2, 4096};
    c->whole_key.seed += added.seed;
    c->whole_key.subsequence += added.subsequence;
    c->whole_key.offset += added.offset;
    if (!reserve(c->on, BUFFER_KEY, sizeof added))
        return false;
    void *key = c->on->buffers[BUFFER_KEY].data;
    c->draw.device_key = key;
    return succeeded(isodrop_upload(c->on->context, key, &added, sizeof added));
}

static bool reserve_slots(call *c, size_t span_bytes, bool rotate) {
    const size_t streams = 1 + (c->x.dtype != 0) + (c->residual.dtype != 0);
    c->bytes = streams * bytes_of(c->y.dtype, c->elements) + bytes_of(c->mask.dtype, c->elements);
    c->plain.bytes = round_up(c->bytes / streams, LINE);
    c->slot_bytes = round_up(span_bytes > c->plain.bytes ? span_bytes : c->plain.bytes, PAGE);
    c->slots = rotate ? round_up(c->on->rotation_bytes, c->bytes) / c->bytes : 1;
    c->slots = c->slots < MAX_SLOTS ? c->slots : MAX_SLOTS;
    const size_t all = c->slots * c->slot_bytes;
    return reserve(c->on, BUFFER_Y, all) && (!c->x.dtype || reserve(c->on, BUFFER_X, all)) &&
           (!c->residual.dtype || reserve(c->on, BUFFER_RESIDUAL, all)) &&
           (!c->mask.dtype || reserve(c->on, BUFFER_MASK, c->slots * c->mask_slot_bytes));
}

static bool store_masks(call *c) {
    for (size_t slot = 0; slot < c->slots; slot++) {
        call_advance(c);
        if (!succeeded(isodrop_mask(c->on->context, &c->draw, DROP_SHARE, &c->mask)))
            return false;
    }
    return true;
}

bool call_prepare(call *c, machine *on, const bench_case *what, int type, int64_t elements,
                  bool rotate) {
    const operation op = what->operation;
    const isodrop_tensor dense = dense_tensor(&what->layout, type, &elements);
    *c = (call){.on = on, .what = what, .elements = elements, .y = dense};
    const int64_t span = arrange(&c->y, &what->layout, what->layout.y, &c->y_start);
    if (op < FILL) {
        c->x = dense;
        arrange(&c->x, &what->layout, what->layout.x, &c->x_start);
    }
    if (op == BIAS_DROPOUT_ADD) {
        c->residual = dense;
        c->bias = isodrop_vector(NULL, type, dense.shape[dense.rank - 1]);
    }
    if (what->mask) {
        c->mask = dense;
        c->mask.dtype = what->mask;
        c->mask_slot_bytes = round_up(bytes_of(what->mask, elements), PAGE);
    }
    return choose_draw(c) && reserve_slots(c, bytes_of(type, span), rotate) &&
           (op != BACKWARD_MASKED || store_masks(c));
}

/* Some allocators align to a line only, and then the two streams of a copy meet pages unevenly. */
static char *slot_in(const call *c, int buffer, size_t slot_bytes) {
    char *data = c->on->buffers[buffer].data;
    return data + -(uintptr_t)data % PAGE + c->next_slot * slot_bytes;
}

void call_advance(call *c) {
    c->plain.out = slot_in(c, BUFFER_Y, c->slot_bytes);
    c->y.data = (char *)c->plain.out + c->y_start;
    if (c->x.dtype) {
        char *x = slot_in(c, BUFFER_X, c->slot_bytes);
        c->plain.a = x;
        c->x.data = x + c->x_start;
    }
    if (c->residual.dtype) {
        c->plain.b = c->residual.data = slot_in(c, BUFFER_RESIDUAL, c->slot_bytes);
        c->bias.data = slot_in(c, BUFFER_RESIDUAL, 0);
    }
    if (c->mask.dtype)
        c->mask.data = slot_in(c, BUFFER_MASK, c->mask_slot_bytes);
    if (++c->next_slot == c->slots)
        c->next_slot = 0;
}

int64_t integer_bound(int type) {
    return type == ISODROP_I64 ? 1000000000000 : 1000;
}

static isodrop_status dispatch(const call *c) {
    isodrop_context *context = c->on->context;
    const isodrop_tensor *x = &c->x, *y = &c->y, *mask = c->mask.dtype ? &c->mask : NULL;
    const isodrop_draw *draw = &c->draw;
    switch (c->what->operation) {
    case TRAIN:
        return isodrop_dropout_train(context, draw, DROP_SHARE, 0, x, y, mask);
    case BACKWARD:
        return isodrop_dropout_backward(context, draw, DROP_SHARE, 0, x, y);
    case BACKWARD_MASKED:
        return isodrop_dropout_backward_masked(context, DROP_SHARE, 0, mask, x, y);
    case CLASSIC_TEST:
        return isodrop_dropout_test(context, DROP_SHARE, ISODROP_CLASSIC, x, y);
    case BIAS_DROPOUT_ADD:
        return isodrop_bias_dropout_add(context, draw, DROP_SHARE, 0, x, &c->bias, &c->residual, y,
                                        mask);
    case THRESHOLD:
        return isodrop_threshold(context, CUT, LOW, HIGH, x, y);
    case FILL:
        return isodrop_fill(context, HIGH, y);
    case UNIFORM:
        return isodrop_uniform(context, draw, 0, 1, y);
    case UNIFORM_INT:
        return isodrop_uniform_int(context, draw, 0, integer_bound(y->dtype), y);
    case BITS:
        return isodrop_bits(context, draw, y);
    case MASK:
        break;
    }
    return isodrop_mask(context, draw, DROP_SHARE, y);
}

bool call_isodrop(const call *c) {
    return succeeded(dispatch(c));
}
