/* One dropout layer on the best backend present: train, backward and test.
 * Run it again with ISODROP_BACKEND=cpu: only the first line and the speed change. */
#define _POSIX_C_SOURCE 200809L

#include "example.h"

#include <inttypes.h>
#include <time.h>

enum { N = 1 << 24, TIMED_CALLS = 10 };
static const size_t BYTES = N * sizeof(float);
static const double P = 0.1;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(void) {
    isodrop_context *context = NULL;
    must(isodrop_open(ISODROP_AUTO, -1, &context));
    printf("backend: %s (%s)\n", isodrop_backend_name(isodrop_backend_of(context)),
           isodrop_device_name(context));
    print_auto_reason(context);

    float *host = host_alloc(BYTES);
    const isodrop_tensor x = isodrop_vector(device_alloc(context, BYTES), ISODROP_F32, N);
    const isodrop_tensor y = isodrop_vector(device_alloc(context, BYTES), ISODROP_F32, N);

    /* A generator hands out draws that never overlap. */
    isodrop_key generator = {.seed = 42};
    const isodrop_draw input = isodrop_take(&generator, N);
    const isodrop_draw layer = isodrop_take(&generator, N);
    must(isodrop_uniform(context, &input, 1, 2, &x));

    /* Train. No input is 0, so each 0 in y is a dropped element. */
    must(isodrop_dropout_train(context, &layer, P, ISODROP_INVERTED, &x, &y, NULL));
    must(isodrop_download(context, host, y.data, BYTES));
    uint64_t digest = digest_of(host, N, 0);
    int64_t kept = 0;
    for (int64_t i = 0; i < N; i++)
        kept += host[i] != 0;
    printf("kept:    %.4f of %d elements, at p = %g\n", (double)kept / N, N, P);

    /* Backward, in place, from a gradient of ones. It regenerates the mask from the layer's
     * draw. */
    must(isodrop_fill(context, 1, &y));
    must(isodrop_dropout_backward(context, &layer, P, ISODROP_INVERTED, &y, &y));
    must(isodrop_download(context, host, y.data, BYTES));
    digest += digest_of(host, N, N);

    /* Test: inverted dropout passes its input through. */
    must(isodrop_dropout_test(context, P, ISODROP_INVERTED, &x, &y));
    must(isodrop_download(context, host, y.data, BYTES));
    digest += digest_of(host, N, 2 * (int64_t)N);

    const double start = seconds();
    for (int i = 0; i < TIMED_CALLS; i++)
        must(isodrop_dropout_train(context, &layer, P, ISODROP_INVERTED, &x, &y, NULL));
    must(isodrop_synchronize(context));
    const double rate = TIMED_CALLS / (seconds() - start) * 1e-9;
    printf("speed:   %.2f G elements/s in training (%.1f GB/s)\n", rate * N,
           rate * 2 * (double)BYTES);
    printf("digest:  %016" PRIx64 "\n", digest);

    must(isodrop_free(context, x.data));
    must(isodrop_free(context, y.data));
    free(host);
    isodrop_close(context);
    return 0;
}
