/* The kernels of isodrop_categorical.
 *
 * A *team* of up to 32 neighbouring threads takes a row. Each thread puts runs of the row through
 * the sieve (see scores.h), and works out the exact score of the few entries that pass. The threads
 * share their best score so far, which tightens the sieve for all of them.
 *
 * If one team for each row would leave the GPU idle, several teams share a row. They agree on the
 * winner through the row's element of `choices`. That takes two more launches: one clears the
 * element before, and one decodes it after. */
#include "../core/scores.h"
#include "choice.h"
#include "gpu.h"
#include "sampling.h"

#include <algorithm>

namespace {

constexpr int WIDTH = 8; /* elements in a run */

struct Teams {
    plan_axis along; /* the last axis */
    uint32_t lanes;  /* the threads of a team: a power of two */
    Divisor parts;   /* how many teams share a row */
    uint64_t rounds; /* how many runs each thread takes */
    uint32_t align;  /* WIDTH - 1 if runs start where memory is aligned, else 0 */
    uint32_t place_bits;
};

/* One row of logits. It keeps no reference to the kernel's arguments, since clang 14 would then
 * copy them to memory. */
struct Row {
    uint64_t at[OPERANDS] = {};
    uint64_t origin, step; /* `step` is the stride of X along the row, in elements */
    const int64_t *ids;
    isodrop_key key;
    double factor;

    DEVICE Row(const Sampling &job, const Teams &teams, uint64_t number)
        : origin(job.constants.rows.origin), step(teams.along.strides[X]), ids(teams.along.ids),
          key(job.full_key()) {
        job.outer.locate(number, at);
        if (job.data[B])
            key = isodrop_key_add(key, job.element<isodrop_key>(B, at[B]));
        factor = factor_of(job.read(A, at[A], job.constants.rows.temperature));
    }

    DEVICE uint64_t index_of(uint64_t k) const { return at[INDEX] + (ids ? uint64_t(ids[k]) : k); }

    DEVICE winner entry(const Sampling &job, uint64_t k) const {
        const double logit = job.read(X, at[X] + k * step * dtype_size(job.dtypes[X]), 0.0);
        return entry_of(int64_t(k), logit, factor, isodrop_word(key, index_of(k), 0));
    }

    DEVICE bool is_better(winner a, winner b) const { return beats(a, b, origin, ids); }

    DEVICE void write(const Sampling &job, winner best) const {
        job.write(at[OUT], uint64_t(choice_of(best, origin, ids)));
        if (job.data[MASK])
            job.element<double>(MASK, at[MASK]) = canonical64(best.score);
    }
};

/* ---- Teams that share a row ----
 *
 * While the teams work, the row's element of `choices` holds a *claim*, which names the best entry
 * so far. It is 0 for none, and all ones for a bad row. Otherwise its low `place_bits` bits are the
 * entry's k + 1, and the bits above are the top bits of its score, encoded so that they compare as
 * integers. If those bits are equal in two claims, the exact scores are computed again and
 * compared. */

DEVICE uint64_t bad_claim(const Sampling &job) {
    return job.dtypes[OUT] == ISODROP_I64 ? UINT64_MAX : UINT32_MAX;
}

DEVICE uint64_t place_in(uint64_t claim, const Teams &teams) {
    return (claim & ((1U << teams.place_bits) - 1)) - 1;
}

DEVICE void make_claim(const Sampling &job, const Row &row, const Teams &teams, winner best) {
    const bool wide = job.dtypes[OUT] == ISODROP_I64;
    const uint32_t bits = isodrop_f32_bits_(float(best.score) + 0.0F), shift = teams.place_bits;
    const uint64_t rank =
        uint64_t(bits >> 31 ? ~bits : bits | 1U << 31) << (wide ? 32 : 0) >> shift;
    const uint64_t bad = bad_claim(job);
    const uint64_t own = best.score != best.score ? bad : rank << shift | uint64_t(best.k + 1);
    ROLLED for (uint64_t expected = 0;;) {
        const uint64_t found =
            wide ? atomicCAS(&job.element<unsigned long long>(OUT, row.at[OUT]), expected, own)
                 : atomicCAS(&job.element<unsigned>(OUT, row.at[OUT]), unsigned(expected),
                             unsigned(own));
        if (found == expected || found == bad || found >> shift > own >> shift)
            return;
        if (own != bad && found >> shift == rank &&
            !row.is_better(best, row.entry(job, place_in(found, teams))))
            return;
        expected = found;
    }
}

/* Launched before the teams, it clears each row's claim. Launched after them, it turns each claim
 * into the row's choice and score. */
__global__ void __launch_bounds__(THREADS)
    tend_claims(const Sampling job, const Teams teams, const uint32_t is_after) {
    vendor::await_earlier_kernels();
    const uint64_t number = uint64_t(blockIdx.x) * THREADS + threadIdx.x;
    if (number >= job.outer.count)
        return;
    if (!is_after) {
        uint64_t at[OPERANDS] = {};
        job.outer.locate(number, at);
        job.write(at[OUT], 0);
        return;
    }
    const Row row(job, teams, number);
    const uint64_t claim = job.dtypes[OUT] == ISODROP_I64 ? job.element<uint64_t>(OUT, row.at[OUT])
                                                          : job.element<uint32_t>(OUT, row.at[OUT]);
    if (claim == 0 || claim == bad_claim(job))
        row.write(job, no_winner(claim ? NAN : row.factor));
    else
        row.write(job, job.data[MASK] ? row.entry(job, place_in(claim, teams))
                                      : winner{0, int64_t(place_in(claim, teams))});
}

/* ---- One team ---- */

DEVICE uint64_t exchange64(uint64_t value, int bit) {
    return uint64_t(vendor::exchange(uint32_t(value >> 32), bit)) << 32 |
           vendor::exchange(uint32_t(value), bit);
}

/* f(i). It selects, since a variable subscript would put the values in slow local memory. */
template <class Function>
DEVICE auto pick(int i, Function f) {
    auto found = f(0);
    UNROLLED(slot, WIDTH) found = i == slot ? f(slot) : found;
    return found;
}

template <isodrop_dtype Dtype>
struct Search {
    using Logits = Pack<typename Type<Dtype>::Bits, WIDTH>;

    const Row &row;
    int lanes;
    winner best = no_winner(row.factor);
    float slope = sieve_slope(row.factor), offset = INFINITY;

    /* Sieves one run, and updates the best entry. `first` is the k of the entry in slot 0, and
     * `exists` has a bit for each slot that lies within the row. All lanes must call it. */
    DEVICE void take(const Logits &logits, const Words<1, WIDTH> &words, uint64_t first,
                     uint32_t exists) {
        const auto logit = [&](int i) { return Type<Dtype>::widen(logits.get(i)); };
        const auto passes = [&](int i) {
            const float power = vendor::estimate_exp2(fmaf(float(logit(i)), slope, offset));
            return passes_sieve(power, words.word(0, i));
        };
        bool any = false;
        UNROLLED(i, WIDTH) any |= passes(i);
        if (vendor::all(!any))
            return;

        uint32_t left = 0;
        UNROLLED(i, WIDTH) left |= uint32_t(passes(i) && logit(i) != -INFINITY) << i;
        ROLLED for (left &= exists; left; left &= left - 1) {
            const int i = int(__ffs(int(left))) - 1;
            const uint32_t w0 = pick(i, [&](int slot) { return words.word(0, slot); });
            const winner entry = entry_of(int64_t(first + i), pick(i, logit), row.factor, w0);
            if (row.is_better(entry, best))
                best = entry;
        }
        offset = best.score != best.score ? -INFINITY : sieve_offset(row.factor, best.score);
        ROLLED for (int bit = 1; bit < lanes; bit *= 2) offset =
            fminf(offset, isodrop_f32_of_(vendor::exchange(isodrop_f32_bits_(offset), bit)));
    }

    DEVICE winner best_of_team() {
        ROLLED for (int bit = 1; bit < lanes; bit *= 2) {
            const winner other = {isodrop_f64_of_(exchange64(isodrop_f64_bits_(best.score), bit)),
                                  int64_t(exchange64(uint64_t(best.k), bit))};
            if (row.is_better(other, best))
                best = other;
        }
        return best;
    }
};

template <isodrop_dtype Dtype>
DEVICE winner search_part(const Sampling &job, const Row &row, const Teams &teams, uint64_t own_run,
                          int64_t length) {
    using Logits = typename Search<Dtype>::Logits;
    const Key key(row.key);
    void *const data[] = {nullptr, job.data[X] + row.at[X]};
    const uint32_t head = uint32_t(uintptr_t(data[X]) / Type<Dtype>::size) & teams.align;
    const int width = row.ids ? 1 : WIDTH; /* with ids, each entry needs its own Philox block */
    const uint32_t spacing = uint32_t(teams.parts.value) * teams.lanes * width;
    Search<Dtype> search = {row, int(teams.lanes)};
    int64_t first = int64_t(own_run * width) - head;

    /* Calling cursor.reaches() would be plainer, but nvcc 13 then makes code that is 10% slower. */
    const bool in_step = teams.align && key.phase(row.at[INDEX] + first) == 0 &&
                         Cursor(key, row.at[INDEX] + first).reaches(uint64_t(length) / 4 + WIDTH);
    Cursor cursor(key, row.at[INDEX] + first);
    ROLLED for (uint64_t round = 0; round < teams.rounds; round++, first += spacing) {
        Logits logits;
        Words<1, WIDTH> words;
        uint32_t exists = (1U << WIDTH) - 1;
        if (in_step && first >= 0 && first + WIDTH <= length) {
            auto run = unit_run<WIDTH, true>();
            run.at[X] = uint64_t(first);
            run.end = WIDTH;
            logits = Logits::load(data, run, X);
            words = Draw<ONE_WORD, 1>::in_step<WIDTH>(key, cursor, 0);
        } else {
            auto run = unit_run<WIDTH, false>();
            run.begin = first < 0 ? int(head) : 0;
            run.end = slots(length - first, width);
            run.step[X] = row.step;
            run.at[X] = uint64_t(first) * run.step[X];
            run.at[INDEX] = run.end ? row.index_of(uint64_t(first)) : 0;
            logits = Logits::load(data, run, X);
            words = Draw<ONE_WORD, 1>::anywhere(key, run);
            exists = ((1U << run.end) - 1) >> run.begin << run.begin;
        }
        search.take(logits, words, uint64_t(first), exists);
        cursor.advance(spacing / 4);
    }
    return search.best_of_team();
}

template <isodrop_dtype Dtype>
__global__ void __launch_bounds__(THREADS) choose(const Sampling job, const Teams teams) {
    vendor::await_earlier_kernels();
    const uint64_t threads = job.outer.count * teams.parts.value * teams.lanes;
    ROLLED for (uint64_t block = blockIdx.x; block * THREADS < threads; block += gridDim.x) {
        const uint64_t thread = block * THREADS + threadIdx.x;
        const uint32_t lane = threadIdx.x & (teams.lanes - 1);
        const bool exists = thread < threads;
        uint64_t number = exists ? thread >> (__ffs(int(teams.lanes)) - 1) : 0;
        const uint64_t part = teams.parts.take(number);
        const Row row(job, teams, number);
        const winner best = search_part<Dtype>(job, row, teams, part * teams.lanes + lane,
                                               exists ? int64_t(teams.along.length) : 0);
        if (!exists || lane != 0)
            continue;
        if (teams.parts.value == 1)
            row.write(job, best);
        else if (best.k >= 0)
            make_claim(job, row, teams, best);
    }
}

/* How many teams share a row. If each row had one team, the launch would have `threads` threads,
 * and each would take `rounds` runs. The GPU holds `resident` threads. */
uint64_t parts_for(uint64_t threads, uint64_t rounds, uint64_t resident) {
    /* A short row is not worth two more launches. In a very long one, k would not fit in a
     * claim. */
    if (rounds <= 8 || rounds >= 1U << 22)
        return 1;
    /* A quarter of the GPU's threads are enough to keep it busy. All teams of a row contend for one
     * claim, so a row gets more than 256 teams only if each still has 64 rounds. */
    const uint64_t few =
        std::min<uint64_t>(resident / 4 / threads, std::max<uint64_t>(256, rounds / 64));
    if (few >= 3)
        return few;
    /* Otherwise that would give a row one or two teams, which would load the GPU unevenly. So aim
     * at 4/3 of the threads that the GPU holds, but leave each team at least 32 rounds. */
    return std::max<uint64_t>(std::min(4 * resident / 3 / threads, rounds / 32), 1);
}

Teams teams_for(const target &target, const plan &plan) {
    const plan_axis &along = plan.axes[plan.rank - 1];
    const uint64_t rows = plan_rows(&plan), resident = device_of(target).resident_threads;
    const bool aligns = along.strides[X] == 1 && !along.ids && along.length >= 8 * WIDTH;
    const bool has_heads = aligns && (skew_of(&plan, X) % WIDTH != 0 ||
                                      !keeps_alignment(&plan, X, plan.rank - 1, WIDTH));
    const uint64_t runs =
        along.ids ? along.length : divide_up(along.length + (has_heads ? WIDTH - 1 : 0), WIDTH);

    /* In its first run a thread has no best score yet, so the sieve passes everything. So once the
     * GPU is full, a team grows only while each thread has more than 8 runs. */
    uint32_t lanes = 1;
    while (lanes < 32 && lanes < runs && (rows * lanes < resident || 8 * lanes < runs))
        lanes *= 2;
    const uint64_t rounds =
        divide_up(runs, lanes * parts_for(rows * lanes, divide_up(runs, lanes), resident));
    return {along,
            lanes,
            Divisor::of(rounds ? divide_up(runs, lanes * rounds) : 1),
            rounds,
            aligns ? WIDTH - 1U : 0,
            uint32_t(64 - __builtin_clzll(along.length + 1))};
}

} // namespace

template <>
vendor::Error launch_family<Family::choose>(const target &target, const plan &plan) {
    const Sampling job(plan, plan.rank - 1);
    const Teams teams = teams_for(target, plan);
    const auto tend = [&](uint32_t is_after) {
        return teams.parts.value == 1
                   ? GPU(Success)
                   : launch(target, tend_claims, divide_up(job.outer.count, THREADS), job, teams,
                            is_after);
    };
    const isodrop_dtype dtype = plan.dtypes[X];
    const auto kernel = dtype == ISODROP_F32   ? choose<ISODROP_F32>
                        : dtype == ISODROP_F64 ? choose<ISODROP_F64>
                        : dtype == ISODROP_F16 ? choose<ISODROP_F16>
                                               : choose<ISODROP_BF16>;
    const uint64_t threads = job.outer.count * teams.parts.value * teams.lanes;
    vendor::Error error = tend(false);
    if (error == GPU(Success))
        error = launch(target, kernel, looped(divide_up(threads, THREADS)), job, teams);
    return error == GPU(Success) ? tend(true) : error;
}
