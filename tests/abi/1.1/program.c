/* A program of version 1.1, which uses all that this version added. It is compiled against that
 * version's header, which is kept beside it, and runs on today's library. Nothing in this folder
 * may change. */
#include "isodrop/isodrop.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What it printed when it ran on the library of version 1.1. */
static const uint64_t DIGEST = 0xfd7589970ceb7d20;

enum { ROWS = 7, COLUMNS = 43, PITCH = COLUMNS + 3, BYTES = 4096 };

static isodrop_context *context;
static uint64_t digest = 0xcbf29ce484222325;

static void must(isodrop_status status) {
    if (status != ISODROP_OK) {
        fprintf(stderr, "%s\n", isodrop_last_error());
        exit(EXIT_FAILURE);
    }
}

static void *on_device(const void *host, size_t bytes) {
    void *data = NULL;
    must(isodrop_alloc(context, bytes, &data));
    must(isodrop_upload(context, data, host, bytes));
    return data;
}

static isodrop_tensor new_matrix(isodrop_dtype dtype, int64_t pitch) {
    static const char zeros[BYTES];
    return isodrop_matrix(on_device(zeros, BYTES), dtype, ROWS, COLUMNS, pitch);
}

/* Adds all the memory of a call's output to the digest. */
static void record(isodrop_status status, const isodrop_tensor *out) {
    unsigned char bytes[BYTES];
    must(status);
    must(isodrop_download(context, bytes, out->data, BYTES));
    for (size_t i = 0; i < BYTES; i++)
        digest = (digest ^ bytes[i]) * 0x100000001b3;
}

static void run_distributions(const isodrop_draw *draw, isodrop_dtype dtype) {
    const isodrop_tensor out = new_matrix(dtype, PITCH);
    record(isodrop_uniform(context, draw, -3, 4, &out), &out);
    record(isodrop_normal(context, draw, 0.5, 2, &out), &out);
    record(isodrop_log_normal(context, draw, 0.1, 0.7, &out), &out);
    record(isodrop_exponential(context, draw, 3, &out), &out);
    record(isodrop_truncated_normal(context, draw, 0, 0.02, -0.04, 0.04, &out), &out);
    record(isodrop_truncated_normal(context, draw, 1, 2, 7, INFINITY, &out), &out);
    must(isodrop_free(context, out.data));
}

static void run_mixed(const isodrop_draw *draw, isodrop_dtype from, isodrop_dtype to) {
    const isodrop_tensor x = new_matrix(from, COLUMNS), residual = new_matrix(to, COLUMNS);
    const isodrop_tensor y = new_matrix(to, PITCH), mask = new_matrix(ISODROP_BIT, COLUMNS);
    const isodrop_tensor bias = isodrop_vector(residual.data, to, COLUMNS);
    const isodrop_draw first = isodrop_at(5, 6, 7), second = isodrop_at(8, 9, 10);
    must(isodrop_normal(context, &first, 0, 1, &x));
    must(isodrop_normal(context, &second, 0, 1, &residual));
    record(isodrop_dropout_train(context, draw, 0.3, ISODROP_INVERTED, &x, &y, &mask), &y);
    record(isodrop_dropout_backward(context, draw, 0.4, ISODROP_MULTIPLY, &x, &y), &y);
    record(isodrop_dropout_backward_masked(context, 0.3, ISODROP_CLASSIC, &mask, &x, &y), &y);
    record(isodrop_bias_dropout_add(context, draw, 0.1, 0, &x, &bias, &residual, &y, &mask), &y);
    record(ISODROP_OK, &mask);
    if (from == ISODROP_F32) {
        record(isodrop_stochastic_round(context, draw, &x, NULL, &y), &y);
        record(isodrop_stochastic_round(context, draw, &x, &residual, &y), &y);
        record(isodrop_stochastic_round(context, draw, &x, &y, &y), &y);
    }
    must(isodrop_free(context, x.data));
    must(isodrop_free(context, residual.data));
    must(isodrop_free(context, y.data));
    must(isodrop_free(context, mask.data));
}

static void run_all(const isodrop_draw *draw) {
    for (isodrop_dtype dtype = ISODROP_F32; dtype <= ISODROP_BF16; dtype++)
        run_distributions(draw, dtype);
    for (isodrop_dtype half = ISODROP_F16; half <= ISODROP_BF16; half++) {
        run_mixed(draw, ISODROP_F32, half);
        run_mixed(draw, half, ISODROP_F32);
    }
}

/* A named backend passes over none. Where ISODROP_AUTO takes the CPU, it says why. */
static int reasons_are_right(void) {
    isodrop_context *named = NULL;
    must(isodrop_open(ISODROP_CPU, -1, &named));
    const int silent = !*isodrop_auto_reason(named) && !*isodrop_auto_reason(NULL);
    isodrop_close(named);
    return silent && (isodrop_backend_of(context) != ISODROP_CPU || *isodrop_auto_reason(context));
}

int main(void) {
    /* A later library that read its own fields from this draw would find them spoilt. */
    struct {
        isodrop_draw draw;
        unsigned char beyond[4096];
    } held;
    memset(&held, 0xa5, sizeof held);
    must(isodrop_open(ISODROP_AUTO, -1, &context));

    isodrop_key generator = {42, 1, 3};
    held.draw = isodrop_take(&generator, (uint64_t)ROWS * COLUMNS);
    run_all(&held.draw);

    /* The rows' ids count from 1, with a repeat, and one that is outside the global shape. */
    int64_t ids[ROWS + COLUMNS] = {20, 1, 7, 7, 8, 1000003, 2};
    for (int column = 0; column < COLUMNS; column++)
        ids[ROWS + column] = column * 37 % 100;
    int64_t *ids_there = on_device(ids, sizeof ids);
    held.draw = isodrop_take(&generator, 2000);
    held.draw.global_shape[0] = 20;
    held.draw.global_shape[1] = 100;
    held.draw.origin[0] = -1;
    held.draw.origin[1] = 51;
    held.draw.ids[0] = ids_there;
    run_all(&held.draw);
    held.draw.origin[1] = 0;
    held.draw.ids[1] = ids_there + ROWS;
    run_all(&held.draw);
    held.draw.shared_axes = 1;
    run_all(&held.draw);
    must(isodrop_free(context, ids_there));

    printf("isodrop %s on %s %d (%s): %#" PRIx64 "\n", isodrop_version(),
           isodrop_backend_name(isodrop_backend_of(context)), isodrop_device_of(context),
           isodrop_device_name(context), digest);
    const int right = digest == DIGEST && reasons_are_right();
    isodrop_close(context);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
