/* The kernels of the samplers. A thread takes several elements, one after another.
 *
 * Gamma, beta and permutations call the functions that <isodrop/streams.h> offers to users. Tries
 * of counts are rejected far more often, so the kernel makes them one at a time: a thread whose try
 * is accepted goes on to its next element while its neighbours try again. A Poisson count with a
 * small rate is first estimated in float, and computed in double only if the estimate could be
 * wrong. */
#include "gpu.h"
#include "sampling.h"

#include <algorithm>

namespace {

using Place = const uint64_t (&)[OPERANDS];

/* Each sampler below has a function `sample`, which works on the element at a Place, and returns
 * whether it has written the result. If not, it is called for that element again, with `tries` one
 * higher. `first` is the key of the first block of an element's own stream. That key is the same
 * for all elements, so its round keys are worked out only once. */

/* An element's stream, with its first block drawn. */
DEVICE isodrop_stream stream_at(const Key &first, uint64_t index) {
    isodrop_stream s = isodrop_stream_from_(first.key, index, 1);
    uint32_t high, low;
    isodrop_multiply_(uint32_t(s.next_.offset), ISODROP_PHILOX_M0_, &high, &low);
    s.block_ = isodrop_rounds_(&first.schedule, first.key.subsequence,
                               uint32_t(s.next_.offset >> 32), high, low);
    s.left_ = 4;
    return s;
}

template <operation_name Name, class Real>
struct Reals {
    static DEVICE bool sample(const Sampling &job, const Key &first, Place at, uint32_t) {
        const auto &c = job.constants.sampler;
        const Real a = job.read(A, at[A], Real(c.a));
        const Real b = Name == OP_beta ? job.read(B, at[B], Real(c.b)) : Real(c.b);
        isodrop_stream s = stream_at(first, at[INDEX]);
        if constexpr (std::is_same_v<Real, double>) {
            job.element<double>(OUT, at[OUT]) =
                Name == OP_beta ? isodrop_next_beta64_(&s, a, b, c.first, c.last)
                                : isodrop_next_gamma64_(&s, a, b, c.first);
        } else {
            const uint32_t least = uint32_t(c.first), most = uint32_t(c.last);
            const float value = Name == OP_beta ? isodrop_next_beta32_(&s, a, b, least, most)
                                                : isodrop_next_gamma32_(&s, a, b, least);
            if (job.dtypes[OUT] == ISODROP_F32)
                job.element<float>(OUT, at[OUT]) = value;
            else
                job.element<uint16_t>(OUT, at[OUT]) =
                    uint16_t(job.dtypes[OUT] == ISODROP_F16 ? vendor::narrow_f16x2(value, 0)
                                                            : vendor::narrow_bf16x2(value, 0));
        }
        return true;
    }
};

/* Whether a rate is small enough for the search. -0 does not count, since it may be a tiny negative
 * rate that was rounded to float. */
DEVICE bool is_small_rate(float rate) {
    return isodrop_given_bits32_(rate) < isodrop_f32_bits_(int(ISODROP_SEARCH_BELOW_));
}

/* The search for a Poisson count with a small rate, in float. Its sums of chances are off by less
 * than 1e-5. So if the uniform value is further than `margin` from every sum, the search in double
 * would give the same count, and this returns it. Otherwise it returns -1. */
DEVICE float estimate_poisson(float rate, uint32_t high_word) {
    constexpr float margin = 0x1p-15F;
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
    static DEVICE bool sample(const Sampling &job, const Key &first, Place at, uint32_t tries) {
        const auto &c = job.constants.sampler;
        const float rate = Binomial ? 0 : job.read(A, at[A], float(c.a));
        float estimate = -1;
        if (!Binomial && tries == 0 && is_small_rate(rate))
            estimate = estimate_poisson(rate, stream_at(first, at[INDEX]).block_.w[0]);
        if (estimate >= 0 && job.dtypes[OUT] == ISODROP_F32) {
            /* This saves converting to double and back. */
            job.element<float>(OUT, at[OUT]) = estimate;
            return true;
        }
        double count = estimate;
        if (estimate < 0) {
            const double a = job.read(A, at[A], c.a), p = Binomial ? job.read(B, at[B], c.b) : 0;
            if (isodrop_is_law_(Binomial, a, p)) {
                isodrop_stream s = isodrop_stream_from_(first.key, at[INDEX], tries);
                const isodrop_words n = isodrop_next_words_(&s, 4);
                const isodrop_law_ law = isodrop_law_of_(Binomial, a, p);
                const double k = law.mean < int(ISODROP_SEARCH_BELOW_) ? isodrop_try_search_(law, n)
                                                                       : isodrop_try_hat_(law, n);
                if (k < 0)
                    return false;
                count = isodrop_successes_(Binomial, a, p, k);
            }
        }
        job.write(at[OUT], pattern_of_count(count, job.dtypes[OUT]));
        return true;
    }
};

struct Permutation {
    static DEVICE bool sample(const Sampling &job, const Key &first, Place at, uint32_t) {
        const auto &rows = job.constants.rows;
        const uint64_t index = rows.first + at[INDEX];
        const uint64_t k = index < rows.length ? index : index % rows.length;
        isodrop_key key = first.key;
        key.seed -= isodrop_own_seed_(0, ISODROP_FIRST_BLOCK_); /* back to the call's own seed */
        key.offset += at[INDEX] - k;
        job.write(at[OUT], uint64_t(isodrop_permuted(key, int64_t(rows.length), int64_t(k))));
        return true;
    }
};

/* The most elements for a thread, unless that would need too many thread blocks. */
constexpr uint64_t MOST_TURNS = 32;

/* How the elements are shared out. Each thread takes `each` of them. `is_flat` says that the plan
 * has one axis and no ids, and a thread then gets from one element to its next by adding
 * `steps`. */
struct Share {
    uint32_t each, is_flat;
    uint64_t steps[OPERANDS];
    Key first;
};

template <class Sampler>
__global__ void __launch_bounds__(THREADS) sample(const Sampling job, const Share share) {
    vendor::await_earlier_kernels();
    const Key first = share.first.plus(job.device_key);
    uint64_t n = uint64_t(blockIdx.x) * share.each * THREADS + threadIdx.x, at[OPERANDS];
    int left = slots(int64_t(job.outer.count - n + THREADS - 1) / THREADS, int(share.each));
    ROLLED for (uint32_t tries = 0; left > 0; n += tries ? 0 : THREADS) {
        UNROLLED(operand, OPERANDS) at[operand] = 0;
        job.outer.locate(n, at);
        /* A thread has only one load in flight, which is too few for a quick sampler. Neighbouring
         * threads read the same cache lines, so they share out the prefetching: thread t prefetches
         * the parameter of its own element number t % MOST_TURNS. */
        const int turn = int(threadIdx.x % MOST_TURNS);
        if (share.is_flat && job.data[A] && turn < left)
            vendor::prefetch(job.data[A] + (at[A] + turn * share.steps[A]));
        /* Unless is_flat, call locate before every try. */
        const int stop = share.is_flat ? 0 : left;
        /* Each pass makes one try, either at a new element or again at the same one. With an inner
         * loop of tries for each element, a warp would wait at every element for its unluckiest
         * thread. */
        ROLLED for (;;) {
            const bool is_done = Sampler::sample(job, first, at, tries);
            tries = is_done ? 0 : tries + 1;
            if (is_done) {
                left--;
                UNROLLED(operand, OPERANDS) at[operand] += share.steps[operand];
            }
            if (left <= stop)
                break;
        }
    }
}

/* A thread gets several elements only if there are still enough threads to fill the GPU `fills`
 * times. More fills load the GPU more evenly. More elements for each thread even out the number of
 * tries among the threads of a warp. */
template <class Sampler>
vendor::Error launch_sampler(const target &target, const plan &plan, uint64_t fills = 4) {
    const Sampling job(plan, plan.rank);
    const uint64_t threads = fills * device_of(target).resident_threads;
    const uint64_t each = std::max(std::clamp<uint64_t>(plan.count / threads, 1, MOST_TURNS),
                                   divide_up(plan.count, MOST_BLOCKS * THREADS));
    const Key first(isodrop_stream_at(plan.key, 0).next_);
    Share share = {uint32_t(each), plan.rank == 1 && !plan.axes[0].ids, {}, first};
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
           : plan.op == OP_poisson  ? launch_sampler<Counts<false>>(target, plan, 1)
           : plan.op == OP_binomial ? launch_sampler<Counts<true>>(target, plan, 1)
                                    : launch_sampler<Permutation>(target, plan);
}
