#include "cases.h"

#define FUSED .op = OP_BIAS_DROPOUT_ADD, .bias = true, .residual = true
#define NHWC .out = "0231"

// clang-format off
static const task
    train = {"train", {.op = OP_TRAIN}},
    train_bit = {"train-bit", {OP_TRAIN, .mask = ISODROP_BIT}},
    train_u8 = {"train-u8", {OP_TRAIN, .mask = ISODROP_U8}},
    backward = {"backward", {.op = OP_BACKWARD}},
    backward_bit = {"backward-bit", {OP_BACKWARD_MASKED, .mask = ISODROP_BIT}},
    backward_u8 = {"backward-u8", {OP_BACKWARD_MASKED, .mask = ISODROP_U8}},
    test_classic = {"test-classic", {OP_TEST, .flags = ISODROP_CLASSIC}},
    fused = {"bias-dropout-add", {FUSED}},
    fused_bit = {"bias-dropout-add-bit", {FUSED, .mask = ISODROP_BIT}},
    threshold = {"threshold", {OP_THRESHOLD, .lo = -0.5, .hi = 0.75}},
    fill = {"fill", {OP_FILL, .lo = 0.75}},
    bits = {"bits", {OP_BITS, .types = TYPE(U32)}},
    mask = {"mask", {OP_MASK, .types = TYPE(BIT) | TYPE(U8)}},
    uniform = {"uniform", {OP_UNIFORM, .lo = 0, .hi = 1}},
    /* The first reads two random words for each element, and the second four. */
    uniform_int = {"uniform-int", {OP_UNIFORM_INT, TYPE(I32), .int_hi = 1000}},
    uniform_long = {"uniform-int", {OP_UNIFORM_INT, TYPE(I64), .int_hi = 1000000000000}},
    normal = {"normal", {OP_NORMAL, .std = 1, .lo = -10, .hi = 10}},
    log_normal = {"log-normal", {OP_LOG_NORMAL, .std = 1, .lo = 0, .hi = 30000}},
    exponential = {"exponential", {OP_EXPONENTIAL, .mean = 1}},
    truncated_normal = {"truncated-normal", {OP_TRUNCATED_NORMAL, .std = 1, .lo = -2, .hi = 2}},
    stochastic_round = {"stochastic-round", {OP_STOCHASTIC_ROUND, FROM_F32}},
    stochastic_add = {"stochastic-round-add", {OP_STOCHASTIC_ROUND, FROM_F32, .residual = true}},
    train_from_f32 = {"train-from-f32", {OP_TRAIN, FROM_F32}},
    train_from_bf16 = {"train-from-bf16", {OP_TRAIN, TO_F32(BF16)}},
    backward_from_f32 = {"backward-from-f32", {OP_BACKWARD, FROM_F32}},
    fused_from_f16 = {"bias-dropout-add-from-f16", {FUSED, TO_F32(F16)}},
    fused_from_bf16 = {"bias-dropout-add-from-bf16", {FUSED, TO_F32(BF16)}};

static const layout
    dense = {.name = "dense"},
    dense_rows = {"dense", .inner = {4096}},
    offset_3 = {"offset-3", .offset = 3},
    shifted = {"shifted", .shift = 1},
    device_key = {"device-key", .device_key = true},
    pitched = {"pitched", {4096}, .out = "0aaaa1"},
    pitched_2 = {"pitched-2", {2}, .out = "0p1"},
    pitched_16 = {"pitched-16", {16}, .out = "0pppp1"},
    pitched_197 = {"pitched-197", {197}, .out = "0a1"},
    column_shard = {"column-shard", {4096}, .shards = 4},
    shard_3 = {"shard-3", {3}, .shards = 4},
    shard_8 = {"shard-8", {8}, .shards = 4},
    shard_15 = {"shard-15", {15}, .shards = 4},
    shard_197 = {"shard-197", {197}, .shards = 4},
    shard_512 = {"shard-512", {512}, .shards = 4},
    rows_3 = {"rows-3", .inner = {3}},
    shared_4 = {"shared-4", {4}, .shared_axes = 1 << 1},
    shared_nchw = {"shared-nchw", {256, 56, 56}, .shared_axes = 1 << 2 | 1 << 3},
    shared_nhwc = {"shared-nhwc", {56, 56, 256}, .shared_axes = 1 << 1 | 1 << 2},
    shared_rgb = {"shared-rgb", {3, 224, 224}, NHWC, .shared_axes = 1 << 2 | 1 << 3},
    images_56 = {"channels-last-56", {256, 56, 56}, NHWC},
    images_7 = {"channels-last-7", {2048, 7, 7}, NHWC},
    images_301 = {"channels-301", {301, 14, 14}, NHWC},
    images_rgb = {"channels-last-rgb", {3, 224, 224}, NHWC},
    transposed = {"transposed", {16384}, .out = "10"},
    x_transposed = {"x-transposed", {16384}, .in = "10"},
    x_channels_last = {"x-channels-last", {256, 56, 56}, .in = "0231"},
    x_reversed = {"x-reversed", .in = "0-"},
    ids_256 = {"ids-256", {256}, .ids = true},
    ids_4096 = {"ids-4096", {4096}, .ids = true};

const bench_case cases[] = {
    {&train, &dense}, {&uniform, &dense}, {&normal, &dense},
    {&train_bit, &dense}, {&train_u8, &dense},
    {&backward, &dense}, {&backward_bit, &dense}, {&backward_u8, &dense},
    {&test_classic, &dense}, {&threshold, &dense}, {&fill, &dense},
    {&bits, &dense}, {&mask, &dense}, {&uniform_int, &dense}, {&uniform_long, &dense},
    {&fused, &dense_rows}, {&fused_bit, &dense_rows},
    {&log_normal, &dense}, {&exponential, &dense}, {&truncated_normal, &dense},
    {&stochastic_round, &dense}, {&stochastic_add, &dense},
    {&train_from_f32, &dense}, {&train_from_bf16, &dense}, {&backward_from_f32, &dense},
    {&fused_from_f16, &dense_rows}, {&fused_from_bf16, &dense_rows},

    {&train, &offset_3}, {&train, &shifted}, {&train, &device_key},
    {&train, &pitched}, {&train, &pitched_2}, {&train, &pitched_16},
    {&train, &column_shard}, {&train, &shard_3}, {&train, &shard_8}, {&train, &shard_15},
    {&train, &shard_197},
    {&train, &shared_4}, {&train, &shared_nchw}, {&train, &shared_nhwc}, {&train, &shared_rgb},
    {&train, &images_56}, {&train, &images_7}, {&train, &images_301}, {&train, &images_rgb},
    {&train, &transposed},
    {&train, &x_transposed}, {&train, &x_channels_last}, {&train, &x_reversed},
    {&train, &ids_256}, {&train, &ids_4096},

    {&fused, &rows_3},
    {&train_bit, &images_56}, {&train_bit, &pitched_197},
    {&mask, &shard_512}, {&mask, &shard_197},
    {&uniform, &images_56}, {&uniform, &transposed},
    {&normal, &images_56}, {&normal, &transposed},
    {&exponential, &images_56}, {&bits, &images_56}, {&uniform_int, &transposed},
    {NULL, NULL}};
// clang-format on

const bench_case *const dense_train = &cases[0], *const dense_uniform = &cases[1],
                        *const dense_normal = &cases[2];

/* Every task's first case is dense. */
const bench_case *dense_case_of(const bench_case *what) {
    const bench_case *first = cases;
    while (first->task != what->task)
        first++;
    return first;
}
