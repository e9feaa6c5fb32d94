/* The kernels of the samplers. A thread takes one element at a time, and calls the very function
 * that <isodrop/streams.h> offers to users. */
#include "gpu.h"
#include "sampling.h"

#include <algorithm>

namespace {

using Place = const uint64_t (&)[OPERANDS];

/* Starts streams with their first block drawn. All elements have the same key for that block, so
 * the host works out its rounds. */
struct Streams {
    isodrop_key key;
    isodrop_schedule_ first;

    __host__ DEVICE explicit Streams(isodrop_key key)
        : key(key), first(isodrop_schedule_of_(isodrop_own_seed_(key.seed, ISODROP_FIRST_BLOCK_))) {
    }

    DEVICE isodrop_stream at(uint64_t index) const {
        isodrop_stream s = isodrop_stream_from_(key, index, ISODROP_FIRST_BLOCK_ + 1);
        uint32_t high, low;
        isodrop_multiply_(uint32_t(s.next_.offset), ISODROP_PHILOX_M0_, &high, &low);
        s.block_ =
            isodrop_rounds_(&first, key.subsequence, uint32_t(s.next_.offset >> 32), high, low);
        s.left_ = 4;
        return s;
    }
};

template <operation_name Name, class Real>
struct Reals {
    static DEVICE void sample(const Sampling &job, const Streams &streams, Place at) {
        const auto &c = job.constants.sampler;
        const Real a = job.read(A, at[A], Real(c.a));
        const Real b = Name == OP_beta ? job.read(B, at[B], Real(c.b)) : Real(c.b);
        isodrop_stream s = streams.at(at[INDEX]);
        if constexpr (std::is_same_v<Real, double>) {
            job.element<double>(OUT, at[OUT]) =
                Name == OP_beta ? isodrop_next_beta64_(&s, a, b, c.first, c.last)
                                : isodrop_next_gamma64_(&s, a, b, c.first);
        } else {
            const uint32_t first = uint32_t(c.first), last = uint32_t(c.last);
            const float value = Name == OP_beta ? isodrop_next_beta32_(&s, a, b, first, last)
                                                : isodrop_next_gamma32_(&s, a, b, first);
            if (job.dtypes[OUT] == ISODROP_F32)
                job.element<float>(OUT, at[OUT]) = value;
            else
                job.element<uint16_t>(OUT, at[OUT]) =
                    uint16_t(job.dtypes[OUT] == ISODROP_F16 ? vendor::narrow_f16x2(value, 0)
                                                            : vendor::narrow_bf16x2(value, 0));
        }
    }
};

/* The search for a Poisson count with a small rate, in float. Its sums of chances are off by less
 * than 1e-5, so where the uniform value is well clear of them, the search in double would give the
 * same count. Elsewhere it gives -1. */
DEVICE float estimate_poisson(float rate, uint32_t high_word) {
    constexpr float margin = 0x1p-15F;
    if (!(rate > 0 && rate < int(ISODROP_SEARCH_BELOW_)))
        return -1;
    float k = 0, term = vendor::estimate_exp2(rate * -float(ISODROP_LOG2E_));
    float rest = fmaf(float(high_word), 0x1p-32F, -term);
    ROLLED while (rest > margin) {
        k += 1;
        term *= rate * vendor::estimate_inverse(k);
        rest -= term;
    }
    return rest < -margin ? k : -1;
}

template <bool Binomial>
struct Counts {
    static DEVICE void sample(const Sampling &job, const Streams &streams, Place at) {
        const auto &c = job.constants.sampler;
        const float rate = Binomial ? 0 : job.read(A, at[A], float(c.a));
        isodrop_stream s = streams.at(at[INDEX]);
        const float estimate = estimate_poisson(rate, s.block_.w[0]);
        if (estimate >= 0 && job.dtypes[OUT] == ISODROP_F32) { /* with no detour through double */
            job.element<float>(OUT, at[OUT]) = estimate;
            return;
        }
        double count = estimate;
        if (estimate < 0)
            count = isodrop_next_count_(&s, Binomial, job.read(A, at[A], c.a),
                                        Binomial ? job.read(B, at[B], c.b) : 0);
        job.write(at[OUT], pattern_of_count(count, job.dtypes[OUT]));
    }
};

struct Permutation {
    static DEVICE void sample(const Sampling &job, const Streams &streams, Place at) {
        const auto &rows = job.constants.rows;
        const uint64_t index = rows.first + at[INDEX];
        const uint64_t k = index < rows.length ? index : index % rows.length;
        isodrop_key key = streams.key;
        key.offset += at[INDEX] - k;
        job.write(at[OUT], uint64_t(isodrop_permuted(key, int64_t(rows.length), int64_t(k))));
    }
};

constexpr uint64_t MOST_TURNS = 16; /* unless a launch cannot have enough thread blocks */

/* A thread block takes `each` elements for each of its threads. In a plan of one axis with no ids,
 * a thread goes from one to the next by `steps`. */
struct Share {
    uint32_t each, is_flat;
    uint64_t steps[OPERANDS];
    Streams streams;
};

template <class Sampler>
__global__ void __launch_bounds__(THREADS) sample(const Sampling job, const Share share) {
    vendor::await_earlier_kernels();
    Streams streams = share.streams;
    if (__builtin_expect(job.device_key != nullptr, 0))
        streams = Streams(job.full_key());
    uint64_t n = uint64_t(blockIdx.x) * share.each * THREADS + threadIdx.x, at[OPERANDS];
    int left = slots(int64_t(job.outer.count - n + THREADS - 1) / THREADS, int(share.each));
    ROLLED for (; left > 0; n += THREADS) {
        UNROLLED(operand, OPERANDS) at[operand] = 0;
        job.outer.locate(n, at);
        const int stop = share.is_flat ? 0 : left - 1;
        /* A thread has one load in flight, too few for a quick sampler. So neighbouring threads,
         * whose elements share lines, each ask for the line of another of their turns. */
        const int turn = int(threadIdx.x % MOST_TURNS);
        if (job.data[A] && turn < left - stop)
            vendor::prefetch(job.data[A] + (at[A] + turn * share.steps[A]));
        ROLLED for (; left > stop; left--) {
            Sampler::sample(job, streams, at);
            UNROLLED(operand, OPERANDS) at[operand] += share.steps[operand];
        }
    }
}

template <class Sampler>
vendor::Error launch_sampler(const target &target, const plan &plan) {
    const Sampling job(plan, plan.rank);
    const uint64_t resident = device_of(target).resident_threads;
    const uint64_t each = std::max(std::clamp<uint64_t>(plan.count / (4 * resident), 1, MOST_TURNS),
                                   divide_up(plan.count, MOST_BLOCKS * THREADS));
    Share share = {uint32_t(each), plan.rank == 1 && !plan.axes[0].ids, {}, Streams(plan.key)};
    for (int operand = 0; operand < OPERANDS; operand++)
        share.steps[operand] = THREADS * job.outer.digits[0].strides[operand];
    return launch(target, sample<Sampler>, divide_up(plan.count, each * THREADS), job, share);
}

template <operation_name Name>
vendor::Error launch_reals(const target &target, const plan &plan) {
    return plan.dtypes[OUT] == ISODROP_F64 ? launch_sampler<Reals<Name, double>>(target, plan)
                                           : launch_sampler<Reals<Name, float>>(target, plan);
}

} // namespace

template <>
vendor::Error launch_family<Family::sample>(const target &target, const plan &plan) {
    return plan.op == OP_gamma      ? launch_reals<OP_gamma>(target, plan)
           : plan.op == OP_beta     ? launch_reals<OP_beta>(target, plan)
           : plan.op == OP_poisson  ? launch_sampler<Counts<false>>(target, plan)
           : plan.op == OP_binomial ? launch_sampler<Counts<true>>(target, plan)
                                    : launch_sampler<Permutation>(target, plan);
}
