/* Peers from the vendor's generator library, cuRAND or hipRAND. */
#include "../driver/gpu.h"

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
bool create(const job * /*unused*/) {
    return generator<kind> || (rand_ok(RAND(CreateGenerator)(&generator<kind>, kind)) &&
                               rand_ok(RAND(SetStream)(generator<kind>, stream)));
}

template <RAND(RngType_t) kind>
bool uniform(const job *j) {
    if (job_out(j)->dtype == ISODROP_F64)
        return rand_ok(RAND(GenerateUniformDouble)(
            generator<kind>, static_cast<double *>(job_out(j)->data), j->elements));
    return rand_ok(RAND(GenerateUniform)(generator<kind>, static_cast<float *>(job_out(j)->data),
                                         j->elements));
}

template <typename real>
using normal_generator = RAND(Status_t) (*)(RAND(Generator_t), real *, size_t, real, real);

template <normal_generator<float> narrow, normal_generator<double> wide>
bool normal(const job *j) {
    void *out = job_out(j)->data;
    return rand_ok(job_out(j)->dtype == ISODROP_F64
                       ? wide(generator<philox>, static_cast<double *>(out), j->elements, 0, 1)
                       : narrow(generator<philox>, static_cast<float *>(out), j->elements, 0, 1));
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

bool prepare_two_pass(const job *j) {
    return create<philox>(j) && reserve(j->on, BUFFER_SCRATCH, j->elements * sizeof(float));
}

/* The usual recipe: uniforms into a buffer, then a kernel that drops by them. */
bool two_pass(const job *j) {
    void *uniforms = j->on->buffers[BUFFER_SCRATCH].data;
    const size_t count = j->elements / 4;
    if (!rand_ok(
            RAND(GenerateUniform)(generator<philox>, static_cast<float *>(uniforms), j->elements)))
        return false;
    mask_kernel<<<blocks_for(count), block_threads, 0, stream>>>(
        static_cast<float4 *>(job_out(j)->data), static_cast<const float4 *>(job_x(j)->data),
        static_cast<const float4 *>(uniforms), count);
    return launched();
}

} // namespace

peer *add_generator_peers(peer *to) {
    runner *const plain = normal<RAND(GenerateNormal), RAND(GenerateNormalDouble)>;
    runner *const logarithmic = normal<RAND(GenerateLogNormal), RAND(GenerateLogNormalDouble)>;
    const char *const uniforms = "/uniform/f(32|64)/dense$", *const name = RAND_NAME "-philox";
    *to++ = {name, uniforms, 0, create<philox>, uniform<philox>};
    *to++ = {RAND_NAME "-xorwow", uniforms, 0, create<xorwow>, uniform<xorwow>};
    *to++ = {RAND_NAME "-two-pass", "/train/f32/dense$", 0, prepare_two_pass, two_pass};
    *to++ = {name, "/normal/f(32|64)/dense$", 0, create<philox>, plain};
    *to++ = {name, "/log-normal/f(32|64)/dense$", 0, create<philox>, logarithmic};
    /* The vendors have no 16-bit normals, so those rows are compared with their f32 normals. */
    const char *const in_f32 = RAND_NAME "-philox-f32";
    *to++ = {in_f32, "/normal/b?f16/dense$", ISODROP_F32, create<philox>, plain};
    *to++ = {in_f32, "/log-normal/b?f16/dense$", ISODROP_F32, create<philox>, logarithmic};
    return to;
}

#else

peer *add_generator_peers(peer *to) {
    return to;
}

#endif
