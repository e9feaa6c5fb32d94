/* Outputs beyond the caches, compared in full, and tensors past 2^32 elements, compared in spots.
 */
#include "../runner/suite.h"

#include <inttypes.h>
#include <stdio.h>

/* From this size on, the CPU writes with streaming stores, which need aligned addresses. */
enum { STREAMING_BYTES = 64 << 20 };

static void check_streaming(test_target *target, test_case *c, int shift, int threads) {
    if (test_is_quick())
        skip();
    c->operand[ROLE_OUT].shift = shift;
    c->call.draw.key.offset = (uint64_t)shift;
    assert_ok(isodrop_set_threads(target->context, threads));
    expect_case(target, c);
}

static test_case streaming_vector(call_op op, int dtype) {
    return case_vector(op, dtype, STREAMING_BYTES / (int64_t)ref_size(dtype) + 1003);
}

static void large_dropout(test_target *target) {
    test_case c = streaming_vector(OP_TRAIN, ISODROP_F32);
    case_give(&c, ROLE_MASK, ISODROP_BIT);
    check_streaming(target, &c, 0, 0);
    c = streaming_vector(OP_TRAIN, ISODROP_BF16);
    check_streaming(target, &c, 5, 3);
    c = streaming_vector(OP_BIAS_DROPOUT_ADD, ISODROP_F64);
    case_give(&c, ROLE_B, ISODROP_F64);
    case_give(&c, ROLE_MASK, ISODROP_F64);
    case_alias(&c, ROLE_OUT, ROLE_B);
    c.operand[ROLE_B].shift = 1;
    check_streaming(target, &c, 1, 3);
    c = streaming_vector(OP_TRAIN, ISODROP_F32);
    case_give(&c, ROLE_X, ISODROP_BF16);
    check_streaming(target, &c, 2, 0);
}

static void large_generated_outputs(test_target *target) {
    test_case c = streaming_vector(OP_UNIFORM, ISODROP_F32);
    check_streaming(target, &c, 3, 3);
    c = streaming_vector(OP_UNIFORM, ISODROP_F64);
    check_streaming(target, &c, 0, 0);
    c = streaming_vector(OP_NORMAL, ISODROP_F64);
    check_streaming(target, &c, 1, 0);
    c = streaming_vector(OP_MASK, ISODROP_U8);
    check_streaming(target, &c, 7, 0);
}

static void large_views(test_target *target) {
    const int64_t rows = STREAMING_BYTES / 8 / 197 + 1;
    test_case c = case_dense(OP_TEST, ISODROP_F64, 2, (const int64_t[]){rows, 197});
    case_lay_out(&c, ROLE_OUT, "0p1");
    check_streaming(target, &c, 1, 3);
    c = case_dense(OP_TRAIN, ISODROP_F64, 3, (const int64_t[]){43, 64, 56 * 56});
    case_lay_out(&c, ROLE_X, "021");
    case_lay_out(&c, ROLE_OUT, "021");
    check_streaming(target, &c, 0, 0);
}

/* Between these sizes, a thread of a GPU's staged walk goes from one run to two batches of them,
 * and one of the walk down columns doubles its part. */
static void large_enough_for_longer_spans(test_target *target) {
    static const struct {
        call_form form;
        int dtype;
    } kinds[] = {{{.op = OP_TRAIN}, ISODROP_BF16},
                 {{.op = OP_TRAIN}, ISODROP_F32},
                 {{OP_TRAIN, .mask = ISODROP_BIT}, ISODROP_F32},
                 {{OP_BIAS_DROPOUT_ADD, .mask = ISODROP_U8, .bias = true}, ISODROP_F16},
                 {{.op = OP_MASK}, ISODROP_BIT}};
    for (int64_t n = 61; n < 400; n += 70) {
        const call_layout layouts[] = {
            {3, {n, 301, 49}, .out = "021"},
            {3, {n, 60, 245}, .out = "021"},
            {3, {87 * n, 13, 13}, .out = "021"},
            {2, {75 * n, 197}, .global_shape = {75 * n, 500}, .origin = {0, 197}},
            {2, {1131 * n, 13}, .out = "0p1"},
        };
        for (size_t i = 0; i < LENGTH(layouts); i++)
            for (size_t k = 0; k < LENGTH(kinds); k++) {
                test_case c = case_of(call_in_layout(&kinds[k].form, kinds[k].dtype, &layouts[i]));
                check_streaming(target, &c, 0, 0);
            }
    }
}

/* A GPU's threads take their longest shares here: 16 runs of a span, a tile of 128 points, and the
 * rows of several planes. The number of a Philox block carries into its high half on the way. */
static void large_enough_for_longest_shares(test_target *target) {
    static const call_layout layouts[] = {
        {2, {270001, 197}, .global_shape = {270001, 500}, .origin = {0, 197}},
        {2, {1000, 70001}, .out = "10"},
        {4, {699, 2048, 7, 7}, .out = "0231"},
    };
    if (test_is_quick())
        skip();
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        const call_form form = {.op = OP_TRAIN};
        test_case c = case_of(call_in_layout(&form, ISODROP_BF16, &layouts[i]));
        c.call.draw.key.offset = ((uint64_t)1 << 34) - 30000271;
        expect_case(target, &c);
    }
}

/* ---- Giant tensors. Only the sampled elements and the guards are ever set or read. ---- */

/* Reads an element in the target's memory, and then replaces it unless `bits` is NULL. */
static uint64_t exchange(test_target *target, const isodrop_tensor *tensor, int64_t place,
                         const uint64_t *bits) {
    const bool packed = tensor->dtype == ISODROP_BIT;
    const size_t size = ref_size(tensor->dtype);
    char *at = (char *)tensor->data + (packed ? place / 8 : place * (int64_t)size), bytes[8];
    assert_ok(isodrop_download(target->context, bytes, at, size));
    const uint64_t old = ref_load(tensor->dtype, bytes, packed ? place % 8 : 0);
    if (bits) {
        ref_store(tensor->dtype, bytes, packed ? place % 8 : 0, *bits);
        assert_ok(isodrop_upload(target->context, at, bytes, size));
    }
    return old;
}

enum { EDGE = 70, SAMPLES = 4 * EDGE + 1000 };

/* Both ends, around 2^31 and 2^32, and anywhere. */
static int64_t sampled_element(int sample, int64_t count) {
    const int64_t edges[] = {0, ((int64_t)1 << 31) - EDGE / 2, ((int64_t)1 << 32) - EDGE / 2,
                             count - EDGE};
    uint64_t state = (uint64_t)sample;
    return sample < 4 * EDGE ? (edges[sample / EDGE] + sample % EDGE) % count
                             : random_between(&state, 0, count - 1);
}

/* Before the call, sets an element's inputs and makes its outputs wrong. After it, checks them. */
static void visit_element(test_target *target, const api_call *call, int64_t e, bool after) {
    const call_site site = call_site_of(call, e);
    uint64_t value[ROLE_COUNT] = {0}, state = (uint64_t)e;
    for (int role = 0; role < ROLE_COUNT; role++)
        if (call->given[role] && !call_writes(call, role))
            value[role] = call->tensor[role].dtype == ISODROP_BIT
                              ? random_next(&state) & 1
                              : random_value(&state, call->tensor[role].dtype);
    const call_constants constants = call_constants_of(call);
    call_evaluate(call, &constants, site.index, value);
    for (int role = ROLE_COUNT - 1; role >= 0; role--) { /* inputs last, for a call in place */
        const bool output = call_writes(call, role);
        if (!call->given[role] || (after && !output))
            continue;
        const uint64_t first = output ? ~value[role] : value[role];
        const uint64_t found =
            exchange(target, &call->tensor[role], site.place[role], after ? NULL : &first);
        if (after && found != value[role]) {
            fprintf(stderr, "%s[%" PRId64 "] is %#" PRIx64 ", not %#" PRIx64 "\n",
                    call_parameter(call->op, role), e, found, value[role]);
            expect(false);
        }
    }
}

static void check_giant(test_target *target, const test_case *c) {
    const case_image image = image_plan(c);
    if (test_is_quick() || !target_arena(target, image.bytes))
        skip();
    const api_call call = image_call(&image, target->arena);
    const isodrop_tensor *out = &call.tensor[ROLE_OUT];
    const tensor_span span = tensor_span_of(out);
    char *start = (char *)out->data - span.before;
    char *guards[] = {start - IMAGE_GUARD, start + span.bytes};
    const void *blank = host_blank(IMAGE_GUARD);
    for (size_t i = 0; i < LENGTH(guards); i++)
        assert_ok(isodrop_upload(target->context, guards[i], blank, IMAGE_GUARD));
    for (int sample = 0; sample < SAMPLES; sample++)
        visit_element(target, &call, sampled_element(sample, tensor_count(out)), false);
    assert_ok(call_invoke(target->context, &call));
    for (int sample = 0; sample < SAMPLES; sample++)
        visit_element(target, &call, sampled_element(sample, tensor_count(out)), true);
    for (size_t i = 0; i < LENGTH(guards); i++)
        assert_memory_equal(host_copy(target, guards[i], IMAGE_GUARD), blank, IMAGE_GUARD);
}

static const int64_t giant_length = ((int64_t)1 << 32) + (1 << 22) + 5;

static void giant_bit_mask(test_target *target) {
    const test_case c = case_vector(OP_MASK, ISODROP_BIT, giant_length);
    check_giant(target, &c);
}

static void giant_16_bit_dropout(test_target *target) {
    test_case c = case_vector(OP_TRAIN, ISODROP_BF16, giant_length);
    case_give(&c, ROLE_MASK, ISODROP_BIT);
    case_alias(&c, ROLE_OUT, ROLE_X);
    check_giant(target, &c);
}

static void giant_number_of_rows(test_target *target) {
    test_case c = case_dense(OP_UNIFORM_INT, ISODROP_U8, 2, (const int64_t[]){giant_length / 2, 2});
    case_lay_out(&c, ROLE_OUT, "0p1");
    check_giant(target, &c);
}

/* A GPU takes the first in tiles, and the ragged one by columns. */
static void giant_transposed_view(test_target *target) {
    for (int64_t rows = 65552; rows <= 65553; rows++) {
        test_case c = case_dense(OP_MASK, ISODROP_U8, 2, (const int64_t[]){rows, 65540});
        case_lay_out(&c, ROLE_OUT, "10");
        check_giant(target, &c);
    }
}

/* From some 2^22 elements on, a GPU's threads take several batches of runs, or several tiles. */
static void giant_enough_for_long_threads(test_target *target) {
    static const call_layout layouts[] = {
        {1, .shape = {(1 << 27) + 5}},          {2, {32771, 4104}, .out = "0a1"},
        {4, {171, 256, 55, 56}, .out = "0231"}, {4, {171, 251, 55, 57}, .out = "0231"},
        {2, {32771, 4099}, .out = "0p1"},       {4, {2341, 1024, 7, 8}, .out = "0231"},
    };
    static const struct {
        call_form form;
        int dtype;
    } kinds[] = {
        {{OP_UNIFORM, .hi = 1}, ISODROP_F16},
        {{OP_NORMAL, .std = 1}, ISODROP_F32},
        {{OP_EXPONENTIAL, .mean = 1}, ISODROP_F64},
        {{.op = OP_MASK}, ISODROP_BIT},
        {{.op = OP_TRAIN}, ISODROP_F32},
        {{OP_TRAIN, .mask = ISODROP_BIT}, ISODROP_BF16},
        {{OP_TRAIN, .mask = ISODROP_U8}, ISODROP_F16},
        {{OP_BACKWARD_MASKED, .mask = ISODROP_BIT}, ISODROP_BF16},
        {{OP_BIAS_DROPOUT_ADD, TO_F32(BF16), .residual = true}, ISODROP_F32},
    };
    for (size_t i = 0; i < LENGTH(layouts); i++)
        for (size_t k = 0; k < LENGTH(kinds); k++) {
            test_case c = case_of(call_in_layout(&kinds[k].form, kinds[k].dtype, &layouts[i]));
            check_giant(target, &c);
            c.call.draw.key.offset = 3;
            if (layouts[i].rank == 1)
                check_giant(target, &c);
        }
}

/* Few elements, so that any walk may be chosen, but further apart than 32 bits reach. */
static void giant_strides(test_target *target) {
    for (int64_t n = 1000; n <= 1001; n++)
        for (int axis = 0; axis < 2; axis++)
            for (int64_t sign = -1; sign <= 1; sign += 2) {
                const int64_t shape[] = {axis == 0 ? 2 : n, axis == 0 ? n : 2};
                test_case c = case_dense(OP_MASK, ISODROP_U8, 2, shape);
                c.call.tensor[ROLE_OUT].strides[axis] = sign * (((int64_t)1 << 32) + 4096);
                c.call.tensor[ROLE_OUT].strides[1 - axis] = 1;
                check_giant(target, &c);
            }
}

const test_entry large_tests[] = {
    TEST(large_dropout, ON_BACKENDS),
    TEST(large_generated_outputs, ON_BACKENDS),
    TEST(large_views, ON_BACKENDS),
    TEST(giant_bit_mask, ON_BACKENDS),
    TEST(giant_16_bit_dropout, ON_GPU),
    TEST(giant_number_of_rows, ON_GPU),
    TEST(giant_transposed_view, ON_GPU),
    TEST(giant_enough_for_long_threads, ON_GPU),
    TEST(giant_strides, ON_BACKENDS),
    TEST(large_enough_for_longer_spans, ON_GPU),
    TEST(large_enough_for_longest_shares, ON_GPU),
    {0},
};
