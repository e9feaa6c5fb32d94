#include "../test.h"

#include "../../support/random.h"
#include "compare.h"
#include "stream_compare.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { N = 2048 };

static probe_input random_input(uint64_t *state) {
    static const uint64_t positions[] = {0, (uint64_t)1 << 32, (uint64_t)1 << 34, 44126575};
    static const double shares[] = {0, 1, 0.1, 0.4, 0.5, 0x1p-24, 0x1p-1074, 1 - 0x1p-53};
    static const double ranges[][2] = {
        {0, 1},       {-0.1, 0.3},     {-60000, 60000}, {1, 1.01}, {-3, -0.0}, {-1e-45, 3e-45},
        {-0.0, -0.0}, {-2e-7, 2.5e-7}, {0.3, 0.3},      {-1, 0},   {-1e-6, 0}, {-0.0, 1e-6}};
    static const int64_t spans[][2] = {{-3, 100},
                                       {7, 8},
                                       {0, (int64_t)1 << 32},
                                       {-1, (int64_t)1 << 32},
                                       {INT64_MIN, INT64_MAX},
                                       {INT64_MIN / 7, INT64_MAX / 3}};
    static const double normals[][4] = {{0.1, 0.5, -0.1, 0.3},       {3, 2, 11, 1e300},
                                        {1e-3, 0.02, -0.04, 0.04},   {7, 1.3, -1e300, 2.9},
                                        {0.7, 3, 0, INFINITY},       {0.7, 3, -INFINITY, 0},
                                        {2, 30, -INFINITY, INFINITY}};
    static const uint32_t extremes[] = {0, 1, 0x7fffffff, 0x80000000, 0xb5000000, 0xffffffff};
    probe_input in = {0};
    uint64_t *const fields[] = {&in.key.seed,   &in.key.subsequence,   &in.key.offset,
                                &in.added.seed, &in.added.subsequence, &in.index};
    for (int i = 0; i < COUNT(fields); i++)
        *fields[i] = random_next(state);
    if (random_one_in(state, 2)) { /* four neighbours around a carry, or the wrap at 2^64 */
        in.added.offset = RANDOM_PICK(state, positions) - in.key.offset - in.index;
        in.added.offset += (uint64_t)random_between(state, -5, 3);
    }
    if (random_one_in(state, 8)) {
        const int k = 2 * (int)random_between(state, 0, 1);
        const uint32_t first = RANDOM_PICK(state, extremes);
        in.key = ref_key_with(k, first, RANDOM_PICK(state, extremes));
        in.added = (isodrop_key){0, 0, 0};
        in.index %= 2;
    }
    const double *normal = RANDOM_PICK(state, normals);
    in.mean = normal[0];
    in.std = normal[1];
    in.cut_lo = normal[2];
    in.cut_hi = normal[3];
    in.truncates = random_one_in(state, 8);
    in.p = RANDOM_PICK(state, shares);
    const double *range = RANDOM_PICK(state, ranges);
    const int64_t *span = RANDOM_PICK(state, spans);
    in.lo = range[0];
    in.hi = range[1];
    in.int_lo = span[0];
    in.int_hi = span[1];
    ref_store(ISODROP_F32, &in.wide, 0, random_value(state, ISODROP_F32));
    do /* the payload of a widened NaN is not promised */
        in.narrow = (uint16_t)random_next(state);
    while (isnan(ref_decode(ISODROP_F16, in.narrow)));
    return in;
}

static isodrop_key key_of(const probe_input *in) {
    return (isodrop_key){in->key.seed + in->added.seed, in->key.subsequence + in->added.subsequence,
                         in->key.offset + in->added.offset};
}

static uint64_t expected_uniform(const probe_input *in, int dtype) {
    const ref_range range = ref_range_of(dtype, in->lo, in->hi);
    assert_true(range.valid);
    return ref_uniform(key_of(in), in->index, &range);
}

static void work_out_ends(const probe_input *in, probe_output *out) {
    static const int types[] = {ISODROP_F32, ISODROP_F16, ISODROP_BF16};
    for (int i = 0; i < COUNT(types) && in->lo < in->hi; i++) {
        const ref_range range = ref_range_of(types[i], in->lo, in->hi);
        out->ends[i][0] = (float)range.first;
        out->ends[i][1] = (float)range.last;
    }
}

static void work_out_floats(const probe_input *in, call_op op, probe_floats *out) {
    const call_form form = {op, .mean = in->mean, .std = in->std, .lo = in->cut_lo,
                            .hi = in->cut_hi};
    void *const fields[] = {&out->f32, &out->f64, &out->f16, &out->bf16};
    for (int i = 0; i < COUNT(fields); i++) {
        api_call call = call_of(&form, ISODROP_F32 + i, 0, NULL);
        call.draw.key = key_of(in);
        call.draw.key.offset += in->index;
        call.tensor[ROLE_OUT].data = fields[i];
        call_reference(&call);
    }
}

static void work_out_distributions(const probe_input *in, uint64_t block_start, probe_output *out) {
    const ref_distribution wide = ref_normal_of(ISODROP_F64, 0, 1);
    const ref_distribution narrow = ref_normal_of(ISODROP_F32, 0, 1);
    for (int i = 0; i < 4; i++) {
        ref_store(ISODROP_F64, out->z64, i, ref_normal(key_of(in), block_start + i, &wide));
        ref_store(ISODROP_F32, out->z32, i, ref_normal(key_of(in), block_start + i, &narrow));
    }
    work_out_floats(in, OP_NORMAL, &out->normal);
    work_out_floats(in, OP_LOG_NORMAL, &out->log_normal);
    work_out_floats(in, OP_EXPONENTIAL, &out->exponential);
    if (in->truncates)
        work_out_floats(in, OP_TRUNCATED_NORMAL, &out->truncated[0]);
    out->truncated[1] = out->truncated[0];
}

static void work_out(const probe_input *in, probe_output *out) {
    const isodrop_key key = key_of(in);
    const uint64_t block_start = in->index - (key.offset + in->index) % 4;
    for (int twin = 0; twin < 2; twin++) {
        for (int k = 0; k < 4; k++)
            for (int i = 0; i < 4; i++) {
                out->word[k] = ref_word(key, in->index, k);
                out->word4[k][i] = ref_word(key, in->index + i, k);
                out->block[twin][k][i] = ref_word(key, block_start + i, k);
                out->keep4[twin] |= (uint32_t)ref_keep(key, in->index + i, in->p) << i;
            }
        out->rounded_f16[twin] =
            (uint16_t)ref_stochastic_round(ISODROP_F16, out->word[0], in->wide, NULL);
        out->rounded_bf16[twin] =
            (uint16_t)ref_stochastic_round(ISODROP_BF16, out->word[0], in->wide, NULL);
        out->keep[twin] = ref_keep(key, in->index, in->p);
        out->integer[twin] = ref_uniform_int(key, in->index, in->int_lo, in->int_hi);
        ref_store(ISODROP_F64, out->f64, twin, expected_uniform(in, ISODROP_F64));
        ref_store(ISODROP_F32, out->f32, twin, expected_uniform(in, ISODROP_F32));
    }
    work_out_distributions(in, block_start, out);
    work_out_ends(in, out);
    out->threshold = (uint32_t)ceil(ldexp(in->p, 24));
    out->inverted_scale = 1 / (1 - in->p);
    out->classic_scale = 1 - in->p;
    out->f16 = (uint16_t)expected_uniform(in, ISODROP_F16);
    out->bf16 = (uint16_t)expected_uniform(in, ISODROP_BF16);
    out->to_f16 = (uint16_t)ref_encode(ISODROP_F16, in->wide);
    out->to_bf16 = (uint16_t)ref_encode(ISODROP_BF16, in->wide);
    out->from_f16 = (float)ref_decode(ISODROP_F16, in->narrow);
    out->from_bf16 = (float)ref_decode(ISODROP_BF16, in->narrow);
}

/* Overwrites the words, mask, integer and uniforms of `out` with the library's. */
static void ask_library(isodrop_context *context, const probe_input *in, probe_output *out) {
    const isodrop_key key = key_of(in);
    const isodrop_draw draw = isodrop_at(key.seed, key.subsequence, key.offset + in->index);
    const isodrop_tensor words = isodrop_vector(out->word4[0], ISODROP_U32, 4);
    const isodrop_tensor mask = isodrop_vector(out->keep4, ISODROP_BIT, 4); /* its lowest byte */
    const isodrop_tensor integer = isodrop_vector(out->integer, ISODROP_I64, 1);
    const isodrop_tensor floats[] = {
        isodrop_vector(out->f64, ISODROP_F64, 1), isodrop_vector(out->f32, ISODROP_F32, 1),
        isodrop_vector(&out->f16, ISODROP_F16, 1), isodrop_vector(&out->bf16, ISODROP_BF16, 1)};
    assert_ok(isodrop_bits(context, &draw, &words));
    assert_ok(isodrop_mask(context, &draw, in->p, &mask));
    assert_ok(isodrop_uniform_int(context, &draw, in->int_lo, in->int_hi, &integer));
    for (int i = 0; i < COUNT(floats); i++)
        assert_ok(isodrop_uniform(context, &draw, in->lo, in->hi, &floats[i]));
}

/* Whether the range is made of subnormal floats, so that a flush mode changes its values. */
static bool range_is_subnormal(const probe_input *in) {
    return in->lo < in->hi && in->hi - in->lo < FLT_MIN;
}

/* The same for a log-normal value that is near the least float. */
static bool log_normal_is_subnormal(const probe_output *expected) {
    return expected->log_normal.f32 < FLT_MIN;
}

static int differences(const char *who, const probe_input *in, const probe_output *found,
                       const probe_output *expected, bool keeps_subnormals) {
#define DIFFERS(field)                                                                             \
    unless(!memcmp(&found->field, &expected->field, sizeof found->field), #field, who, __LINE__)
    int count = DIFFERS(word) + DIFFERS(word4) + DIFFERS(block) + DIFFERS(threshold) +
                DIFFERS(keep) + DIFFERS(keep4) + DIFFERS(integer) + DIFFERS(rounded_f16) +
                DIFFERS(rounded_bf16) + DIFFERS(normal) + DIFFERS(z64) + DIFFERS(z32) +
                DIFFERS(exponential) + (in->truncates && DIFFERS(truncated)) +
                DIFFERS(inverted_scale) + DIFFERS(classic_scale) + DIFFERS(f64) + DIFFERS(to_f16) +
                DIFFERS(to_bf16) + DIFFERS(from_f16) + DIFFERS(from_bf16) +
                (in->lo < in->hi && DIFFERS(ends));
    if (keeps_subnormals || !log_normal_is_subnormal(expected))
        count += DIFFERS(log_normal);
    if (keeps_subnormals || !range_is_subnormal(in))
        count += DIFFERS(f32) + DIFFERS(f16) + DIFFERS(bf16);
#undef DIFFERS
    if (count)
        fprintf(stderr, "  position %#" PRIx64 ", p %a, range [%a, %a), wide %a, narrow %#x\n",
                key_of(in).offset + in->index, in->p, in->lo, in->hi, in->wide, in->narrow);
    return count;
}

void probe_compare(isodrop_context *context, probe_build *build, bool keeps_subnormals) {
    static struct memory {
        probe_input in[N];
        probe_output out[N];
    } host;
    static probe_output expected[N];
    uint64_t state = 1, stream_state = 2;
    memset(host.out, 0xa5, sizeof host.out);
    memset(expected, 0, sizeof expected);
    for (int i = 0; i < N; i++) {
        host.in[i] = random_input(&state);
        host.in[i].stream = probe_stream_random_input(&stream_state);
        work_out(&host.in[i], &expected[i]);
    }
    void *memory = NULL;
    assert_ok(isodrop_alloc(context, sizeof host, &memory));
    struct memory *device = memory;
    assert_ok(isodrop_upload(context, device, &host, sizeof host));
    build(device->in, device->out, N);
    assert_ok(isodrop_download(context, host.out, device->out, sizeof host.out));
    int faults = 0;
    for (int i = 0; i < N && faults < 20; i++)
        faults += differences("against the reference", &host.in[i], &host.out[i], &expected[i],
                              keeps_subnormals);
    for (int i = 0; i < N && faults < 20; i++)
        faults += probe_stream_differs(&host.in[i].stream, &host.out[i].stream, keeps_subnormals);

    for (int i = 0; i < N; i++)
        ask_library(context, &host.in[i], &device->out[i]);
    assert_ok(isodrop_download(context, expected, device->out, sizeof expected));
    for (int i = 0; i < N && faults < 40; i++)
        faults += differences("against the library", &host.in[i], &host.out[i], &expected[i],
                              keeps_subnormals);
    assert_ok(isodrop_free(context, memory));
    assert_int_equal(faults, 0);
}
