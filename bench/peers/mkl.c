/* oneMKL's Philox as a peer on one core. */
#include "config.h"

#include "../driver/failure.h"
#include "../driver/job.h"

#ifdef HAVE_BENCH_MKL

#include <mkl_vsl.h>

static VSLStreamStatePtr stream;

static bool mkl_ok(int status) {
    return status == VSL_STATUS_OK || fail("oneMKL status %d", status);
}

static bool create(const job *j) {
    (void)j;
    return stream || mkl_ok(vslNewStream(&stream, VSL_BRNG_PHILOX4X32X10, 1));
}

static bool uniform(const job *j) {
    return mkl_ok(vsRngUniform(VSL_RNG_METHOD_UNIFORM_STD, stream, (MKL_INT)j->elements,
                               job_out(j)->data, 0, 1));
}

static bool normal_by(int method, const job *j) {
    return mkl_ok(vsRngGaussian(method, stream, (MKL_INT)j->elements, job_out(j)->data, 0, 1));
}

static bool normal_by_pairs(const job *j) {
    return normal_by(VSL_RNG_METHOD_GAUSSIAN_BOXMULLER2, j);
}

static bool normal_by_quantile(const job *j) {
    return normal_by(VSL_RNG_METHOD_GAUSSIAN_ICDF, j);
}

void add_mkl_peers(peer *to) {
    to[0] = (peer){"mkl-philox", "/uniform/f32/beside-mkl$", 0, create, uniform};
    to[1] = (peer){"mkl-box-muller", "/normal/f32/beside-mkl$", 0, create, normal_by_pairs};
    to[2] = (peer){"mkl-icdf", "/normal/f32/beside-mkl$", 0, create, normal_by_quantile};
}

#else

static bool missing(const job *j) {
    (void)j;
    return fail("built without oneMKL; see MKL_LIBS in configure --help");
}

void add_mkl_peers(peer *to) {
    to[0] = (peer){"mkl-philox", "/beside-mkl$", 0, missing, missing};
}

#endif
