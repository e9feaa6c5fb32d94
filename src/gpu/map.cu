/* The operations that draw nothing: fill, both kinds of test, and threshold. */
#include "launch.h"

namespace {

template <class F>
struct Fill : FloatOperation<F> {
    static constexpr int dense_runs = 2; /* with 1, thread blocks cannot start fast enough */

    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &, const R &run, Operation::Nothing,
                              uint32_t) {
        Fill::store(job, run, OUT, [&](int) { return F::reals(job.values).low; });
    }
};

template <class F>
struct Copy : FloatOperation<F> {
    using Data = typename FloatOperation<F>::Data;

    template <class R>
    static DEVICE Data load(const Job &job, const R &run) {
        return Data::load(job.data, run, X);
    }

    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &, const R &run, const Data &x, uint32_t) {
        x.store(job.data, run, OUT);
    }
};

template <class F>
struct Scale : Copy<F> {
    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &, const R &run,
                              const typename Copy<F>::Data &x, uint32_t) {
        Scale::store(job, run, OUT,
                     [&](int i) { return F::widen(x.get(i)) * F::reals(job.values).scale; });
    }
};

template <class F>
struct Threshold : Copy<F> {
    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &, const R &run,
                              const typename Copy<F>::Data &x, uint32_t) {
        const auto reals = F::reals(job.values);
        Threshold::store(job, run, OUT,
                         [&](int i) { return ELEMENT_THRESHOLD(F::widen(x.get(i)), reals); });
    }
};

} // namespace

vendor::Error launch_map(const target &target, const plan &plan) {
    switch (plan.op) {
    case OP_FILL:
        return launch_typed<Fill>(target, plan);
    case OP_COPY:
        return launch_typed<Copy>(target, plan);
    case OP_SCALE:
        return launch_typed<Scale>(target, plan);
    default:
        return launch_typed<Threshold>(target, plan);
    }
}
