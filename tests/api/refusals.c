/* Bad input to the operations: each is refused, with its name and cause, and nothing is written. */
#include "../runner/suite.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A valid call in the target's memory, from which the tests make bad ones. */
typedef struct scene {
    test_target *target;
    case_image image;
    api_call call;
} scene;

static scene scene_open(test_target *target, const test_case *c) {
    scene s = {.target = target, .image = image_plan(c)};
    s.image.before = s.image.expected = malloc(s.image.bytes);
    assert_non_null(s.image.before);
    memset(s.image.before, IMAGE_BLANK, s.image.bytes);
    assert_non_null(target_arena(target, s.image.bytes));
    assert_ok(isodrop_upload(target->context, target->arena, s.image.before, s.image.bytes));
    s.call = image_call(&s.image, target->arena);
    return s;
}

/* Checks that none of the scene's calls wrote. */
static void scene_close(scene *s) {
    unsigned char *found = malloc(s->image.bytes);
    assert_non_null(found);
    assert_ok(isodrop_download(s->target->context, found, s->target->arena, s->image.bytes));
    const bool untouched = image_matches(&s->image, found);
    free(found);
    free(s->image.before);
    if (!untouched)
        call_print(&s->call);
    expect(untouched);
}

static void refuse_with(const scene *s, const api_call *call, const isodrop_draw *draw,
                        const char *argument, const char *cause) {
    const isodrop_status status = call_invoke_with(s->target->context, call, draw);
    const bool refused = was_refused(status, call_name(call->op), argument, cause);
    if (!refused)
        call_print(call);
    expect(refused);
}

static void refuse(const scene *s, const api_call *call, const char *argument, const char *cause) {
    refuse_with(s, call, &call->draw, argument, cause);
}

void expect_refusal(test_target *target, const test_case *c, const char *argument,
                    const char *cause) {
    scene s = scene_open(target, c);
    refuse(&s, &s.call, argument, cause);
    scene_close(&s);
}

enum { ROWS = 4, COLUMNS = 6 };

static void spoil_draw(const scene *s);

static void for_each_variant(test_target *target, void (*spoil)(const scene *s)) {
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        test_case c = case_variant(variant, 2, (const int64_t[]){ROWS, COLUMNS});
        if (c.call.op == OP_CATEGORICAL && spoil != spoil_draw)
            continue; /* its tensors differ in shape: see bad_categorical_calls */
        for (int role = 0; role < ROLE_COUNT; role++) /* room to move each about the others */
            c.operand[role].shift = 256;
        scene s = scene_open(target, &c);
        spoil(&s);
        scene_close(&s);
    }
}

/* Makes one change to `bad`, a copy of the scene's call, and expects it to be refused. */
#define SPOIL(s, change, argument, cause)                                                          \
    do {                                                                                           \
        api_call bad = (s)->call;                                                                  \
        change;                                                                                    \
        refuse(s, &bad, argument, cause);                                                          \
    } while (0)

static void spoil_scalars(const scene *s) {
    static const double shares[] = {-0.1, 1.5, -0x1p-1074, 1 + 0x1p-52, INFINITY, -INFINITY};
    const call_op op = s->call.op;
    expect(was_refused(call_invoke(NULL, &s->call), call_name(op), "context", "NULL"));
    if (call_has_p(op) && !(op == OP_BINOMIAL && s->call.given[ROLE_B])) {
        SPOIL(s, bad.p = NAN, "p", "NaN");
        for (size_t i = 0; i < LENGTH(shares); i++)
            SPOIL(s, bad.p = shares[i], "p", "[0, 1]");
    }
    for (int bit = 2; bit < 32 && call_has_flags(op); bit++)
        SPOIL(s, bad.flags |= 1U << bit, "flags", "unknown");
    if (op == OP_UNIFORM) {
        SPOIL(s, bad.lo = 1, "lo, hi", "reversed");
        SPOIL(s, bad.lo = NAN, "lo, hi", "finite");
        SPOIL(s, bad.hi = INFINITY, "lo, hi", "finite");
        SPOIL(s, (bad.lo = -1e308, bad.hi = 1e308), "lo, hi", "finite");
    }
    if (op == OP_UNIFORM && s->call.tensor[ROLE_OUT].dtype != ISODROP_F64)
        SPOIL(s, (bad.lo = 1 + 0x1p-30, bad.hi = 1 + 0x1p-29), "lo, hi", "no value");
    if (op != OP_UNIFORM_INT)
        return;
    int64_t least, most;
    ref_int_limits(s->call.tensor[ROLE_OUT].dtype, &least, &most);
    SPOIL(s, bad.int_hi = bad.int_lo, "lo, hi", "empty");
    SPOIL(s, bad.int_hi = INT64_MIN, "lo, hi", "empty");
    if (most != INT64_MAX) {
        SPOIL(s, bad.int_lo = least - 1, "lo, hi", "hold");
        SPOIL(s, bad.int_hi = most + 1, "lo, hi", "hold");
    }
}

static void spoil_truncation(const scene *s) {
    SPOIL(s, bad.std = 0, "std", "not positive");
    SPOIL(s, bad.lo = NAN, "lo, hi", "NaN");
    SPOIL(s, bad.hi = NAN, "lo, hi", "NaN");
    SPOIL(s, bad.lo = bad.hi + 1, "lo, hi", "reversed");
    SPOIL(s, bad.lo = bad.hi, "lo, hi", "empty");
    SPOIL(s, bad.lo = bad.hi = INFINITY, "lo, hi", "empty");
    SPOIL(s, (bad.lo = bad.mean + 6.3 * bad.std, bad.hi = INFINITY), "lo, hi", "probability");
    SPOIL(s, (bad.lo = 0, bad.hi = 1e-11), "lo, hi", "probability");
    if (s->call.tensor[ROLE_OUT].dtype != ISODROP_F64)
        SPOIL(s, (bad.lo = 1 + 0x1p-26, bad.hi = 1 + 0x1p-24), "lo, hi", "no value");
    if (s->call.tensor[ROLE_OUT].dtype == ISODROP_F16)
        SPOIL(s, (bad.mean = bad.lo = 65505, bad.hi = INFINITY), "lo, hi", "no value");
}

static void spoil_distribution(const scene *s) {
    const call_op op = s->call.op;
    if (!call_has_mean(op))
        return;
    const double vast = s->call.tensor[ROLE_OUT].dtype == ISODROP_F64 ? INFINITY : 1e39;
    SPOIL(s, bad.mean = NAN, "mean", "NaN");
    SPOIL(s, bad.mean = vast, "mean", "finite");
    if (op == OP_EXPONENTIAL) {
        SPOIL(s, bad.mean = 0, "mean", "not positive");
        SPOIL(s, bad.mean = -0x1p-1074, "mean", "not positive");
        return;
    }
    SPOIL(s, bad.mean = -vast, "mean", "finite");
    SPOIL(s, bad.std = NAN, "std", "NaN");
    SPOIL(s, bad.std = vast, "std", "finite");
    SPOIL(s, bad.std = -0x1p-1074, "std", op == OP_TRUNCATED_NORMAL ? "not positive" : "negative");
    if (op == OP_TRUNCATED_NORMAL)
        spoil_truncation(s);
}

static void bad_scalars(test_target *target) {
    for_each_variant(target, spoil_distribution);
    for_each_variant(target, spoil_scalars);
}

static void spoil_tensor(const scene *s, int role) {
    const isodrop_tensor *good = &s->call.tensor[role];
    const char *name = call_parameter(s->call.op, role);
    const int last = good->rank - 1;
    if (call_needs(s->call.op, role))
        SPOIL(s, bad.given[role] = false, name, "NULL");
    SPOIL(s, bad.tensor[role].data = NULL, name, "NULL");
    SPOIL(s, bad.tensor[role].reserved = (uint64_t)1 << 63, name, "reserved");
    SPOIL(s, bad.tensor[role].rank = ISODROP_MAX_RANK + 1, name, "rank");
    SPOIL(s, bad.tensor[role].rank = -1, name, "rank");
    SPOIL(s, bad.tensor[role].shape[last] = -1, name, "negative");
    SPOIL(s, bad.tensor[role].shape[0] = INT64_MIN, name, "negative");
    static const int32_t unknown_types[] = {0, -1, ISODROP_BIT + 1, 33, INT32_MIN};
    for (size_t i = 0; i < LENGTH(unknown_types); i++)
        SPOIL(s, bad.tensor[role].dtype = unknown_types[i], name, "dtype");
    for (size_t bytes = 1; bytes < ref_size(good->dtype); bytes *= 2)
        SPOIL(s, bad.tensor[role].data = (char *)good->data + bytes, name, "aligned");

    if (good->dtype == ISODROP_BIT) {
        SPOIL(s, bad.tensor[role].strides[0] = 8, name, "dense");
        SPOIL(s, bad.tensor[role].strides[1] = -1, name, "dense");
        SPOIL(s, (bad.tensor[role].strides[0] = 1, bad.tensor[role].strides[1] = ROWS), name,
              "dense");
        return;
    }
    SPOIL(s, bad.tensor[role].strides[last] = INT64_MAX / 2, name, "overflow");
    SPOIL(s, bad.tensor[role].strides[last] = INT64_MIN, name, "overflow");
    if (ref_size(good->dtype) > 1) /* fits in elements, but not in bytes */
        SPOIL(s, bad.tensor[role].strides[last] = INT64_MAX / COLUMNS, name, "overflow");
}

/* Where two tensors disagree, either may be named. */
static void spoil_agreement(const scene *s, int role, int other) {
    char names[32];
    snprintf(names, sizeof names, "%s|%s", call_parameter(s->call.op, role),
             call_parameter(s->call.op, other));
    const isodrop_tensor *good = &s->call.tensor[role];
    const int last = good->rank - 1;
    const int out_type = s->call.tensor[other].dtype;
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BIT; dtype++)
        if (!call_takes_operand_type(s->call.op, role, dtype, out_type))
            SPOIL(s, bad.tensor[role].dtype = dtype, names, "dtype");
    SPOIL(s, bad.tensor[role].shape[last] = COLUMNS / 2, names, "shape");
    SPOIL(s, bad.tensor[role].shape[0] = 0, names, "shape");
    SPOIL(s,
          bad.tensor[role] = isodrop_dense(good->data, (isodrop_dtype)good->dtype, 3,
                                           (const int64_t[]){1, ROWS, COLUMNS}),
          names, "shape");
    if (call_broadcasts(s->call.op, role))
        return;
    SPOIL(s, bad.tensor[role].shape[0] = 1, names, "shape");
    SPOIL(s, bad.tensor[role] = isodrop_vector(good->data, (isodrop_dtype)good->dtype, COLUMNS),
          names, "shape");
}

static void spoil_tensors(const scene *s) {
    const call_op op = s->call.op;
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (s->call.given[role])
            spoil_tensor(s, role);
        if (s->call.given[role] && role != ROLE_OUT)
            spoil_agreement(s, role, ROLE_OUT);
    }
    const char *names = "out|x|y|dx|dy|mask";
    api_call all = s->call;
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BIT; dtype++) {
        for (int role = 0; role < ROLE_COUNT; role++)
            all.tensor[role].dtype = dtype;
        if (!call_takes_type(op, dtype))
            refuse(s, &all, names, "dtype");
    }
    all = s->call;
    for (int role = 0; role < ROLE_COUNT; role++) /* 2^64 elements, which wraps to none */
        all.tensor[role].shape[0] = all.tensor[role].shape[1] = (int64_t)1 << 32;
    refuse(s, &all, names, "overflow");
}

static void bad_tensors(test_target *target) {
    for_each_variant(target, spoil_tensors);
}

static void spoil_pair(const scene *s, int output, int other) {
    char names[32];
    snprintf(names, sizeof names, "%s|%s", call_parameter(s->call.op, output),
             call_parameter(s->call.op, other));
    const isodrop_tensor *mine = &s->call.tensor[output], *theirs = &s->call.tensor[other];
    const ptrdiff_t size = (ptrdiff_t)ref_size(mine->dtype);
    const ptrdiff_t own_bytes = (ptrdiff_t)tensor_span_of(mine).bytes;
    const ptrdiff_t last = ((ptrdiff_t)tensor_span_of(theirs).bytes - 1) / size * size;
    char *start = theirs->data;
    /* One element in common, at either end. */
    SPOIL(s, bad.tensor[output].data = start + size - own_bytes, names, "overlap");
    SPOIL(s, bad.tensor[output].data = start + last, names, "overlap");

    /* The same address, but not the same tensor, or not an input. */
    scene pair = *s;
    pair.call.tensor[output].data = start;
    if (mine->dtype != theirs->dtype || mine->rank != theirs->rank || call_writes(&s->call, other))
        refuse(&pair, &pair.call, names, "overlap");
    else
        SPOIL(&pair, (bad.tensor[output].strides[0] = 1, bad.tensor[output].strides[1] = ROWS),
              names, "overlap");
}

static void spoil_overlaps(const scene *s) {
    static const int64_t strides[][2] = {{0, 1}, {COLUMNS, 0},      {COLUMNS - 1, 1},
                                         {1, 1}, {1 - COLUMNS, -1}, {1, ROWS - 1}};
    for (int output = ROLE_MASK; output < ROLE_COUNT; output++) {
        if (!call_writes(&s->call, output))
            continue;
        for (size_t i = 0; i < LENGTH(strides) && s->call.tensor[output].dtype != ISODROP_BIT; i++)
            SPOIL(s, memcpy(bad.tensor[output].strides, strides[i], sizeof strides[i]),
                  call_parameter(s->call.op, output), "overlaps itself");
        for (int other = 0; other < output; other++)
            if (s->call.given[other])
                spoil_pair(s, output, other);
    }
}

static void overlapping_tensors(test_target *target) {
    for_each_variant(target, spoil_overlaps);
}

/* A draw from a later version of the header. */
typedef struct longer_draw {
    isodrop_draw draw;
    uint8_t tail[24];
} longer_draw;

static void spoil_draw(const scene *s) {
    if (!call_has_draw(s->call.op))
        return;
    refuse_with(s, &s->call, NULL, "draw", "NULL");
    SPOIL(s, bad.draw.size = 0, "draw", "size");
    SPOIL(s, bad.draw.size = 175, "draw", "size");
    for (size_t at = 0; at < 24; at += 23) {
        longer_draw longer = {s->call.draw, {0}};
        longer.draw.size = sizeof longer;
        longer.tail[at] = 1;
        refuse_with(s, &s->call, &longer.draw, "draw", "size");
    }
    SPOIL(s, bad.draw.shared_axes = 1 << 2, "draw", "shared_axes");
    SPOIL(s, bad.draw.shared_axes = 1U << 31, "draw", "shared_axes");
    SPOIL(s, bad.draw.origin[1] = 1, "draw", "origin");
    const bool rows = !s->call.keys; /* with row keys, every row counts as row 0 */
    SPOIL(s, bad.draw.count = (rows ? ROWS : 1) * COLUMNS - 1, "draw", "count");
    SPOIL(s, (bad.draw.shared_axes = 1, bad.draw.count = COLUMNS - 1), "draw", "count");
    SPOIL(s, bad.draw.device_key = (void *)((char *)s->target->arena + 4), "draw", "device_key");

    scene shard = *s;
    shard.call.draw.global_shape[0] = 10;
    shard.call.draw.global_shape[1] = 10;
    SPOIL(&shard, bad.draw.origin[0] = 10 - ROWS + 1, "draw", "global_shape");
    SPOIL(&shard, bad.draw.origin[1] = -1, "draw", "global_shape");
    SPOIL(&shard, bad.draw.origin[1] = INT64_MAX, "draw", "global_shape");
    SPOIL(&shard, (bad.draw.origin[1] = 9, bad.draw.shared_axes = 2), "draw", "global_shape");
    SPOIL(&shard, bad.draw.global_shape[1] = COLUMNS - 1, "draw", "global_shape");
    SPOIL(&shard, bad.draw.global_shape[0] = 0, "draw", "global_shape");
    SPOIL(&shard, bad.draw.global_shape[0] = INT64_MIN, "draw", "global_shape");
    SPOIL(&shard, bad.draw.global_shape[2] = 1, "draw", "beyond");
    SPOIL(&shard, bad.draw.origin[7] = 1, "draw", "beyond");
    const int64_t *ids = s->target->arena;
    SPOIL(s, bad.draw.ids[0] = ids, "draw", "global_shape");
    SPOIL(&shard, bad.draw.ids[2] = ids, "draw", "beyond");
    SPOIL(&shard, bad.draw.ids[7] = ids, "draw", "beyond");
    SPOIL(&shard, bad.draw.ids[1] = (const void *)((const char *)ids + 4), "draw", "aligned");
    SPOIL(&shard, (bad.draw.ids[0] = ids, bad.draw.global_shape[0] = 0), "draw", "global_shape");
    SPOIL(&shard, (bad.draw.ids[0] = ids, bad.draw.global_shape[0] = -1), "draw", "global_shape");
    SPOIL(&shard, (bad.draw.ids[0] = ids, bad.draw.origin[1] = 5), "draw", "global_shape");
    SPOIL(&shard, (bad.draw.ids[0] = ids, bad.draw.count = rows ? 99 : 9), "draw", "count");
    /* A size that ends among the ids would leave some of them unread. */
    SPOIL(&shard, (bad.draw.ids[0] = ids, bad.draw.size = sizeof bad.draw - 8), "draw", "size");
    SPOIL(&shard, bad.draw.count = rows ? 99 : 9, "draw", "count");
    if (rows)
        SPOIL(&shard, bad.draw.global_shape[0] = bad.draw.global_shape[1] = (int64_t)1 << 32,
              "draw", "overflow");
}

static void bad_draws(test_target *target) {
    for_each_variant(target, spoil_draw);
}

/* Sets one number of the scene's call to each of these in turn. */
#define SPOIL_WITH_EACH(s, field, argument, cause, ...)                                            \
    do {                                                                                           \
        const double numbers[] = {__VA_ARGS__};                                                    \
        for (size_t n = 0; n < LENGTH(numbers); n++)                                               \
            SPOIL(s, bad.field = numbers[n], argument, cause);                                     \
    } while (0)

static void spoil_sampler_numbers(const scene *s) {
    const call_op op = s->call.op;
    const bool wide = s->call.tensor[ROLE_OUT].dtype == ISODROP_F64;
    const double vast = wide ? INFINITY : 0x1.ffffffp127, tiny = wide ? 0 : 0x1p-150;
    if (op == OP_GAMMA || op == OP_BETA) {
        const char *first = op == OP_GAMMA ? "alpha" : "a",
                   *second = op == OP_GAMMA ? "scale" : "b";
        SPOIL_WITH_EACH(s, a, first, "", 0, -0.0, -1, tiny, vast, -INFINITY, NAN);
        SPOIL_WITH_EACH(s, b, second, "", 0, -0.0, -1, tiny, vast, -INFINITY, NAN);
    }
    if (op == OP_GAMMA)
        SPOIL(s, bad.b = wide ? 0x1p-1023 : 0x1p-127, "scale", "subnormal");
    if (op == OP_POISSON) { /* rust-random/rand#1312 hung on such rates */
        SPOIL_WITH_EACH(s, a, "rate", "[0, 2^51]", -0x1p-1074, 0x1p51 + 0.5, 3e38, INFINITY);
        SPOIL(s, bad.a = NAN, "rate", "NaN");
    }
    if (op == OP_BINOMIAL) {
        SPOIL(s, bad.count = -1, "count", "[0, 2^51]");
        SPOIL(s, bad.count = ((int64_t)1 << 51) + 1, "count", "[0, 2^51]");
        SPOIL(s, bad.count = INT64_MIN, "count", "[0, 2^51]");
        SPOIL_WITH_EACH(s, p, "p", "", -0x1p-1074, 1 + 0x1p-52, INFINITY, NAN);
    }
    if (op == OP_CATEGORICAL) {
        SPOIL_WITH_EACH(s, a, "temperature", "negative", -0x1p-1074, -1, -INFINITY);
        SPOIL_WITH_EACH(s, a, "temperature", "too small", 0x1p-1074, 0x1.7p-1024);
        SPOIL(s, bad.a = NAN, "temperature", "NaN");
    }
}

static void spoil_rows(const scene *s) {
    if (!call_has_rows(s->call.op))
        return;
    const bool chooses = s->call.op == OP_CATEGORICAL;
    const int placed = chooses ? ROLE_X : ROLE_OUT;
    SPOIL(s, bad.tensor[placed].rank = bad.tensor[ROLE_OUT].rank = 0, "logits|out", "rank 0");
    SPOIL(s, bad.draw.shared_axes = 2, "draw", "last axis");
    if (s->call.tensor[ROLE_OUT].dtype == ISODROP_I32)
        SPOIL(s, (bad.draw.global_shape[0] = ROWS, bad.draw.global_shape[1] = 0x80000001),
              "choices|out", "I32");
}

/* An empty call is refused too, so that a rank with an empty shard fails when the others do. */
static void bad_sampler_calls(test_target *target) {
    for (call_op op = 0; op < OP_COUNT; op++)
        for (int dtype = ISODROP_F32; dtype <= ISODROP_I64 && call_is_sampler(op); dtype++)
            for (int64_t rows = 0; rows <= ROWS && call_takes_type(op, dtype); rows += ROWS) {
                const test_case c = case_dense(op, dtype, 2, (const int64_t[]){rows, COLUMNS});
                scene s = scene_open(target, &c);
                spoil_sampler_numbers(&s);
                spoil_rows(&s);
                scene_close(&s);
            }
}

static void spoil_categorical_shapes(const scene *s, int role) {
    const char *name = call_parameter(OP_CATEGORICAL, role);
    const int out_type = s->call.tensor[ROLE_OUT].dtype;
    for (int dtype = ISODROP_F32; dtype <= ISODROP_BIT; dtype++)
        if (role == ROLE_OUT ? !call_takes_type(OP_CATEGORICAL, dtype)
                             : !call_takes_operand_type(OP_CATEGORICAL, role, dtype, out_type))
            SPOIL(s, bad.tensor[role].dtype = dtype, name, "dtype");
    const char *names = "logits|temperatures|choices|scores";
    SPOIL(s, bad.tensor[role].shape[0] = ROWS - 1, names, "shape");
    SPOIL(s, bad.tensor[role].shape[1] = 0, names, "shape");
    SPOIL(s, (bad.tensor[role].shape[bad.tensor[role].rank] = 1, bad.tensor[role].rank++), names,
          "shape");
    if (role == ROLE_A)
        return;
    SPOIL(s, bad.tensor[role].shape[0] = 1, names, "shape");
    SPOIL(s, bad.tensor[role].rank--, names, "shape");
}

/* Unlike other calls, this one never works in place. */
static void spoil_categorical_overlaps(const scene *s, int output) {
    const isodrop_tensor *mine = &s->call.tensor[output];
    const char *name = call_parameter(OP_CATEGORICAL, output);
    char *last = (char *)mine->data + tensor_span_of(mine).bytes - 8;
    SPOIL(s, bad.tensor[output].strides[0] = 0, name, "overlaps itself");
    SPOIL(s, bad.tensor[output].strides[0] = COLUMNS - 1, name, "overlaps itself");
    for (int other = 0; other < output; other++) {
        if (!s->call.given[other])
            continue;
        const isodrop_tensor *theirs = &s->call.tensor[other];
        char *their_last = (char *)theirs->data + tensor_span_of(theirs).bytes - 8;
        SPOIL(s, bad.tensor[output].data = theirs->data, "choices|scores", "overlaps");
        SPOIL(s, bad.tensor[output].data = their_last, "choices|scores", "overlaps");
        SPOIL(s, bad.tensor[other].data = last, "choices|scores", "overlaps");
    }
    SPOIL(s, bad.keys = (const void *)last, name, "overlaps row_keys");
    SPOIL(s, bad.tensor[output].data = (char *)(bad.keys + ROWS * COLUMNS) - 8, name,
          "overlaps row_keys");
    SPOIL(s, bad.draw.device_key = (const void *)last, name, "device_key");
    for (int axis = 0; axis < 3; axis++) {
        scene shard = *s;
        shard.call.keys = NULL; /* with them, only the last axis's ids are read */
        memcpy(shard.call.draw.global_shape, s->call.tensor[ROLE_X].shape, 3 * sizeof(int64_t));
        SPOIL(&shard, bad.draw.ids[axis] = (const void *)last, name, "ids");
    }
}

static void bad_categorical_calls(test_target *target) {
    for (int dtype = ISODROP_I32; dtype <= ISODROP_I64; dtype++) {
        test_case c = case_dense(OP_CATEGORICAL, dtype, 3, (const int64_t[]){ROWS, COLUMNS, 10});
        case_give(&c, ROLE_A, ISODROP_F64);
        case_give(&c, ROLE_MASK, ISODROP_F64);
        c.has_row_keys = true;
        for (int role = 0; role < ROLE_COUNT; role++) /* room to move each about the others */
            c.operand[role].shift = 512;
        scene s = scene_open(target, &c);
        expect(was_refused(call_invoke(NULL, &s.call), "isodrop_categorical", "context", "NULL"));
        SPOIL(&s, bad.keys = (const void *)((const char *)bad.keys + 4), "row_keys", "aligned");
        for (int role = 0; role < ROLE_COUNT; role++) {
            if (!s.call.given[role])
                continue;
            spoil_tensor(&s, role);
            spoil_categorical_shapes(&s, role);
            if (call_writes(&s.call, role))
                spoil_categorical_overlaps(&s, role);
        }
        scene_close(&s);
    }
}

static isodrop_status invoke_with_longer_draw(isodrop_context *context, const api_call *call) {
    longer_draw longer = {call->draw, {0}};
    longer.draw.size = sizeof longer;
    return call_invoke_with(context, call, &longer.draw);
}

static void draws_just_inside_the_limits(test_target *target) {
    test_case c = case_dense(OP_TRAIN, ISODROP_F32, 2, (const int64_t[]){ROWS, COLUMNS});
    c.invoke = invoke_with_longer_draw;
    c.call.draw.count = ROWS * COLUMNS;
    expect_case(target, &c);

    isodrop_draw *draw = &c.call.draw; /* the last corner of 2^64 - 1 positions */
    draw->global_shape[0] = ((int64_t)1 << 32) + 1;
    draw->global_shape[1] = ((int64_t)1 << 32) - 1;
    draw->origin[0] = draw->global_shape[0] - ROWS;
    draw->origin[1] = draw->global_shape[1] - COLUMNS;
    draw->count = UINT64_MAX;
    expect_case(target, &c);
}

/* Tensors that touch, and columns of one matrix that interleave, do not overlap. */
static void neighbours_are_not_refused(test_target *target) {
    const isodrop_tensor whole = constant_vector(target, ISODROP_F32, 32, 3);
    float *data = whole.data;
    const isodrop_tensor front = isodrop_vector(data, ISODROP_F32, 16);
    const isodrop_tensor back = isodrop_vector(data + 16, ISODROP_F32, 16);
    const isodrop_tensor left = isodrop_matrix(data, ISODROP_F32, 8, 2, 4);
    const isodrop_tensor right = isodrop_matrix(data + 2, ISODROP_F32, 8, 2, 4);
    assert_ok(isodrop_dropout_test(target->context, 0.5, ISODROP_CLASSIC, &front, &back));
    assert_ok(isodrop_dropout_test(target->context, 0.5, ISODROP_CLASSIC, &left, &right));
    const float *found = fetch(target, &whole);
    for (int i = 0; i < 32; i++)
        assert_true(found[i] == (i < 16 ? 3 : 1.5) / (i % 4 < 2 ? 1 : 2));
}

/* So that a rank with an empty shard fails when the others do. */
static void empty_tensors_are_still_checked(test_target *target) {
    test_case c = case_vector(OP_TRAIN, ISODROP_F32, 0);
    c.call.p = 2;
    expect_refusal(target, &c, "p", "[0, 1]");
    c.call.p = 0.5;
    c.call.draw.global_shape[0] = 10;
    c.call.draw.count = 9;
    expect_refusal(target, &c, "draw", "count");
}

static void bad_constructor_arguments(test_target *target) {
    static const int64_t shape[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, INT64_MAX, INT64_MAX, 7};
    void *data = device_blank(target, 64);
    const isodrop_tensor tensors[] = {
        isodrop_dense(data, ISODROP_F32, 2, NULL),      isodrop_dense(data, ISODROP_F32, 9, shape),
        isodrop_dense(data, ISODROP_F32, -1, shape),    isodrop_vector(data, ISODROP_F32, -1),
        isodrop_dense(data, ISODROP_F32, 3, shape + 9), isodrop_matrix(data, ISODROP_F32, 2, 3, 2)};
    for (size_t i = 0; i < LENGTH(tensors); i++)
        EXPECT_REFUSED("out", "", isodrop_fill, target->context, 1, &tensors[i]);
    assert_memory_equal(host_copy(target, data, 64), host_blank(64), 64);
}

static void bad_inclusive_ranges(test_target *target) {
    static const struct {
        isodrop_dtype dtype;
        int64_t first, last;
        const char *cause;
    } ranges[] = {{ISODROP_I64, 5, 4, "the range [5, 4] is empty"},
                  {ISODROP_I64, INT64_MAX, INT64_MIN, "empty"},
                  {ISODROP_U8, 0, 256, "U8 cannot hold the range [0, 256]"},
                  {ISODROP_U32, -1, 7, "hold"},
                  {ISODROP_I32, 0, (int64_t)INT32_MAX + 1, "hold"},
                  {ISODROP_I32, INT64_MIN, INT64_MAX, "hold"}};
    const isodrop_draw draw = isodrop_at(1, 2, 3);
    void *data = device_blank(target, 64);
    for (size_t i = 0; i < LENGTH(ranges); i++) {
        const isodrop_tensor out = isodrop_vector(data, ranges[i].dtype, 8);
        EXPECT_REFUSED("first, last", ranges[i].cause, isodrop_uniform_int_inclusive,
                       target->context, &draw, ranges[i].first, ranges[i].last, &out);
    }
    assert_memory_equal(host_copy(target, data, 64), host_blank(64), 64);
}

static void messages_quote_the_call_and_say_what_fits(test_target *target) {
    isodrop_context *context = target->context;
    const isodrop_draw draw = isodrop_at(1, 2, 3);
    const isodrop_tensor f32 = isodrop_vector(NULL, ISODROP_F32, 0);
    const isodrop_tensor f64 = isodrop_vector(NULL, ISODROP_F64, 0);
    EXPECT_REFUSED("p", "-0.1 is", isodrop_mask, context, &draw, -0.1, &f32);
    EXPECT_REFUSED("p", "1.0000000000000002 is", isodrop_mask, context, &draw, 1 + 0x1p-52, &f32);
    EXPECT_REFUSED("lo, hi", "[0.3, 0.1)", isodrop_uniform, context, &draw, 0.3, 0.1, &f32);
    EXPECT_REFUSED("out", "F32 does not fit the call; it must be I32 or U32", isodrop_bits, context,
                   &draw, &f32);
    EXPECT_REFUSED("x", "F32 does not fit y; it must be F64", isodrop_dropout_test, context, 0.5, 0,
                   &f32, &f64);
    EXPECT_REFUSED("mask", "F64 does not fit y; it must be F32, U8 or BIT", isodrop_dropout_train,
                   context, &draw, 0.5, 0, &f32, &f32, &f64);
}

/* Some GPUs reach ordinary host memory. The others must say so, and not fault. */
static void host_memory_is_reached_or_refused(test_target *target) {
    uint32_t *words = host_blank(4 * sizeof *words);
    const isodrop_draw draw = isodrop_at(1, 2, 3);
    const isodrop_tensor out = isodrop_vector(words, ISODROP_U32, 4);
    const isodrop_status status = isodrop_bits(target->context, &draw, &out);
    if (status != ISODROP_OK)
        expect(was_refused(status, "isodrop_bits", "out", ""));
    assert_ok(isodrop_synchronize(target->context));
    for (uint64_t i = 0; i < 4; i++)
        assert_int_equal(words[i], status ? IMAGE_BLANK * 0x01010101U : ref_word(draw.key, i, 0));
}

const test_entry refusal_tests[] = {
    TEST(draws_just_inside_the_limits, ON_BACKENDS),
    TEST(neighbours_are_not_refused, ON_BACKENDS),
    TEST(bad_scalars, ON_BACKENDS),
    TEST(bad_inclusive_ranges, ON_BACKENDS),
    TEST(bad_sampler_calls, ON_BACKENDS),
    TEST(bad_categorical_calls, ON_BACKENDS),
    TEST(bad_draws, ON_BACKENDS),
    TEST(overlapping_tensors, ON_BACKENDS),
    TEST(bad_tensors, ON_BACKENDS),
    TEST(empty_tensors_are_still_checked, ON_BACKENDS),
    TEST(bad_constructor_arguments, ON_BACKENDS),
    TEST(messages_quote_the_call_and_say_what_fits, ON_BACKENDS),
    TEST(host_memory_is_reached_or_refused, ON_GPU),
    {0},
};
