/* The operations that keep or drop: a mask alone, and every kind of dropout. */
#include "launch.h"

#ifndef TUNE_MASK_RUNS
#define TUNE_MASK_RUNS 1
#endif

namespace {

/* Draws the mask, and writes it where one is asked for. */
template <class F>
struct Keep : FloatOperation<F> {
    static constexpr bool writes_mask = true;

    template <int N, class R>
    static DEVICE uint32_t keeps(const Job &job, const Key &key, const R &run) {
        return draw_keeps<N>(key, run, job.values.threshold);
    }

    template <class R>
    static DEVICE void store_mask(const Job &job, const R &run, uint32_t kept) {
        if (job.mask == MASK_BYTE) {
            Pack<uint8_t, Keep::width> bytes;
            UNROLLED(i, (Keep::width + 3) / 4) bytes.words[i] = spread_bits(kept >> 4 * i);
            bytes.store(job.data, run, MASK);
        } else if (job.mask == MASK_FLOAT) {
            Keep::store(job, run, MASK,
                        [&](int i) { return typename F::Real(kept >> i & 1 ? 1 : 0); });
        }
    }
};

template <class F>
struct Mask : Keep<F> {
    static constexpr int lead = MASK, dense_runs = TUNE_MASK_RUNS;

    template <class R>
    static DEVICE void finish(const Job &job, const Key &, const R &run, Operation::Nothing,
                              uint32_t kept) {
        Mask::store_mask(job, run, kept);
    }
};

template <class F>
struct Dropout : Keep<F> {
    using Data = typename Keep<F>::Data;
    static constexpr int tile_depth = TUNE_TILE_DEPTH;

    template <class R>
    static DEVICE Data load(const Job &job, const R &run) {
        return Data::load(job.data, run, X);
    }

    template <class R>
    static DEVICE void store_data(const Job &job, const R &run, const Data &x, uint32_t kept) {
        const auto scale = F::reals(job.values).scale;
        const auto result = [&](bool multiply) {
            return F::template narrow<Dropout::width>([&](int i) {
                const bool keep = kept >> i & 1;
                return ELEMENT_DROPOUT(F::widen(x.get(i)), keep, scale, multiply);
            });
        };

        (job.values.multiply ? result(true) : result(false)).store(job.data, run, OUT);
    }

    template <class R>
    static DEVICE void finish(const Job &job, const Key &, const R &run, const Data &x,
                              uint32_t kept) {
        store_data(job, run, x, kept);
        Dropout::store_mask(job, run, kept);
    }
};

template <class F>
struct Fused : Keep<F> {
    using Data = typename Keep<F>::Data;
    static constexpr int tile_depth = 2;

    struct Inputs {
        Data x, bias, residual;
    };

    template <class R>
    static DEVICE Inputs load(const Job &job, const R &run) {
        const Data absent =
            F::template narrow<Fused::width>([](int) { return typename F::Real(ELEMENT_ABSENT); });
        return {Data::load(job.data, run, X),
                job.data[BIAS] ? Data::load(job.data, run, BIAS) : absent,
                job.data[RESIDUAL] ? Data::load(job.data, run, RESIDUAL) : absent};
    }

    template <class R>
    static DEVICE void finish(const Job &job, const Key &, const R &run, const Inputs &in,
                              uint32_t kept) {
        const auto scale = F::reals(job.values).scale;
        const bool has_residual = job.data[RESIDUAL], multiply = job.values.multiply;
        Fused::store(job, run, OUT, [&](int i) {
            const bool keep = kept >> i & 1;
            const auto x = F::widen(in.x.get(i)), bias = F::widen(in.bias.get(i));
            const auto residual = F::widen(in.residual.get(i));
            return ELEMENT_FUSED(x, bias, residual, has_residual, keep, scale, multiply);
        });
        Fused::store_mask(job, run, kept);
    }
};

/* Backward from a stored mask. Bits lie along the run axis, like drawn ones; other masks are data.
 */
template <class F>
struct Masked : FloatOperation<F> {
    using Data = typename FloatOperation<F>::Data;
    using Bytes = Pack<uint8_t, FloatOperation<F>::width>;
    static constexpr int tile_depth = 4;

    struct Inputs {
        Data x, floats;
        Bytes bytes;
    };

    template <class R>
    static DEVICE Inputs load(const Job &job, const R &run) {
        return {Data::load(job.data, run, X),
                job.mask == MASK_FLOAT ? Data::load(job.data, run, MASK) : Data{},
                job.mask == MASK_BYTE ? Bytes::load(job.data, run, MASK) : Bytes{}};
    }

    template <int N, class R>
    static DEVICE uint32_t keeps(const Job &job, const Key &, const R &run) {
        if (job.mask != MASK_BIT || run.begin >= run.end)
            return 0;
        const uint64_t first = run.at[MASK] + run.begin;
        uint32_t bits = job.mask_byte(first);
        if (int(first % 8) + run.end - run.begin > 8)
            bits |= uint32_t(job.mask_byte(first + 8)) << 8;
        return bits >> first % 8 << run.begin;
    }

    template <class R>
    static DEVICE void finish(const Job &job, const Key &, const R &run, const Inputs &in,
                              uint32_t kept) {
        if (job.mask == MASK_BYTE) {
            UNROLLED(i, Masked::width) kept |= uint32_t(in.bytes.get(i) != 0) << i;
        } else if (job.mask == MASK_FLOAT) {
            UNROLLED(i, Masked::width) kept |= uint32_t(F::widen(in.floats.get(i)) != 0) << i;
        }
        Dropout<F>::store_data(job, run, in.x, kept);
    }
};

} // namespace

vendor::Error launch_apply(const target &target, const plan &plan) {
    switch (plan.op) {
    case OP_MASK:
        return launch_typed<Mask>(target, plan);
    case OP_DROPOUT:
        return launch_typed<Dropout>(target, plan);
    case OP_FUSED:
        return launch_typed<Fused>(target, plan);
    default:
        return launch_typed<Masked>(target, plan);
    }
}
