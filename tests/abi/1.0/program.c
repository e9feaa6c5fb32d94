/* A program of version 1.0. It is compiled against that version's header, which is kept beside it,
 * and runs on today's library. Nothing in this folder may change. */
#include "isodrop/isodrop.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What it printed when it ran on the library of version 1.0. */
static const uint64_t DIGEST = 0x1aa348189ab027fe;

enum { ROWS = 13, COLUMNS = 45, BYTES = 8192 };

static isodrop_context *context;
static uint64_t digest = 0xcbf29ce484222325;

static void must(isodrop_status status) {
    if (status != ISODROP_OK) {
        fprintf(stderr, "%s\n", isodrop_last_error());
        exit(EXIT_FAILURE);
    }
}

static isodrop_tensor new_matrix(isodrop_dtype dtype) {
    static const char zeros[BYTES];
    void *data = NULL;
    must(isodrop_alloc(context, BYTES, &data));
    must(isodrop_upload(context, data, zeros, BYTES));
    return isodrop_dense(data, dtype, 2, (const int64_t[]){ROWS, COLUMNS});
}

/* Adds all the memory of a call's output to the digest. */
static void record(isodrop_status status, const isodrop_tensor *out) {
    unsigned char bytes[BYTES];
    must(status);
    must(isodrop_download(context, bytes, out->data, BYTES));
    for (size_t i = 0; i < BYTES; i++)
        digest = (digest ^ bytes[i]) * 0x100000001b3;
}

static void run_floats(const isodrop_draw *draw, isodrop_dtype dtype) {
    const isodrop_tensor x = new_matrix(dtype), dense = new_matrix(dtype);
    const isodrop_tensor mask = new_matrix(ISODROP_BIT);
    const isodrop_tensor y = isodrop_matrix(dense.data, dtype, ROWS, COLUMNS, COLUMNS + 3);
    const isodrop_tensor bias = isodrop_vector(x.data, dtype, COLUMNS);
    const isodrop_draw other = isodrop_at(5, 6, 7);
    record(isodrop_uniform(context, &other, -3, 4, &x), &x);
    record(isodrop_uniform(context, draw, 0, 1, &y), &y);
    record(isodrop_mask(context, draw, 0.2, &y), &y);
    record(isodrop_threshold(context, 0.5, -1, 2, &x, &y), &y);
    record(isodrop_fill(context, 0.1, &y), &y);
    record(isodrop_dropout_train(context, draw, 0.3, ISODROP_INVERTED, &x, &y, &mask), &y);
    record(isodrop_dropout_test(context, 0.3, ISODROP_CLASSIC, &x, &y), &y);
    record(isodrop_dropout_backward(context, draw, 0.4, ISODROP_MULTIPLY, &x, &y), &y);
    record(isodrop_dropout_backward_masked(context, 0.3, ISODROP_CLASSIC, &mask, &x, &y), &y);
    record(isodrop_bias_dropout_add(context, draw, 0.1, 0, &x, &bias, &x, &y, &mask), &y);
    record(ISODROP_OK, &mask);
    must(isodrop_free(context, x.data));
    must(isodrop_free(context, y.data));
    must(isodrop_free(context, mask.data));
}

static void run_all(const isodrop_draw *draw) {
    const isodrop_tensor words = new_matrix(ISODROP_U32);
    record(isodrop_bits(context, draw, &words), &words);
    record(isodrop_uniform_int(context, draw, 3, 1000, &words), &words);
    must(isodrop_free(context, words.data));
    for (isodrop_dtype dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++)
        run_floats(draw, dtype);
}

int main(void) {
    /* A later library that read its own fields from this draw would find them spoilt. */
    struct {
        isodrop_draw draw;
        unsigned char beyond[4096];
    } held;
    memset(&held, 0xa5, sizeof held);
    must(isodrop_open(ISODROP_AUTO, -1, &context));
    must(isodrop_set_stream(context, NULL));
    must(isodrop_set_threads(context, 2));

    isodrop_key generator = {42, 1, 3};
    held.draw = isodrop_take(&generator, (uint64_t)ROWS * COLUMNS);
    run_all(&held.draw);
    held.draw = isodrop_take(&generator, 2000);
    held.draw.global_shape[0] = 20;
    held.draw.global_shape[1] = 100;
    held.draw.origin[0] = 2;
    held.draw.origin[1] = 51;
    run_all(&held.draw);

    isodrop_key *keys = new_matrix(ISODROP_U8).data;
    must(isodrop_upload(context, keys, &generator, sizeof generator));
    must(isodrop_advance(context, keys, 77, NULL));
    must(isodrop_advance(context, keys, ROWS, keys + 1));
    held.draw = isodrop_at(0, 0, 0);
    held.draw.shared_axes = 2;
    held.draw.device_key = keys + 1;
    run_all(&held.draw);
    must(isodrop_synchronize(context));
    must(isodrop_free(context, keys));

    printf("isodrop %s on %s %d (%s): %#" PRIx64 "\n", isodrop_version(),
           isodrop_backend_name(isodrop_backend_of(context)), isodrop_device_of(context),
           isodrop_device_name(context), digest);
    isodrop_close(context);
    return digest == DIGEST && isodrop_device_count(ISODROP_CPU) == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
