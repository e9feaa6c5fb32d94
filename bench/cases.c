#include "cases.h"

#define LAST_AXIS_IS_CHANNELS .x = CHANNELS_LAST, .y = CHANNELS_LAST
#define IMAGES_56 .name = "channels-last-56", .inner = {256, 56, 56}, LAST_AXIS_IS_CHANNELS

const bench_case cases[] = {
    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "dense"}},
    {"uniform", UNIFORM, 0, FLOAT_TYPES, {.name = "dense"}},
    {"train-bit", TRAIN, ISODROP_BIT, FLOAT_TYPES, {.name = "dense"}},
    {"train-u8", TRAIN, ISODROP_U8, FLOAT_TYPES, {.name = "dense"}},
    {"backward", BACKWARD, 0, FLOAT_TYPES, {.name = "dense"}},
    {"backward-bit", BACKWARD_MASKED, ISODROP_BIT, FLOAT_TYPES, {.name = "dense"}},
    {"backward-u8", BACKWARD_MASKED, ISODROP_U8, FLOAT_TYPES, {.name = "dense"}},
    {"test-classic", CLASSIC_TEST, 0, FLOAT_TYPES, {.name = "dense"}},
    {"threshold", THRESHOLD, 0, FLOAT_TYPES, {.name = "dense"}},
    {"fill", FILL, 0, FLOAT_TYPES, {.name = "dense"}},
    {"bits", BITS, 0, TYPE(U32), {.name = "dense"}},
    {"mask", MASK, 0, TYPE(BIT) | TYPE(U8), {.name = "dense"}},
    {"uniform-int", UNIFORM_INT, 0, TYPE(I32) | TYPE(I64), {.name = "dense"}},
    {"bias-dropout-add", BIAS_DROPOUT_ADD, 0, FLOAT_TYPES, {.name = "dense", .inner = {4096}}},

    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "offset-3", .offset = 3}},
    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "shifted", .shift = 1}},
    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "device-key", .device_key = true}},
    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "pitched", .inner = {4096}, .pitch = 4160}},
    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "column-shard", .inner = {4096}, .shards = 4}},
    {"train",
     TRAIN,
     0,
     FLOAT_TYPES,
     {.name = "shared-nchw", .inner = {256, 56, 56}, .shared_axes = 1 << 2 | 1 << 3}},
    {"train",
     TRAIN,
     0,
     FLOAT_TYPES,
     {.name = "shared-nhwc", .inner = {56, 56, 256}, .shared_axes = 1 << 1 | 1 << 2}},
    {"train", TRAIN, 0, FLOAT_TYPES, {IMAGES_56}},
    {"train",
     TRAIN,
     0,
     FLOAT_TYPES,
     {.name = "transposed", .inner = {16384}, .x = TRANSPOSED, .y = TRANSPOSED}},
    {"train",
     TRAIN,
     0,
     FLOAT_TYPES,
     {.name = "channels-last-7", .inner = {2048, 7, 7}, LAST_AXIS_IS_CHANNELS}},
    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "shard-197", .inner = {197}, .shards = 4}},

    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "x-transposed", .inner = {16384}, .x = TRANSPOSED}},
    {"train", TRAIN, 0, FLOAT_TYPES, {.name = "x-reversed", .x = REVERSED}},
    {"train",
     TRAIN,
     0,
     FLOAT_TYPES,
     {.name = "channels-last-rgb", .inner = {3, 224, 224}, LAST_AXIS_IS_CHANNELS}},
    {"train-bit", TRAIN, ISODROP_BIT, FLOAT_TYPES, {IMAGES_56}},
    {"train-bit",
     TRAIN,
     ISODROP_BIT,
     FLOAT_TYPES,
     {.name = "pitched-197", .inner = {197}, .pitch = 208}},
    {"uniform", UNIFORM, 0, FLOAT_TYPES, {IMAGES_56}},
    {.name = NULL}};

const bench_case *const dense_train = &cases[0], *const dense_uniform = &cases[1];

static const struct {
    const char *name;
    int bits;
} types[] = {
    [ISODROP_F32] = {"f32", 32},   [ISODROP_F64] = {"f64", 64}, [ISODROP_F16] = {"f16", 16},
    [ISODROP_BF16] = {"bf16", 16}, [ISODROP_I32] = {"i32", 32}, [ISODROP_I64] = {"i64", 64},
    [ISODROP_U32] = {"u32", 32},   [ISODROP_U8] = {"u8", 8},    [ISODROP_BIT] = {"bit", 1}};

const char *type_name(int type) {
    return types[type].name;
}

int type_bits(int type) {
    return types[type].bits;
}
