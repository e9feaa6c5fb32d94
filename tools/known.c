/* What `isodrop verify` runs, with the known digests. They come from the tests' scalar reference,
 * never from the library: after a change here, tools/tests/digests prints the new ones. */
#include "cases.h"

#define ONLY(dtype) (1U << (dtype))
#define FLOATS (ONLY(ISODROP_F32) | ONLY(ISODROP_F64) | ONLY(ISODROP_F16) | ONLY(ISODROP_BF16))
#define WORDS (ONLY(ISODROP_U32) | ONLY(ISODROP_I32))
#define BYTES_AND_BITS (ONLY(ISODROP_U8) | ONLY(ISODROP_BIT))
#define KNOWN(name, digest) .known = {name, digest}

// clang-format off
const operation operations[] = {
    {KNOWN("bits", 0xe678912c7323bdf7), CALL_BITS, WORDS},
    {KNOWN("uniform", 0x8c0a5615bfbe1ee3), CALL_UNIFORM, FLOATS, .lo = -0.1, .hi = 0.3},
    {KNOWN("unit uniform", 0x0ba01c11bbbe6dd3), CALL_UNIFORM, FLOATS, .lo = 0, .hi = 1},
    {KNOWN("integers", 0x9bf57f6294f39da4), CALL_UNIFORM_INT,
     WORDS | ONLY(ISODROP_I64) | ONLY(ISODROP_U8), .lo = 3, .hi = 250},
    {KNOWN("wide integers", 0x1c82104cd812771a), CALL_UNIFORM_INT,
     ONLY(ISODROP_I64), .lo = -7e18, .hi = 5e18},
    {KNOWN("mask", 0x2cd5fdbfa9160ca4), CALL_MASK, FLOATS | BYTES_AND_BITS},
    {KNOWN("threshold", 0xb28506d553a02b3a), CALL_THRESHOLD, FLOATS, .lo = -0.1, .hi = 0.3},
    {KNOWN("fill", 0xcdb51ec2c9aa22bb), CALL_FILL, FLOATS, .lo = -0.1},
    {KNOWN("train", 0xfef1d3919253dc0f), CALL_TRAIN, FLOATS},
    {KNOWN("train to bits", 0xbd3fc01de0068483), CALL_TRAIN, FLOATS, .mask = BIT_MASK},
    {KNOWN("train to bytes", 0xa486e4a01895f8e3), CALL_TRAIN, FLOATS, ISODROP_MULTIPLY, U8_MASK},
    {KNOWN("train to floats", 0x34df983576ed1370), CALL_TRAIN, FLOATS,
     ISODROP_CLASSIC, FLOAT_MASK},
    {KNOWN("inverted test", 0xb578ef86701da091), CALL_TEST, FLOATS},
    {KNOWN("classic test", 0x34a3b00c640048dc), CALL_TEST, FLOATS, ISODROP_CLASSIC},
    {KNOWN("backward", 0xfef1d3919253dc0f), CALL_BACKWARD, FLOATS},
    {KNOWN("backward from bits", 0x95f20b543fc098b2), CALL_BACKWARD_MASKED, FLOATS,
     .mask = BIT_MASK},
    {KNOWN("backward from bytes", 0xe35e129f43f70976), CALL_BACKWARD_MASKED, FLOATS,
     .mask = U8_MASK},
    {KNOWN("backward from floats", 0x57005698eb9a4ecb), CALL_BACKWARD_MASKED, FLOATS,
     ISODROP_CLASSIC | ISODROP_MULTIPLY, FLOAT_MASK},
    {KNOWN("bias and residual", 0x2f9bb74d7a5a7765), CALL_BIAS_DROPOUT_ADD, FLOATS,
     .bias = true, .residual = true},
    {KNOWN("bias and residual to bits", 0x9ca98cf33ba0f274), CALL_BIAS_DROPOUT_ADD, FLOATS,
     ISODROP_MULTIPLY, BIT_MASK, .bias = true, .residual = true},
    {KNOWN("bias", 0xe08917f75e6ae270), CALL_BIAS_DROPOUT_ADD, FLOATS, .bias = true},
    {KNOWN("residual to bytes", 0xa019f770a5ef7f64), CALL_BIAS_DROPOUT_ADD, FLOATS,
     .mask = U8_MASK, .residual = true},
};

const element_type types[] = {
    {KNOWN("f32", 0x28893610f4d2a96f), ISODROP_F32, 32, 23},
    {KNOWN("f64", 0xc9dee165486623f3), ISODROP_F64, 64, 52},
    {KNOWN("f16", 0x2c19d154c7c510c1), ISODROP_F16, 16, 10},
    {KNOWN("bf16", 0xc2f24f843021d0d6), ISODROP_BF16, 16, 7},
    {KNOWN("i32", 0x194e8ae99578cb89), ISODROP_I32, 32},
    {KNOWN("i64", 0xf105be88b8107344), ISODROP_I64, 64},
    {KNOWN("u32", 0x194e8ae99578cb89), ISODROP_U32, 32},
    {KNOWN("u8", 0xc3e40c483dd5e5eb), ISODROP_U8, 8},
    {KNOWN("bit", 0xc22c77a77f66d00c), ISODROP_BIT, 1},
};

const walk walks[] = {
    {KNOWN("dense", 0x741a46bbd335de94), {4, 8, 8, 16}},
    {KNOWN("many threads", 0xd034363894df2572), {(1 << 17) + 5}},
    {KNOWN("in place", 0xe9d9d2ece7651b29), {3, 1001}, .in_place = true},
    {KNOWN("odd offset across 2^64", 0xf18f4eed9a83b57e), {4099}, .offset = UINT64_MAX - 2000},
    {KNOWN("misaligned across 2^34", 0x1685f84572632bee), {5003},
     .misaligned = true, .offset = (UINT64_C(1) << 34) - 1002},
    {KNOWN("pitched", 0xf8cb8f7b2cb0e6f4), {37, 136}, PITCHED, PITCHED, .padding = 8},
    {KNOWN("odd pitch", 0x39fa69a0e0ed45fc), {41, 131}, PITCHED, PITCHED, .padding = 2},
    {KNOWN("shard", 0x5cd698f6d33c309b), {33, 128}, .global_shape = {70, 400}, .origin = {5, 136}},
    {KNOWN("odd shard", 0xa6044b2858910483), {3, 17, 101},
     .global_shape = {1 << 20, 50, 8193}, .origin = {999999, 7, 33}},
    {KNOWN("shared inner axes", 0x21afdd582f2795ad), {3, 10, 8, 24}, .shared_axes = 4 | 8},
    {KNOWN("shared outer axis", 0x7c4ef5511918eeb1), {7, 5, 136}, .shared_axes = 1},
    {KNOWN("channels-last", 0xc473bca6a91d7e3c), {2, 24, 12, 12}, CHANNELS_LAST, CHANNELS_LAST},
    {KNOWN("channels-last 7x7", 0xcc27ce429066a9c3), {3, 32, 7, 7}, CHANNELS_LAST, CHANNELS_LAST,
     .offset = 3},
    {KNOWN("3 channels last", 0x3e34a8a998cd2662), {2, 3, 23, 29}, CHANNELS_LAST, CHANNELS_LAST},
    {KNOWN("channels-last shared", 0x05ea63c791b14688), {3, 16, 7, 9},
     CHANNELS_LAST, CHANNELS_LAST, .shared_axes = 4 | 8},
    {KNOWN("transposed", 0x53afd6874c874212), {72, 88}, TRANSPOSED, TRANSPOSED},
    {KNOWN("channels-last to dense", 0xc1f1bdc8e69c22a8), {2, 16, 9, 11}, CHANNELS_LAST, DENSE},
    {KNOWN("dense to transposed", 0x622262c234c811fa), {5, 19, 24}, DENSE, TRANSPOSED},
    {KNOWN("reversed to pitched", 0x951b11f98da0f95a), {29, 67}, REVERSED, PITCHED, .padding = 5},
    {KNOWN("device key", 0xf04127fcc328ded2), {4101}, .device_key = true},
    {KNOWN("pitched with device key", 0x4d3affff49513adc), {19, 136}, PITCHED, PITCHED,
     .padding = 8, .device_key = true},
    {KNOWN("channels-last with device key", 0x4a037a079e62e213), {2, 16, 8, 8},
     CHANNELS_LAST, CHANNELS_LAST, .device_key = true},
    {KNOWN("long and misaligned with device key", 0xab9074d1b2ed20af), {33001},
     .misaligned = true, .device_key = true, .offset = 1},
    {KNOWN("misaligned at an odd offset", 0x3f922c19beb1ce74), {12301},
     .misaligned = true, .offset = 2},
    {KNOWN("ragged shard across 2^34", 0xb61a2c6b1de3953e), {43, 197},
     .offset = (UINT64_C(1) << 34) - 9000, .global_shape = {50, 395}, .origin = {2, 198}},
    {KNOWN("shard of three axes", 0xd3b12fa54863eedd), {5, 19, 24},
     .global_shape = {6, 20, 51}, .origin = {1, 1, 26}},
    {KNOWN("one number for all", 0x8b3d18055a69c153), {1101}, .shared_axes = 1},
};
// clang-format on

const known_digest *known_at(int i) {
    if (i < OPERATIONS)
        return &operations[i].known;
    if (i < OPERATIONS + TYPES)
        return &types[i - OPERATIONS].known;
    return &walks[i - OPERATIONS - TYPES].known;
}
