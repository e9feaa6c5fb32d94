/* Peers from the vendor's generator library, cuRAND or hipRAND. */
#include "gpu.h"

#if defined(__HIP__) ? defined(HAVE_BENCH_HIPRAND) : defined(HAVE_BENCH_CURAND)

#ifdef __HIP__
#include <hiprand/hiprand.h>
#define RAND(name) hiprand##name
#define RAND_CONSTANT(name) HIPRAND_##name
#define RAND_NAME "hiprand"
#else
#include <curand.h>
#define RAND(name) curand##name
#define RAND_CONSTANT(name) CURAND_##name
#define RAND_NAME "curand"
#endif

namespace {

constexpr RAND(RngType_t) philox = RAND_CONSTANT(RNG_PSEUDO_PHILOX4_32_10);
constexpr RAND(RngType_t) xorwow = RAND_CONSTANT(RNG_PSEUDO_XORWOW);

template <RAND(RngType_t) kind>
RAND(Generator_t)
generator;

bool rand_ok(RAND(Status_t) status) {
    return status == RAND_CONSTANT(STATUS_SUCCESS) ||
           fail(RAND_NAME " status %d", static_cast<int>(status));
}

template <RAND(RngType_t) kind>
bool create(const call * /*unused*/) {
    return generator<kind> || (rand_ok(RAND(CreateGenerator)(&generator<kind>, kind)) &&
                               rand_ok(RAND(SetStream)(generator<kind>, stream)));
}

template <RAND(RngType_t) kind>
bool uniform(const call *c) {
    if (c->y.dtype == ISODROP_F64)
        return rand_ok(RAND(GenerateUniformDouble)(generator<kind>,
                                                   static_cast<double *>(c->y.data), c->elements));
    return rand_ok(
        RAND(GenerateUniform)(generator<kind>, static_cast<float *>(c->y.data), c->elements));
}

__device__ float drop(float x, float uniform) {
    constexpr float p = DROP_SHARE, scale = 1 / (1 - DROP_SHARE);
    return uniform >= p ? x * scale : 0;
}

__global__ void mask_kernel(float4 *__restrict__ y, const float4 *__restrict__ x,
                            const float4 *__restrict__ uniforms, size_t count) {
    const size_t i = thread_index();
    if (i >= count)
        return;
    const float4 in = x[i], u = uniforms[i];
    y[i] = make_float4(drop(in.x, u.x), drop(in.y, u.y), drop(in.z, u.z), drop(in.w, u.w));
}

bool prepare_two_pass(const call *c) {
    return create<philox>(c) && reserve(c->on, BUFFER_SCRATCH, c->elements * sizeof(float));
}

/* The usual recipe: uniforms into a buffer, then a kernel that drops by them. */
bool two_pass(const call *c) {
    void *uniforms = c->on->buffers[BUFFER_SCRATCH].data;
    const size_t count = c->elements / 4;
    if (!rand_ok(
            RAND(GenerateUniform)(generator<philox>, static_cast<float *>(uniforms), c->elements)))
        return false;
    mask_kernel<<<blocks_for(count), block_threads, 0, stream>>>(
        static_cast<float4 *>(c->y.data), static_cast<const float4 *>(c->x.data),
        static_cast<const float4 *>(uniforms), count);
    return launched();
}

} // namespace

peer *add_generator_peers(peer *to) {
    constexpr unsigned wide = TYPE(F32) | TYPE(F64);
    *to++ = {RAND_NAME "-philox", UNIFORM, wide, false, create<philox>, uniform<philox>};
    *to++ = {RAND_NAME "-xorwow", UNIFORM, wide, false, create<xorwow>, uniform<xorwow>};
    *to++ = {RAND_NAME "-two-pass", TRAIN, TYPE(F32), false, prepare_two_pass, two_pass};
    return to;
}

#else

peer *add_generator_peers(peer *to) {
    return to;
}

#endif
