/* Applies one operation of table.h, in given types, to one run: it loads the inputs, calls the
 * formula for each slot, and stores the results. Every walk is a template over the struct
 * Operation. */
#ifndef ISODROP_GPU_OPERATION_H
#define ISODROP_GPU_OPERATION_H

#include "choice.h"
#include "job.h"

/* Formula<name>::of is that operation's formula, in either compute type. */
template <operation_name>
struct Formula;

#define FORMULA_OF(name, ...)                                                                      \
    template <>                                                                                    \
    struct Formula<OP_##name> {                                                                    \
        static DEVICE auto of(const plan_constants &c, const element32 &e, int variant) {          \
            return formula_##name##32(&c.f32, e, variant);                                         \
        }                                                                                          \
        static DEVICE auto of(const plan_constants &c, const element64 &e, int variant) {          \
            return formula_##name##64(&c.f64, e, variant);                                         \
        }                                                                                          \
    };
OPERATION_TABLE(FORMULA_OF)

DEVICE uint32_t bits_below(uint32_t bits, int end) {
    return bits & ((1U << end) - 1);
}

/* LeadType is that of OUT, or of MASK where there is no OUT. */
template <operation_name Name, isodrop_dtype LeadType, isodrop_dtype XType>
struct Operation {
    using Lead = Type<LeadType>;
    using Real = typename Lead::Real;

    static constexpr operation_name name = Name;
    static constexpr isodrop_dtype lead_type = LeadType;
    static constexpr operation_source source = operations[Name].source;
    static constexpr operation_result result = operations[Name].result;
    static constexpr unsigned inputs = operations[Name].inputs;
    static constexpr int variants = operations[Name].variants;
    static constexpr bool tuned = operations[Name].tuning == TUNED;
    static constexpr bool mixed = LeadType != XType;
    static constexpr int lead = result == NO_RESULT ? MASK : OUT;
    static constexpr size_t x_size = dtype_size(XType);
    static constexpr int words = source_words(source, LeadType);
    static constexpr int width = run_width(operations[Name], LeadType, XType);
    static constexpr bool shifts = shifts_runs(operations[Name], width);
    static constexpr int tile = tile_width(LeadType, XType);

    template <int N>
    using Data = Pack<typename Lead::Bits, N>;

    /* A run's inputs. Walks load them before they draw, so that Philox hides the latency of the
     * loads. The compiler removes the inputs that the operation lacks. */
    template <int N>
    struct Inputs {
        Pack<typename Type<XType>::Bits, N> x;
        Data<N> a, b, float_mask;
        Pack<uint8_t, N> byte_mask;
    };

    template <int N, bool Whole>
    static DEVICE Inputs<N> load(const Job &job, const Run<N, Whole> &run) {
        Inputs<N> in = {};
        if constexpr (inputs >> X & 1)
            in.x = decltype(in.x)::load(job.data, run, X);
        if constexpr (inputs >> A & 1)
            in.a = load_optional(job, run, A);
        if constexpr (inputs >> B & 1)
            in.b = load_optional(job, run, B);
        if (source == STORED_KEEP && job.mask == MASK_FLOAT)
            in.float_mask = Data<N>::load(job.data, run, MASK);
        if (source == STORED_KEEP && job.mask == MASK_BYTE)
            in.byte_mask = Pack<uint8_t, N>::load(job.data, run, MASK);
        return in;
    }

    /* An absent operand reads as ELEMENT_ABSENT, which is -0: only the sign bit is set, in every
     * float type. */
    template <int N, bool Whole>
    static DEVICE Data<N> load_optional(const Job &job, const Run<N, Whole> &run, int operand) {
        if (job.data[operand])
            return Data<N>::load(job.data, run, operand);
        return Data<N>::of([](int) { return uint64_t(1) << (8 * Lead::size - 1); });
    }

    /* The words of a run at any position. For an operation that reads a stored bit mask, it returns
     * the run's bits of that mask instead. */
    template <int N, bool Whole>
    static DEVICE auto draw(const Job &job, const Key &key, const Run<N, Whole> &run) {
        if constexpr (words > 0) {
            return Draw<source, words>::anywhere(key, run);
        } else {
            if (source != STORED_KEEP || job.mask != MASK_BIT || run.begin >= run.end)
                return KeepBits{0};
            const uint64_t first = run.at[MASK] + run.begin;
            uint32_t bits = job.mask_byte(first);
            if (int(first % 8) + run.end - run.begin > 8)
                bits |= uint32_t(job.mask_byte(first + 8)) << 8;
            return KeepBits{bits >> first % 8 << run.begin};
        }
    }

    /* The same for a run that is in step with Philox, and starts in the block at `cursor`. */
    static DEVICE auto draw_in_step(const Job &job, const Key &key, const Run<width, true> &run,
                                    Cursor cursor, uint32_t phase) {
        if constexpr (words > 0)
            return Draw<source, words>::template in_step<width>(key, cursor, phase);
        else
            return draw(job, key, run);
    }

    /* The kind of mask that the call writes. */
    static DEVICE plan_mask mask_written(const Job &job) {
        if constexpr (result == NO_RESULT)
            return LeadType == ISODROP_BIT  ? MASK_BIT
                   : LeadType == ISODROP_U8 ? MASK_BYTE
                                            : MASK_FLOAT;
        else
            return source == DRAWN_KEEP ? job.mask : MASK_NONE;
    }

    /* Computes and stores a run. A bit mask is written only if WithBits is true. Runs of fewer than
     * 8 elements then share a byte with the runs of neighbouring lanes. So all lanes must call it,
     * even those whose run has no slots. */
    template <bool WithBits, int N, bool Whole, class Drawn>
    static DEVICE void finish(const Job &job, const Run<N, Whole> &run, const Inputs<N> &in,
                              const Drawn &drawn) {
        if constexpr (source == STORED_KEEP)
            store_results(job, run, in,
                          KeepBits{drawn.keep_bits(job.threshold) | stored_bits(job, in)});
        else if constexpr (result != NO_RESULT)
            store_results(job, run, in, drawn);
        if constexpr (source == DRAWN_KEEP) {
            if (mask_written(job) != MASK_NONE)
                store_mask<WithBits>(job, run, drawn.keep_bits(job.threshold));
        }
    }

private:
    template <int N>
    static DEVICE uint32_t stored_bits(const Job &job, const Inputs<N> &in) {
        uint32_t bits = 0;
        if (job.mask == MASK_BYTE) {
            UNROLLED(i, N) bits |= uint32_t(in.byte_mask.get(i) != 0) << i;
        } else if (job.mask == MASK_FLOAT) {
            UNROLLED(i, N) bits |= uint32_t(Lead::widen(in.float_mask.get(i)) != 0) << i;
        }
        return bits;
    }

    template <int N, class Drawn>
    static DEVICE auto element(const Job &job, const Inputs<N> &in, const Drawn &drawn, int i) {
        std::conditional_t<LeadType == ISODROP_F64, element64, element32> e = {};
        e.dtype = LeadType;
        if constexpr (inputs != NO_INPUT) {
            e.pattern = in.x.get(i);
            e.x = Type<XType>::widen(in.x.get(i));
            e.a = Lead::widen(in.a.get(i));
            e.b = Lead::widen(in.b.get(i));
        }
        e.kept = drawn.keeps(i, job.threshold);
        e.w0 = drawn.word(0, i);
        e.w1 = drawn.word(1, i);
        e.w2 = drawn.word(2, i);
        e.w3 = drawn.word(3, i);
        if constexpr (LeadType == ISODROP_F64)
            e.z = isodrop_f64_of_(uint64_t(e.w0) << 32 | e.w1);
        else
            e.z = isodrop_f32_of_(e.w0);
        return e;
    }

    template <int N, bool Whole, class Drawn>
    static DEVICE void store_results(const Job &job, const Run<N, Whole> &run, const Inputs<N> &in,
                                     const Drawn &drawn) {
        const auto results = [&](int variant) {
            const auto formula = [&](int i) {
                return Formula<Name>::of(job.constants, element(job, in, drawn, i), variant);
            };
            if constexpr (result == PATTERN)
                return Data<N>::of(formula);
            else
                return Lead::template narrow<N, result == NEVER_NAN>(formula);
        };
        (variants > 1 && job.variant ? results(1) : results(0)).store(job.data, run, OUT);
    }

    template <bool WithBits, int N, bool Whole>
    static DEVICE void store_mask(const Job &job, const Run<N, Whole> &run, uint32_t kept) {
        if (mask_written(job) == MASK_BIT) {
            if constexpr (WithBits) {
                uint32_t byte = Whole && N == 8 ? kept : bits_below(kept, run.end);
#pragma unroll
                for (int have = N; have < 8; have *= 2)
                    byte |= vendor::exchange(byte, have / N) << have;
                if (run.end > 0 && threadIdx.x % (8 / N) == 0)
                    job.mask_byte(run.at[MASK]) = uint8_t(byte);
            }
        } else if (mask_written(job) == MASK_BYTE) {
            Pack<uint8_t, N>::of_bits(kept, 1).store(job.data, run, MASK);
        } else if constexpr (Lead::size > 1) {
            const auto one = Lead::template narrow<1, true>([](int) { return Real(1); }).get(0);
            Data<N>::of_bits(kept, one).store(job.data, run, MASK);
        }
    }
};

#endif
