/* Runs a plan's operation over one segment: draw, fetch, compute, deliver. */
#include "body.h"

#include "copy.h"
#include "masks.h"
#include "normals.h"
#include "transfer.h"
#include "words.h"

#include "compute.h"
#include "draw.h"
#include "lots.h"

/* What a thread keeps from one segment to the next. */
typedef struct worker {
    const plan *plan;
    loop *loop;   /* NULL for a sampler */
    bool narrows; /* the loop writes F32, which must be narrowed to F16 */
    size_t sizes[TENSORS];
    /* Sets of operands. */
    unsigned given, inputs, outputs;
    unsigned uncached;   /* outputs that should bypass the caches */
    unsigned expected;   /* operands whose lines are worth prefetching as errands */
    unsigned stretched;  /* operands that are prefetched as stretches instead */
    arguments arguments; /* those of the previous segment, which the next may reuse */
    errands errands;
    stretches stretches;
    union { /* a sampler runs no errands */
        errand_room errand_room;
        try_room try_room;
    };
    drawer drawer;
    buffer operands[TENSORS];
    buffer spare; /* for elements on their way to or from another type */
} worker;

/* The most elements of the plan that the buffers hold. */
static inline size_t segment_room(const plan *plan) {
    if (is_sampler(operations[plan->op]))
        return LOT;
    const size_t words = plan_words(plan) * sizeof(uint32_t);
    const size_t size = plan_element_size(plan, plan_lead(plan));
    return words > 8 ? SEGMENT / 4 : words > 4 || size > 4 ? SEGMENT / 2 : SEGMENT;
}

ALWAYS_INLINE void fill_absent(void *to, size_t count, size_t size) {
    const uint64_t absent = size == 8   ? isodrop_f64_bits_(ELEMENT_ABSENT)
                            : size == 4 ? isodrop_f32_bits_(ELEMENT_ABSENT)
                                        : isodrop_bf16_from_f32(ELEMENT_ABSENT);
    EACH(i, count) store_pattern(to, (ptrdiff_t)i, size, absent);
}

static void sort_operands(worker *w, const plan *plan) {
    enum { beyond_l2 = 1 << 18 }; /* elements */
    w->given = w->uncached = w->expected = 0;
    for (int operand = 0; operand < TENSORS; operand++) {
        w->sizes[operand] = plan_element_size(plan, operand);
        w->given |= (plan->data[operand] != NULL) << operand;
    }
    w->inputs = w->given & operations[plan->op].inputs;
    w->outputs = w->given & (1U << OUT | plan_writes_mask(plan) << MASK);
    if (plan->count < beyond_l2 || is_sampler(operations[plan->op]))
        return;
    EACH_OPERAND(operand, w->given) {
        const bool again = operand != OUT && plan->data[operand] == plan->data[OUT];
        if (plan->dtypes[operand] == ISODROP_BIT || again)
            continue;
        w->expected |= 1U << operand;
        w->uncached |= (has(w->outputs, operand) && outgrows_caches(plan, operand)) << operand;
    }
}

/* Which of OUT and X to prefetch as stretches. That needs rows that are longer than a segment, and
 * contiguous both in memory and in the stream. The rounds do either stretches or errands, so the
 * set is empty if any other operand needs errands. */
static unsigned stretched_operands(const worker *w, const plan_axis *inner) {
    enum { beyond_l1 = 1 << 13 }; /* elements */
    const plan *plan = w->plan;
    const size_t size = w->sizes[OUT];
    if (plan->count < beyond_l1 || !w->loop || size > plan_words(plan) * sizeof(uint32_t) ||
        inner->length <= segment_room(plan) || inner->strides[INDEX] != 1)
        return 0;
    unsigned set = 0;
    EACH_OPERAND(operand, w->given & (1U << OUT | 1U << X)) {
        set |= (w->sizes[operand] == size && inner->strides[operand] == 1) << operand;
    }
    return w->uncached || w->expected & ~set ? 0 : set;
}

/* Whether the loop can work directly on the caller's memory for the whole plan. Only the words then
 * need a buffer, so segments may be LONGER. Errands rule that out too, since their lists have a
 * fixed length. */
static bool is_direct(const worker *w) {
    const plan *plan = w->plan;
    const operation row = operations[plan->op];
    bool direct = plan->rank == 1 && plan->axes[0].strides[INDEX] == 1 && plan_words(plan) &&
                  w->loop && !w->narrows && !w->expected && w->inputs == row.inputs;
    EACH_OPERAND(operand, w->given) {
        const isodrop_dtype dtype = plan->dtypes[operand];
        direct &=
            plan->axes[0].strides[operand] == 1 && dtype != ISODROP_F16 && dtype != ISODROP_BIT;
    }
    return direct;
}

static void worker_start(worker *w, const philox_loops *loops, const plan *plan,
                         const plan_axis *inner) {
    const operation row = operations[plan->op];
    w->plan = plan;
    w->loop = is_sampler(row) ? NULL : loop_of(plan);
    w->narrows = made_type(plan) != plan->dtypes[OUT];
    sort_operands(w, plan);
    w->stretched = stretched_operands(w, inner);
    w->expected &= ~w->stretched;
    w->arguments = (arguments){0};
    w->arguments.threshold = row.source == STORED_KEEP ? STORED_THRESHOLD : plan->threshold;
    w->errands = no_errands(&w->errand_room);
    /* With stores that bypass the caches, use `own_loops`. The loops of avx512_intel.c pass
     * products through memory, and would wait behind such stores. */
    drawer_start(&w->drawer, w->uncached ? &own_loops : loops, plan, &w->errands);
    for (int operand = A; operand <= B; operand++) {
        if (plan->data[operand] || !(row.inputs >> operand & 1) || is_sampler(row))
            continue;
        w->arguments.inputs[operand] = &w->operands[operand];
        WITH_SIZE(dtype_size(loop_type(plan->dtypes[OUT])), fill_absent, &w->operands[operand],
                  least(plan->count, segment_room(plan)));
    }
}

static void worker_finish(worker *w) {
    finish_errands(&w->errands, &w->errand_room);
#if STREAMS
    stream_fence();
#endif
}

static inline bool streams(const worker *w, const segment *s, int operand) {
    return has(w->uncached, operand) && can_stream(s, operand, w->sizes[operand]);
}

/* Whether a segment draws enough blocks that its errands can be spread over the rounds. */
static inline bool draws_much(const worker *w, const segment *s) {
    return plan_words(w->plan) && !has(s->repeats, INDEX) &&
           2 * s->runs.count * s->runs.length > s->count;
}

/* Queues prefetches for the lines that a segment will read, or write through the caches. If there
 * are too few rounds to spread them over, dense operands are left to the hardware's prefetcher,
 * which then does better. */
static inline void expect_segment(worker *w, const segment *s) {
    const unsigned guessed = w->expected && !draws_much(w, s) ? s->dense : 0;
    EACH_OPERAND(operand, w->expected & ~s->repeats & ~guessed) {
        if (!streams(w, s, operand))
            want_lines(&w->errands, &w->errand_room, s, operand, w->sizes[operand]);
    }
}

static inline void start_stretches(worker *w, const segment *s) {
    stretches *own = &w->stretches;
    *own = (stretches){.pace = share_of(&w->drawer, 4 * w->sizes[OUT])};
    EACH_OPERAND(operand, w->stretched) own->next[own->count++] = (uintptr_t)s->addresses[operand];
    w->errands.instead = own;
}

ALWAYS_INLINE void read_inputs(worker *w, const segment *s) {
    const plan *plan = w->plan;
    const operation *row = &operations[plan->op];
    EACH_OPERAND(operand, w->inputs & ~s->repeats) {
        buffer *own = &w->operands[operand];
        if (plan->dtypes[operand] == ISODROP_F16 && !reads_patterns(*row)) {
            widen(own->f32, fetch(plan, s, operand, &w->spare), s->count);
            w->arguments.inputs[operand] = own;
        } else {
            w->arguments.inputs[operand] = fetch(plan, s, operand, own);
        }
    }
    if (row->source == STORED_KEEP && !has_stream(plan) && !has(s->repeats, MASK)) {
        const void *mask = fetch(plan, s, MASK, &w->spare);
        uint32_t *words = w->operands[MASK].u32;
        WITH_SIZE(w->sizes[MASK], words_from_mask, words, mask, s->count);
        w->arguments.words[0] = words;
    }
}

/* Computes the elements of OUT or MASK into `to`. For a bit mask it writes one byte for each
 * element. */
ALWAYS_INLINE void make_output(worker *w, int operand, void *to) {
    const plan *plan = w->plan;
    const arguments *a = &w->arguments;
    if (operand == MASK) {
        WITH_SIZE(w->sizes[MASK], mask_from_words, to, a->words[0], a->count, a->threshold,
                  kept_pattern(plan->dtypes[MASK]));
    } else if (w->narrows) {
        w->loop(plan, a, w->spare.f32);
        narrow(to, w->spare.f32, a->count);
    } else {
        w->loop(plan, a, to);
    }
}

ALWAYS_INLINE void write_output(worker *w, const segment *s, int operand) {
    const plan *plan = w->plan;
    buffer *own = &w->operands[operand];
    if (plan->dtypes[operand] == ISODROP_BIT) { /* the walk keeps a segment's bits consecutive */
        make_output(w, MASK, own);
        write_bits(plan->data[MASK], s->at[MASK], own->u8, s->count);
        return;
    }
    const bool streamed = streams(w, s, operand), direct = has(s->dense, operand) && !streamed;
    make_output(w, operand, direct ? (void *)s->addresses[operand] : own);
    if (!direct)
        deliver(s, operand, w->sizes[operand], own, streamed ? &w->errands : NULL);
}

static double *read_parameters(worker *w, const segment *s, int operand, double number) {
    double *own = w->operands[operand].f64;
    if (w->plan->data[operand]) {
        const void *from = fetch(w->plan, s, operand, &w->spare);
        WITH_TYPE(w->plan->dtypes[operand], widen_parameters, own, from, s->count);
    } else {
        EACH(i, s->count) own[i] = number;
    }
    return own;
}

/* A sampler draws its own words, so it can borrow the drawer's buffers. */
NO_INLINE static void sample_segment(worker *w, const segment *s) {
    const plan *plan = w->plan;
    drawer *d = &w->drawer;
    d->starts[0] = s->at[INDEX];
    size_t count = 1;
    for (int a = 0; a < s->rank; count *= s->axes[a++].length)
        spread_starts(d->starts, count, &s->axes[a], INDEX);
    const sampling all = {plan,
                          count,
                          d->starts,
                          read_parameters(w, s, A, plan->constants.sampler.a),
                          read_parameters(w, s, B, plan->constants.sampler.b),
                          (any64 *)&w->operands[X],
                          {d->joined.u32, d->ordered.u32},
                          (any64 *)&w->operands[MASK],
                          w->spare.f64,
                          &w->try_room,
                          &d->generator};
    const bool direct = has(s->dense, OUT);
    sample(&all, direct ? (void *)s->addresses[OUT] : &w->operands[OUT]);
    if (!direct)
        deliver(s, OUT, w->sizes[OUT], &w->operands[OUT], NULL);
}

/* Every input is read before the mask is written, since either output may be an input. */
static void run_segment(worker *w, const segment *s) {
    const plan *plan = w->plan;
    if (!w->loop) {
        sample_segment(w, s);
        return;
    }
    w->arguments.count = s->count;
    if (w->stretched && s->rank == 1)
        start_stretches(w, s);
    if (has_stream(plan) && !has(s->repeats, w->drawer.operand))
        draw(&w->drawer, s, w->arguments.words);
    finish_errands(&w->errands, &w->errand_room); /* the outputs' buffers are then free again */
    read_inputs(w, s);
    EACH_OPERAND(operand, w->outputs) write_output(w, s, operand);
}
