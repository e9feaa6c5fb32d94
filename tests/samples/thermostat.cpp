// Runs the thermostat of docs/fusing.md on the host, one thread after the other.
// examples/tests/samples.sh names the sample's file in SAMPLE.
#include <isodrop/distributions.h>
#include <isodrop/isodrop.h>

#include <cstdio>
#include <set>
#include <vector>

struct float3 {
    float x, y, z;
};
struct {
    int x;
} blockIdx, blockDim, threadIdx;

#ifdef SAMPLE
#define __global__ // NOLINT(bugprone-reserved-identifier): CUDA's name
#include SAMPLE
#else
void thermostat(float3 *, const int64_t *, int, uint64_t, uint64_t, float, float);
#endif

int main() {
    // Each local number on each rank, with the rank in the top two bits.
    std::vector<int64_t> ids;
    for (uint64_t rank = 0; rank < 4; rank++)
        for (uint64_t local = 0; local < 8; local++)
            ids.push_back(static_cast<int64_t>(rank << 62 | local));
    const int n = static_cast<int>(ids.size());
    const uint64_t seed = 42, steps = 3;

    isodrop_context *context = nullptr;
    if (isodrop_open(ISODROP_CPU, -1, &context))
        return 1;
    std::set<float> distinct;
    int differences = 0;
    for (uint64_t step = 0; step < steps; step++) {
        std::vector<float3> velocity(ids.size());
        blockDim.x = 1;
        for (blockIdx.x = 0; blockIdx.x < n; blockIdx.x++)
            thermostat(velocity.data(), ids.data(), n, seed, step, 0, 2);
        for (int i = 0; i < n; i++) {
            float z[3];
            const isodrop_draw draw = isodrop_at(seed, static_cast<uint64_t>(ids[i]), 4 * step);
            const isodrop_tensor out = isodrop_vector(z, ISODROP_F32, 3);
            const float3 v = velocity[i];
            differences += isodrop_normal(context, &draw, 0, 2, &out) != ISODROP_OK ||
                           v.x != z[0] || v.y != z[1] || v.z != z[2];
            distinct.insert({v.x, v.y, v.z});
        }
    }
    isodrop_close(context);
    const size_t repeats = 3 * steps * ids.size() - distinct.size();
    printf("%d particles differ from isodrop_normal, and %zu values repeat\n", differences,
           repeats);
    return differences || repeats;
}
