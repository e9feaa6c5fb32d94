/* Calls every public function of the inline headers. Like them it needs no system header, so the
 * same text is compiled as C99, C++, CUDA and HIP, and under NVRTC. */
#ifndef TESTS_PHILOX_PROBE_H
#define TESTS_PHILOX_PROBE_H

#include <isodrop/distributions.h>

#include "stream_probe.h"

typedef struct {
    isodrop_key key, added; /* the key in use is their sum */
    isodrop_u64 index;
    isodrop_i64 int_lo, int_hi;
    double p, lo, hi;
    double mean, std, cut_lo, cut_hi; /* the mean is positive */
    int truncates;                    /* whether to make truncations, which take long */
    float wide;
    isodrop_u16 narrow;
    probe_stream_input stream;
} probe_input;

/* One value in each float type. */
typedef struct {
    double f64;
    float f32;
    isodrop_u16 f16, bf16;
} probe_floats;

/* Where two functions give one value, the field is an array with an entry for each. */
typedef struct {
    isodrop_u32 word[4], word4[4][4], block[2][4][4];
    isodrop_u32 threshold, keep[2], keep4[2];
    isodrop_i64 integer[2];
    isodrop_u16 rounded_f16[2], rounded_bf16[2];
    probe_floats normal, log_normal, exponential, truncated[2];
    double z64[4];
    float z32[4];
    double inverted_scale, classic_scale, f64[2];
    float f32[2], from_f16, from_bf16;
    float ends[3][2]; /* first and last of the range in f32, f16 and bf16 */
    isodrop_u16 f16, bf16, to_f16, to_bf16;
    probe_stream_output stream;
} probe_output;

ISODROP_INLINE void probe_words(isodrop_key key, isodrop_u64 index, probe_output *out) {
    for (int k = 0; k < 4; k++) {
        const isodrop_words four = isodrop_word4(key, index, k);
        const isodrop_words block = isodrop_block(key, index, k);
        const isodrop_words raw =
            isodrop_philox(key.seed, key.subsequence, isodrop_block_of(key, index, k));
        out->word[k] = isodrop_word(key, index, k);
        for (int i = 0; i < 4; i++) {
            out->word4[k][i] = four.w[i];
            out->block[0][k][i] = block.w[i];
            out->block[1][k][i] = raw.w[i];
        }
    }
}

ISODROP_INLINE void probe_truncated(isodrop_key key, const probe_input *in, probe_output *out) {
    const double mean = in->mean, std = in->std, lo = in->cut_lo, hi = in->cut_hi;
    const isodrop_truncation64 wide = isodrop_truncation_f64(mean, std, lo, hi);
    const isodrop_truncation32 narrow = isodrop_truncation_f32(mean, std, lo, hi);
    const isodrop_truncation32 half = isodrop_truncation_f16(mean, std, lo, hi);
    const isodrop_truncation32 brain = isodrop_truncation_bf16(mean, std, lo, hi);
    out->truncated[0].f64 = isodrop_truncated_normal_f64(key, in->index, wide);
    out->truncated[0].f32 = isodrop_truncated_normal_f32(key, in->index, narrow);
    out->truncated[0].f16 = isodrop_truncated_normal_f16(key, in->index, half);
    out->truncated[0].bf16 = isodrop_truncated_normal_bf16(key, in->index, brain);
    out->truncated[1].f64 = isodrop_truncated64(wide, out->word[0], out->word[1]);
    out->truncated[1].f32 = isodrop_truncated32(narrow, out->word[0]);
    out->truncated[1].f16 = isodrop_f16_from_f32(isodrop_truncated32(half, out->word[0]));
    out->truncated[1].bf16 = isodrop_bf16_from_f32(isodrop_truncated32(brain, out->word[0]));
}

ISODROP_INLINE void probe_distributions(isodrop_key key, const probe_input *in, probe_output *out) {
    const isodrop_u64 index = in->index;
    out->normal.f64 = isodrop_normal_f64(key, index, in->mean, in->std);
    out->normal.f32 = isodrop_normal_f32(key, index, in->mean, in->std);
    out->normal.f16 = isodrop_normal_f16(key, index, in->mean, in->std);
    out->normal.bf16 = isodrop_normal_bf16(key, index, in->mean, in->std);
    isodrop_normal_block_f64(key, index, out->z64);
    isodrop_normal_block_f32(key, index, out->z32);
    out->log_normal.f64 = isodrop_log_normal_f64(key, index, in->mean, in->std);
    out->log_normal.f32 = isodrop_log_normal_f32(key, index, in->mean, in->std);
    out->log_normal.f16 = isodrop_log_normal_f16(key, index, in->mean, in->std);
    out->log_normal.bf16 = isodrop_log_normal_bf16(key, index, in->mean, in->std);
    out->exponential.f64 = isodrop_exponential_f64(key, index, in->mean);
    out->exponential.f32 = isodrop_exponential_f32(key, index, in->mean);
    out->exponential.f16 = isodrop_exponential_f16(key, index, in->mean);
    out->exponential.bf16 = isodrop_exponential_bf16(key, index, in->mean);
    if (in->truncates)
        probe_truncated(key, in, out);
}

ISODROP_INLINE void probe(const probe_input *in, probe_output *out) {
    const isodrop_key key = isodrop_key_add(in->key, in->added);
    const isodrop_u64 index = in->index, span = (isodrop_u64)in->int_hi - (isodrop_u64)in->int_lo;
    const isodrop_u32 *w = out->word;
    probe_words(key, index, out);
    probe_distributions(key, in, out);
    probe_stream(&in->stream, &out->stream);

    out->rounded_f16[0] = isodrop_stochastic_round_f16(key, index, in->wide);
    out->rounded_f16[1] = isodrop_word_rounds_f16(w[0], in->wide);
    out->rounded_bf16[0] = isodrop_stochastic_round_bf16(key, index, in->wide);
    out->rounded_bf16[1] = isodrop_word_rounds_bf16(w[0], in->wide);

    out->threshold = isodrop_keep_threshold(in->p);
    out->keep[0] = (isodrop_u32)isodrop_keep(key, index, out->threshold);
    out->keep[1] = (isodrop_u32)isodrop_word_keeps(w[0], out->threshold);
    out->keep4[0] = isodrop_keep4(key, index, out->threshold);
    out->keep4[1] = isodrop_words_keep(isodrop_word4(key, index, 0), out->threshold);
    out->inverted_scale = isodrop_inverted_scale(in->p);
    out->classic_scale = isodrop_classic_scale(in->p);

    out->integer[0] = isodrop_uniform_i64(key, index, in->int_lo, in->int_hi);
    out->integer[1] = (isodrop_i64)((isodrop_u64)in->int_lo +
                                    (isodrop_span_words(span) == 2
                                         ? isodrop_below32(span, w[0], w[1])
                                         : isodrop_below64(span, w[0], w[1], w[2], w[3])));

    out->f64[0] = isodrop_uniform_f64(key, index, isodrop_range_f64(in->lo, in->hi));
    out->f64[1] = isodrop_ranged64(isodrop_range_f64(in->lo, in->hi), w[0], w[1]);
    const isodrop_range32 ranges[3] = {isodrop_range_f32(in->lo, in->hi),
                                       isodrop_range_f16(in->lo, in->hi),
                                       isodrop_range_bf16(in->lo, in->hi)};
    for (int i = 0; i < 3; i++) {
        out->ends[i][0] = ranges[i].first;
        out->ends[i][1] = ranges[i].last;
    }
    out->f32[0] = isodrop_uniform_f32(key, index, ranges[0]);
    out->f32[1] = isodrop_ranged32(ranges[0], w[0]);
    out->f16 = isodrop_uniform_f16(key, index, ranges[1]);
    out->bf16 = isodrop_uniform_bf16(key, index, ranges[2]);

    out->to_f16 = isodrop_f16_from_f32(in->wide);
    out->to_bf16 = isodrop_bf16_from_f32(in->wide);
    out->from_f16 = isodrop_f32_from_f16(in->narrow);
    out->from_bf16 = isodrop_f32_from_bf16(in->narrow);
}

#endif
