// Dropout fused into a kernel of one's own: a softmax that drops its outputs as it writes them.
// The program checks that it drops exactly the elements that isodrop_mask does.
#include "example.h"

#include <cuda_runtime.h>
#include <isodrop/philox.h>

#include <vector>

constexpr int ROWS = 512, COLUMNS = 197, WARP = 32;

template <class Join>
__device__ float across_warp(float value, Join join) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = join(value, __shfl_xor_sync(0xffffffff, value, distance));
    return value;
}

// One warp takes one row.
__global__ void softmax_dropout(const float *x, float *y, isodrop_key key, uint32_t threshold,
                                float scale) {
    const uint64_t row = uint64_t{blockIdx.x} * COLUMNS; // the index of the row's first element
    const int lane = static_cast<int>(threadIdx.x);

    float top = -INFINITY, sum = 0;
    for (int column = lane; column < COLUMNS; column += WARP)
        top = fmaxf(top, x[row + column]);
    top = across_warp(top, [](float a, float b) { return fmaxf(a, b); });
    for (int column = lane; column < COLUMNS; column += WARP)
        sum += expf(x[row + column] - top);
    sum = across_warp(sum, [](float a, float b) { return a + b; });

    // Philox makes four words at a time, so each thread takes four neighbours.
    for (int column = 4 * lane; column < COLUMNS; column += 4 * WARP) {
        const uint64_t index = row + column;
        const uint32_t kept = isodrop_keep4(key, index, threshold);
        for (int i = 0; i < 4 && column + i < COLUMNS; i++)
            y[index + i] = kept >> i & 1 ? expf(x[index + i] - top) / sum * scale : 0;
    }
}

int main() {
    constexpr int n = ROWS * COLUMNS;
    constexpr double p = 0.1;
    isodrop_context *context = nullptr;
    must(isodrop_open(ISODROP_CUDA, -1, &context));
    auto *x = static_cast<float *>(device_alloc(context, n * sizeof(float)));
    auto *y = static_cast<float *>(device_alloc(context, n * sizeof(float)));
    void *mask = device_alloc(context, n);

    const isodrop_draw input = isodrop_at(42, 0, 0), layer = isodrop_at(42, 1, 0);
    const isodrop_tensor scores = isodrop_matrix(x, ISODROP_F32, ROWS, COLUMNS, COLUMNS);
    must(isodrop_uniform(context, &input, -4, 4, &scores));
    softmax_dropout<<<ROWS, WARP>>>(x, y, layer.key, isodrop_keep_threshold(p),
                                    static_cast<float>(isodrop_inverted_scale(p)));
    if (const cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "softmax_dropout: %s\n", cudaGetErrorString(error));
        return EXIT_FAILURE;
    }

    const isodrop_tensor stored = isodrop_matrix(mask, ISODROP_U8, ROWS, COLUMNS, COLUMNS);
    must(isodrop_mask(context, &layer, p, &stored));

    std::vector<float> output(n);
    std::vector<uint8_t> kept(n);
    must(isodrop_download(context, output.data(), y, n * sizeof(float)));
    must(isodrop_download(context, kept.data(), mask, n));
    int differences = 0;
    double total = 0;
    for (int i = 0; i < n; i++) {
        differences += (output[i] != 0) != (kept[i] != 0);
        total += output[i];
    }
    printf("mean row sum: %.2f\n", total / ROWS);
    printf("differences from isodrop_mask: %d of %d\n", differences, n);

    must(isodrop_free(context, x));
    must(isodrop_free(context, y));
    must(isodrop_free(context, mask));
    isodrop_close(context);
    return differences == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
