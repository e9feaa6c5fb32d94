/* The operations that keep or drop: a mask alone, and every kind of dropout. */
#include "launch.h"

namespace {

/* Draws the mask, and writes it where one is asked for. */
template <class F>
struct Keep : FloatOperation<F> {
    static constexpr bool draws = true, draws_keeps = true;

    static DEVICE plan_mask mask_written(const Job &job) { return job.mask; }

    template <int N, class K, class R>
    static DEVICE uint32_t keeps(const Job &job, const K &key, const R &run) {
        return draw_keeps<N>(key, run, job.values.threshold);
    }

    /* Stores f(slot, keep, multiply) as the output. */
    template <class R, class Function>
    static DEVICE void store_kept(const Job &job, const R &run, uint32_t kept, Function f) {
        const auto result = [&](bool multiply) {
            return F::template narrow<Keep::width>(
                [&](int i) { return f(i, kept >> i & 1, multiply); });
        };
        (job.values.multiply ? result(true) : result(false)).store(job.data, run, OUT);
    }

    template <class R>
    static DEVICE void store_mask(const Job &job, plan_mask kind, const R &run, uint32_t kept) {
        if (kind == MASK_BYTE) {
            Pack<uint8_t, Keep::width> bytes;
            UNROLLED(i, (Keep::width + 3) / 4) bytes.words[i] = spread_bits(kept >> 4 * i);
            bytes.store(job.data, run, MASK);
        } else if (kind == MASK_FLOAT) {
            Keep::store(job, run, MASK,
                        [&](int i) { return typename F::Real(kept >> i & 1 ? 1 : 0); });
        }
    }
};

/* Philox is its limit, so even the test of the mask's kind is left to the compiler. */
template <class F, plan_mask Kind>
struct Mask : Keep<F> {
    static constexpr int lead = MASK, dense_runs = Kind == MASK_BIT ? 16 : 4;
    static constexpr bool bits_alone = Kind == MASK_BIT;

    static DEVICE plan_mask mask_written(const Job &) { return Kind; }

    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &, const R &run, Operation::Nothing,
                              uint32_t kept) {
        Mask::store_mask(job, Kind, run, kept);
    }
};

template <class F>
using FloatMask = Mask<F, MASK_FLOAT>;

template <class F>
struct Dropout : Keep<F> {
    using Data = typename Keep<F>::Data;
    static constexpr int tile_depth = 8, row_runs = Keep<F>::width == 8 ? 3 : 2,
                         shard_runs = Keep<F>::width == 8 ? 4 : 2;

    template <class R>
    static DEVICE Data load(const Job &job, const R &run) {
        return Data::load(job.data, run, X);
    }

    template <class R>
    static DEVICE void store_data(const Job &job, const R &run, const Data &x, uint32_t kept) {
        const auto scale = F::reals(job.values).scale;
        Dropout::store_kept(job, run, kept, [&](int i, bool keep, bool multiply) {
            return ELEMENT_DROPOUT(F::widen(x.get(i)), keep, scale, multiply);
        });
    }

    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &, const R &run, const Data &x,
                              uint32_t kept) {
        store_data(job, run, x, kept);
        Dropout::store_mask(job, job.mask, run, kept);
    }
};

template <class F>
struct Fused : Keep<F> {
    using Data = typename Keep<F>::Data;
    static constexpr int tile_depth = 2, row_runs = Keep<F>::width == 8 ? 2 : 1, shard_runs = 1;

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

    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &, const R &run, const Inputs &in,
                              uint32_t kept) {
        const auto scale = F::reals(job.values).scale;
        const float zero = ELEMENT_ZERO(job.data[RESIDUAL]);
        Fused::store_kept(job, run, kept, [&](int i, bool keep, bool multiply) {
            const auto x = F::widen(in.x.get(i)), bias = F::widen(in.bias.get(i));
            const auto residual = F::widen(in.residual.get(i));
            return ELEMENT_FUSED(x, bias, residual, zero, keep, scale, multiply);
        });
        Fused::store_mask(job, job.mask, run, kept);
    }
};

/* Backward from a stored mask. Bits are read as if drawn; other masks are read as data. */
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

    template <int N, class K, class R>
    static DEVICE uint32_t keeps(const Job &job, const K &, const R &run) {
        if (job.mask != MASK_BIT || run.begin >= run.end)
            return 0;
        const uint64_t first = run.at[MASK] + run.begin;
        uint32_t bits = job.mask_byte(first);
        if (int(first % 8) + run.end - run.begin > 8)
            bits |= uint32_t(job.mask_byte(first + 8)) << 8;
        return bits >> first % 8 << run.begin;
    }

    template <class K, class R>
    static DEVICE void finish(const Job &job, const K &, const R &run, const Inputs &in,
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
    case OP_MASK: /* for bits and bytes, BF16 stands for any type of 8 to a run */
        if (plan.mask == MASK_BIT)
            return launch_walk<Mask<BF16, MASK_BIT>>(target, plan);
        if (plan.mask == MASK_BYTE)
            return launch_walk<Mask<BF16, MASK_BYTE>>(target, plan);
        return launch_typed<FloatMask>(target, plan);
    case OP_DROPOUT:
        return launch_typed<Dropout>(target, plan);
    case OP_FUSED:
        return launch_typed<Fused>(target, plan);
    default:
        return launch_typed<Masked>(target, plan);
    }
}
