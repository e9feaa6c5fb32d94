/* What `isodrop verify` runs. After a change here, tools/tests/digests --print gives the new text
 * of known.c. Append a new walk, so that the marks of the others stay in place. */
#include "cases.h"

#define BIAS_AND_RESIDUAL .bias = true, .residual = true

// clang-format off
const operation operations[] = {
    {"bits", {.op = OP_BITS}},
    {"uniform", {OP_UNIFORM, .lo = -0.1, .hi = 0.3}},
    {"unit uniform", {OP_UNIFORM, .lo = 0, .hi = 1}},
    {"integers", {OP_UNIFORM_INT, .int_lo = 3, .int_hi = 250}},
    {"wide integers",
     {OP_UNIFORM_INT, TYPE(I64), .int_lo = -7000000000000000000, .int_hi = 5000000000000000000}},
    {"normal", {OP_NORMAL, .mean = 0.1, .std = 0.7}},
    {"log-normal", {OP_LOG_NORMAL, .mean = -3, .std = 40}}, /* to both ends of f32 */
    {"exponential", {OP_EXPONENTIAL, .mean = 0.3}},
    {"truncated normal", {OP_TRUNCATED_NORMAL, .mean = 0.1, .std = 0.5, .lo = 1.7, .hi = 3}},
    {"mask", {.op = OP_MASK}},
    {"threshold", {OP_THRESHOLD, .lo = -0.1, .hi = 0.3}},
    {"fill", {OP_FILL, .lo = -0.1}},
    {"stochastic round", {OP_STOCHASTIC_ROUND, FROM_F32}},
    {"stochastic round with addend", {OP_STOCHASTIC_ROUND, FROM_F32, .residual = true}},
    {"train", {.op = OP_TRAIN}},
    {"train to bits", {OP_TRAIN, .mask = ISODROP_BIT}},
    {"train to bytes", {OP_TRAIN, .mask = ISODROP_U8, .flags = ISODROP_MULTIPLY}},
    {"train to floats", {OP_TRAIN, .mask = OWN_TYPE, .flags = ISODROP_CLASSIC}},
    {"inverted test", {.op = OP_TEST}},
    {"classic test", {OP_TEST, .flags = ISODROP_CLASSIC}},
    {"backward", {.op = OP_BACKWARD}},
    {"backward from bits", {OP_BACKWARD_MASKED, .mask = ISODROP_BIT}},
    {"backward from bytes", {OP_BACKWARD_MASKED, .mask = ISODROP_U8}},
    {"backward from floats",
     {OP_BACKWARD_MASKED, .mask = OWN_TYPE, .flags = ISODROP_CLASSIC | ISODROP_MULTIPLY}},
    {"bias and residual", {OP_BIAS_DROPOUT_ADD, BIAS_AND_RESIDUAL}},
    {"bias and residual to bits",
     {OP_BIAS_DROPOUT_ADD, .mask = ISODROP_BIT, BIAS_AND_RESIDUAL, .flags = ISODROP_MULTIPLY}},
    {"bias", {OP_BIAS_DROPOUT_ADD, .bias = true}},
    {"residual to bytes", {OP_BIAS_DROPOUT_ADD, .mask = ISODROP_U8, .residual = true}},
    {"train of f32", {OP_TRAIN, FROM_F32}},
    {"train of f16", {OP_TRAIN, TO_F32(F16)}},
    {"train of f16 to bits", {OP_TRAIN, TO_F32(F16), .mask = ISODROP_BIT}},
    {"backward of bf16", {OP_BACKWARD, TO_F32(BF16)}},
    {"backward of f16 from bits", {OP_BACKWARD_MASKED, TO_F32(F16), .mask = ISODROP_BIT}},
    {"backward of bf16 from bits", {OP_BACKWARD_MASKED, TO_F32(BF16), .mask = ISODROP_BIT}},
    {"backward of f32 from bits", {OP_BACKWARD_MASKED, FROM_F32, .mask = ISODROP_BIT}},
    {"bias and residual on f16", {OP_BIAS_DROPOUT_ADD, TO_F32(F16), BIAS_AND_RESIDUAL}},
    {"bias and residual on bf16", {OP_BIAS_DROPOUT_ADD, TO_F32(BF16), BIAS_AND_RESIDUAL}},
    {"bias and residual on f32", {OP_BIAS_DROPOUT_ADD, FROM_F32, BIAS_AND_RESIDUAL}},
    {.name = NULL},
};

#define NHWC .out = "0231"
#define NEAR_2_TO_34(distance) ((UINT64_C(1) << 34) - (distance))

const walk walks[] = {
    {"dense", .layout = {4, .shape = {4, 8, 8, 16}}},
    {"many threads", {1, .shape = {(1 << 17) + 5}}, .only = 1 << OP_NORMAL | 1 << OP_BACKWARD},
    {"in place", {2, .shape = {3, 1001}}, .in_place = true},
    {"odd offset across 2^64", {1, .shape = {4099}}, .offset = UINT64_MAX - 2000},
    {"misaligned across 2^34", {1, {5003}, .shift = 1}, .offset = NEAR_2_TO_34(1002)},
    {"pitched", .layout = {2, {37, 136}, .out = "0a1"}},
    {"odd pitch", .layout = {2, {41, 131}, .out = "0pp1"}},
    {"shard", .layout = {2, {33, 128}, .global_shape = {70, 400}, .origin = {5, 136}}},
    {"odd shard",
     .layout = {3, {3, 17, 101}, .global_shape = {1 << 20, 50, 8193}, .origin = {999999, 7, 33}}},
    {"shared inner axes", .layout = {4, {3, 10, 8, 24}, .shared_axes = 4 | 8}},
    {"shared outer axis", .layout = {3, {7, 5, 136}, .shared_axes = 1}},
    {"channels-last", .layout = {4, {2, 24, 12, 12}, NHWC}},
    {"channels-last 7x7", {4, {3, 32, 7, 7}, NHWC}, .offset = 3},
    {"3 channels last", .layout = {4, {2, 3, 23, 29}, NHWC}},
    {"channels-last shared", .layout = {4, {3, 16, 7, 9}, NHWC, .shared_axes = 4 | 8}},
    {"transposed", .layout = {2, {72, 88}, .out = "10"}},
    {"channels-last to dense", .layout = {4, {2, 16, 9, 11}, .in = "0231"}},
    {"dense to transposed", .layout = {3, {5, 19, 24}, .out = "210", .in = "012"}},
    {"reversed to pitched", .layout = {2, {29, 67}, .out = "0ppppp1", .in = "0-1-"}},
    {"device key", {1, .shape = {4101}}, .device_key = true},
    {"pitched with device key", {2, {19, 136}, .out = "0a1"}, .device_key = true},
    {"channels-last with device key", {4, {2, 16, 8, 8}, NHWC}, .device_key = true},
    {"long and misaligned with device key", {1, {33001}, .shift = 1}, .device_key = true,
     .offset = 1},
    {"misaligned at an odd offset", {1, {12301}, .shift = 1}, .offset = 2},
    {"ragged shard across 2^34", {2, {43, 197}, .global_shape = {50, 395}, .origin = {2, 198}},
     .offset = NEAR_2_TO_34(9000)},
    {"shard of three axes",
     .layout = {3, {5, 19, 24}, .global_shape = {6, 20, 51}, .origin = {1, 1, 26}}},
    {"one number for all", .layout = {1, {1101}, .shared_axes = 1}},
    {"ids of rows", .layout = {2, {9, 264}, .id_axes = 1, .global_shape = {20, 264}}},
    {"ids of particles", .layout = {2, {367, 3}, .id_axes = 1, .global_shape = {999, 3}}},
    {"ids on two axes",
     {3, {5, 7, 37}, .id_axes = 1 | 4, .global_shape = {9, 8, 50}, .origin = {2, 1, 3}},
     .offset = 1},
    {"channels-last with ids",
     .layout = {4, {3, 16, 5, 8}, NHWC, .id_axes = 1, .global_shape = {9, 16, 5, 8}}},
    {"ragged transposed", {3, {2, 19, 27}, .out = "0p21", .full_bias = true}, .offset = 1},
    {"small transposed planes", {3, {119, 7, 5}, .out = "021", .full_bias = true},
     .only = 1 << OP_TRAIN | 1 << OP_MASK},
    {.name = NULL},
};
// clang-format on

_Static_assert(sizeof operations / sizeof operations[0] <= MOST_OPERATIONS, "raise the limit");
_Static_assert(sizeof walks / sizeof walks[0] <= MOST_WALKS, "raise the limit");
