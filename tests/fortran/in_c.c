/* The C half of compare.f90: each operation, called from C with C's order of axes. */
#include <isodrop/isodrop.h>

#include <string.h>

enum { NK = 3, NJ = 4, NI = 5 };

static isodrop_tensor cube(void *data, isodrop_dtype dtype) {
    return isodrop_dense(data, dtype, 3, (const int64_t[]){NK, NJ, NI});
}

static isodrop_draw draw_of(int placement) {
    static const int64_t ids[NK] = {6, 0, 3};
    isodrop_draw draw = isodrop_at(1, UINT64_MAX, 3);
    if (placement == 0)
        return draw;
    memcpy(draw.global_shape, (const int64_t[]){9, 8, 7}, 3 * sizeof(int64_t));
    memcpy(draw.origin, (const int64_t[]){0, 1, 2}, 3 * sizeof(int64_t));
    if (placement == 2)
        draw.shared_axes = 1 << 2;
    if (placement == 3)
        draw.ids[0] = ids;
    return draw;
}

/* Runs the named operation into `out`, and returns its status. x and other are float[NK][NJ][NI].
 */
int run_in_c(const char *name, int placement, float *x_data, float *other_data, void *out) {
    isodrop_context *c = NULL;
    if (isodrop_open(ISODROP_CPU, 0, &c) != ISODROP_OK)
        return -1;
    const isodrop_draw draw = draw_of(placement);
    const isodrop_tensor x = cube(x_data, ISODROP_F32), other = cube(other_data, ISODROP_F32);
    const isodrop_tensor bias = isodrop_vector(other_data, ISODROP_F32, NI);
    const isodrop_tensor y = cube(out, ISODROP_F32), f64 = cube(out, ISODROP_F64);
    const isodrop_tensor bf16 = cube(out, ISODROP_BF16), u8 = cube(out, ISODROP_U8);
    const isodrop_tensor i32 = cube(out, ISODROP_I32), i64 = cube(out, ISODROP_I64);
    const isodrop_tensor f32_rows = isodrop_matrix(x_data, ISODROP_F32, NK, NJ, NJ);
    const isodrop_tensor choices = isodrop_matrix(out, ISODROP_I64, NK, NJ, NJ);
    const isodrop_tensor scores =
        isodrop_matrix((int64_t *)out + (size_t)NK * NJ, ISODROP_F64, NK, NJ, NJ);
    isodrop_key keys[NK * NJ];
    for (int row = 0; row < NK * NJ; row++)
        keys[row] = (isodrop_key){row + 1, 5, 6};
    int status = -1;
#define WHEN(text, call) status = strcmp(name, text) == 0 ? (int)(call) : status
    WHEN("bits", isodrop_bits(c, &draw, &i32));
    WHEN("uniform_int", isodrop_uniform_int(c, &draw, -5, INT64_MAX, &i64));
    WHEN("inclusive", isodrop_uniform_int_inclusive(c, &draw, -5, INT64_MAX, &i64));
    WHEN("uniform", isodrop_uniform(c, &draw, -1, 3, &y));
    WHEN("normal", isodrop_normal(c, &draw, 1, 2, &f64));
    WHEN("log_normal", isodrop_log_normal(c, &draw, 1, 0.5, &y));
    WHEN("exponential", isodrop_exponential(c, &draw, 3, &y));
    WHEN("truncated_normal", isodrop_truncated_normal(c, &draw, 1, 2, 0, 4, &y));
    WHEN("stochastic_round", isodrop_stochastic_round(c, &draw, &x, NULL, &bf16));
    WHEN("stochastic_add", isodrop_stochastic_round(c, &draw, &x, &bf16, &bf16));
    WHEN("mask", isodrop_mask(c, &draw, 0.25, &u8));
    WHEN("threshold", isodrop_threshold(c, 0.5, 2, 3, &x, &y));
    WHEN("fill", isodrop_fill(c, 0.1, &y));
    WHEN("train", isodrop_dropout_train(c, &draw, 0.25, ISODROP_INVERTED, &x, &y, NULL));
    WHEN("test", isodrop_dropout_test(c, 0.25, ISODROP_CLASSIC, &x, &y));
    WHEN("backward", isodrop_dropout_backward(c, &draw, 0.25, ISODROP_MULTIPLY, &x, &y));
    WHEN("fused", isodrop_bias_dropout_add(c, &draw, 0.25, 0, &x, &bias, &other, &y, NULL));
    WHEN("fused_bias", isodrop_bias_dropout_add(c, &draw, 0.25, 0, &x, &bias, NULL, &y, NULL));
    WHEN("gamma", isodrop_gamma(c, &draw, 0.5, NULL, 3, &y));
    WHEN("gammas", isodrop_gamma(c, &draw, 0, &bias, 3, &y));
    WHEN("beta", isodrop_beta(c, &draw, 2, NULL, 5, NULL, &y));
    WHEN("betas", isodrop_beta(c, &draw, 0, &x, 0, &bias, &y));
    WHEN("poisson", isodrop_poisson(c, &draw, 40, NULL, &i32));
    WHEN("poissons", isodrop_poisson(c, &draw, 0, &other, &i32));
    WHEN("binomial", isodrop_binomial(c, &draw, INT64_C(1) << 40, NULL, 0.25, NULL, &i64));
    WHEN("binomials", isodrop_binomial(c, &draw, 0, &i32, 0, &x, &i32));
    WHEN("permutation", isodrop_permutation(c, &draw, &i64));
    WHEN("choices", isodrop_categorical(c, &draw, NULL, 0.5, NULL, &x, &choices, NULL));
    WHEN("keyed_choices", isodrop_categorical(c, &draw, keys, 0, &f32_rows, &x, &choices, &scores));
    isodrop_close(c);
    return status;
}
