/* The operations that turn words into values: bits, uniform floats and uniform integers. */
#include "launch.h"

namespace {

/* At least a Philox block to a run, since here Philox and not memory would be the limit. */
template <class T>
struct Generate : Operation {
    static constexpr int width = sizeof(T) < 4 ? 8 : 4;
    static constexpr int dense_runs = sizeof(T) == 2 ? 12 : sizeof(T) == 4 ? 4 : 2;
    static constexpr bool draws = true, paired = sizeof(T) == 8;
};

struct Bits : Generate<uint32_t> {
    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &key, const R &run, Nothing, uint32_t) {
        const Words<width> w0(key, run, 0);
        Pack<uint32_t, width> out = {};
        UNROLLED(i, width) out.put(i, w0[i]);
        out.store(job.data, run, OUT);
    }
};

template <class F>
struct Uniform : Generate<typename F::Bits> {
    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &key, const R &run, Operation::Nothing,
                              uint32_t) {
        constexpr int width = Uniform::width;
        constexpr bool wide = sizeof(typename F::Real) == 8;
        const Words<width> w0(key, run, 0), w1(key, run, wide);
        const auto result = [&](const auto &range) {
            return F::template narrow<width, true>([&](int i) {
                if constexpr (wide)
                    return isodrop_ranged64(range, w0[i], w1[i]);
                else
                    return isodrop_ranged32(range, w0[i]);
            });
        };
        /* If lo is in the range nothing falls below it, and a bound of -infinity is free. */
        const auto range = F::reals(job.values).range;
        auto unbounded = range;
        unbounded.first = -INFINITY;
        (range.lo >= range.first ? result(unbounded) : result(range)).store(job.data, run, OUT);
    }
};

template <class T, bool Wide = false>
struct Integer : Generate<T> {
    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &key, const R &run, Operation::Nothing,
                              uint32_t) {
        constexpr int width = Integer::width;
        const uint64_t lo = job.values.lo, span = job.values.span;
        const Words<width> w0(key, run, 0), w1(key, run, 1);
        Pack<T, width> out = {};
        if constexpr (Wide) {
            const Words<width> w2(key, run, 2), w3(key, run, 3);
            UNROLLED(i, width) out.put(i, lo + isodrop_below64(span, w0[i], w1[i], w2[i], w3[i]));
        } else {
            UNROLLED(i, width) out.put(i, T(lo + isodrop_below32(span, w0[i], w1[i])));
        }
        out.store(job.data, run, OUT);
    }
};

} // namespace

vendor::Error launch_generate(const target &target, const plan &plan) {
    if (plan.op == OP_BITS)
        return launch_walk<Bits>(target, plan);
    if (plan.op == OP_UNIFORM)
        return launch_typed<Uniform>(target, plan);
    if (plan.words == 4)
        return launch_walk<Integer<uint64_t, true>>(target, plan);
    if (plan.dtype == ISODROP_I64)
        return launch_walk<Integer<uint64_t>>(target, plan);
    if (plan.dtype == ISODROP_U8)
        return launch_walk<Integer<uint8_t>>(target, plan);
    return launch_walk<Integer<uint32_t>>(target, plan);
}
