/* Gives each element of a segment its words, in the segment's order.
 *
 * An *index run* is a set of elements with consecutive indices, which therefore share Philox
 * blocks. In this file, "run" always means an index run. Any segment consists of runs of one
 * length, repeated along its shared axes. There are two ways to draw them:
 * - *Along*: one run at a time, with consecutive blocks in a vector's lanes. This suits long runs.
 * - *Across*: each lane serves a different run. This suits short runs, which would leave most lanes
 *   empty. It also gives the words in the order of channels-last data.
 *
 * If the words are not drawn in the segment's order, a copy rearranges them.
 *
 * A stored bit mask is read by the same code. The places of its bits serve as the indices, and each
 * bit becomes a word that keeps or drops. */
#include "body.h"

enum {
    LONGEST_ACROSS = 32,            /* longest run drawn across: its mask bits must fit a word */
    SCRATCH = SEGMENT + SEGMENT / 4 /* with room for partial blocks and whole vectors */
};

typedef struct drawer {
    generator generator;
    const uint8_t *stored; /* the bit mask that is read, or NULL */
    int words, first;      /* an element uses `words` words, from word `first` on */
    bool normal;
    int operand; /* whose offsets are the indices: INDEX, or MASK for a stored bit mask */
    errands *errands;
    /* If an element has several words, each array of words is divided into equal shares: one for
     * the first word of all elements, one for the second, and so on. */
    union {
        struct {
            _Alignas(LINE) uint32_t scratch[SCRATCH]; /* whole blocks */
            buffer joined, ordered;   /* all runs: as drawn, and in the segment's order */
            uint64_t starts[SEGMENT]; /* the first index of each run */
        };
        uint32_t row[LONGER * SCRATCH]; /* whole blocks, for a segment that is a single run */
    };
} drawer;

/* Whether the operation's words come from draw(). */
static inline bool has_stream(const plan *plan) {
    return plan_words(plan) || plan->dtypes[MASK] == ISODROP_BIT;
}

static void drawer_start(drawer *d, const philox_loops *loops, const plan *plan, errands *errands) {
    const operation_source source = operations[plan->op].source;
    generator_start(&d->generator, loops, plan->key);
    d->stored = source == STORED_KEEP ? plan->data[MASK] : NULL;
    d->words = plan_words(plan) ? plan_words(plan) : 1;
    d->first = source_first(source);
    d->normal = source == NORMAL;
    d->operand = source == STORED_KEEP ? MASK : INDEX;
    d->errands = errands;
}

/* The size of one word's share of an array of this length. The number of words is a power of
 * two. */
static inline size_t share_of(const drawer *d, size_t length) {
    return length >> __builtin_ctz(d->words);
}

/* Where the words of some runs lie. Word k of element i of run r is at
 * `first[k * share + i * within + r * between]`. */
typedef struct drawn {
    const uint32_t *first;
    size_t share;
    size_t within, between;
} drawn;

/* Draws one run into `to`, which has room for `size` words. */
ALWAYS_INLINE drawn draw_one_run(drawer *d, uint64_t start, size_t length, uint32_t *to,
                                 size_t size) {
    const size_t share = share_of(d, size);
    if (d->stored)
        return (drawn){bits_along(d->stored, start, length, to), share, 1, length};
    const size_t phase = (d->generator.key.offset + start) % 4;
    const size_t blocks = divide_up(phase + length, 4);
    for (int k = 0; k < d->words; k++)
        blocks_along(&d->generator, start, blocks, d->first + k, to + k * share, d->errands);
    if (d->normal)
        normals_along(d->words, to, to + share, blocks);
    return (drawn){to + phase, share, 1, length};
}

static drawn draw_along(drawer *d, size_t count, size_t length) {
    const size_t share = share_of(d, SEGMENT);
    for (size_t run = 0; run < count; run++) {
        const drawn one = draw_one_run(d, d->starts[run], length, d->scratch, SCRATCH);
        if (count == 1)
            return one;
        for (int k = 0; k < d->words; k++)
            memcpy(d->joined.u32 + k * share + run * length, one.first + k * one.share,
                   length * sizeof(uint32_t));
    }
    return (drawn){d->joined.u32, share, 1, length};
}

/* A run's phase is the entry of its first block at which it starts. */
typedef struct phases {
    size_t latest; /* the largest of the runs' phases */
    bool equal;
} phases;

static phases phases_of(const drawer *d, size_t count) {
    const uint64_t offset = d->generator.key.offset, *starts = d->starts;
    uint32_t seen = 0; /* a bit for each phase that occurs */
#pragma omp simd reduction(| : seen)
    for (size_t run = 0; run < count; run++)
        seen |= 1U << (uint32_t)(offset + starts[run]) % 4;
    return (phases){31 - __builtin_clz(seen), (seen & (seen - 1)) == 0};
}

/* Each column of `rows` holds one run, which starts in the row given by its phase. This moves each
 * column up by its phase, in place, so that every run starts in the first row. */
static void level_runs(uint32_t *rows, const uint64_t *starts, uint32_t offset, size_t width,
                       size_t length, size_t latest) {
    const size_t one = least(1, latest) * width, two = least(2, latest) * width,
                 three = latest * width;
    for (size_t column = 0; column < width; column += LANES) {
        uint32_t *row = rows + column, phase[LANES];
        EACH(i, LANES) phase[i] = offset + (uint32_t)starts[column + i];
        for (size_t done = 0; done < length; done++, row += width) {
            EACH(i, LANES) {
                const isodrop_words four = {{row[i], row[one + i], row[two + i], row[three + i]}};
                row[i] = isodrop_pick_(four, phase[i]);
            }
        }
    }
}

/* Draws `width` runs across. That must be a multiple of LANES, and must fit the scratch. */
static drawn draw_group(drawer *d, const uint64_t *starts, size_t width, size_t length, phases p) {
    const size_t share = share_of(d, SCRATCH), depth = divide_up(p.latest + length, 4);
    for (int k = 0; k < d->words; k++)
        blocks_across(&d->generator, starts, width, depth, d->first + k, d->scratch + k * share,
                      d->errands);
    if (d->normal)
        normals_across(d->words, d->scratch, d->scratch + share, width, depth);
    if (p.equal)
        return (drawn){d->scratch + p.latest * width, share, width, 1};
    for (int k = 0; k < d->words; k++)
        level_runs(d->scratch + k * share, starts, (uint32_t)d->generator.key.offset, width, length,
                   p.latest);
    return (drawn){d->scratch, share, width, 1};
}

NO_INLINE static drawn draw_across(drawer *d, size_t count, size_t length) {
    const drawn all = {d->joined.u32, share_of(d, SEGMENT), count, 1};
    if (d->stored) {
        bits_across(d->stored, d->starts, count, length, d->scratch, d->joined.u32);
        return all;
    }
    const size_t padded = round_up(count, LANES);
    for (size_t run = count; run < padded; run++)
        d->starts[run] = d->starts[0];
    const phases p = phases_of(d, padded);
    const size_t rows = round_up(p.latest + length, 4);
    if (rows * padded <= share_of(d, SCRATCH))
        return draw_group(d, d->starts, padded, length, p);

    const size_t most = share_of(d, SCRATCH) / rows / LANES * LANES;
    for (size_t first = 0; first < count; first += most) {
        const drawn group =
            draw_group(d, d->starts + first, least(most, padded - first), length, p);
        for (int k = 0; k < d->words; k++)
            for (size_t i = 0; i < length; i++)
                memcpy(d->joined.u32 + k * all.share + i * count + first,
                       group.first + k * group.share + i * group.within,
                       least(most, count - first) * sizeof(uint32_t));
    }
    return all;
}

/* LANES runs must fit the scratch, with 3 spare words at either end of each for partial blocks. */
static inline bool suits_across(const drawer *d, size_t count, size_t length) {
    return count > 1 && length <= LONGEST_ACROSS && (length + 6) * LANES <= share_of(d, SCRATCH);
}

/* Extends `starts` by one more axis: it repeats the first `count` starts for each coordinate of the
 * axis, shifted by that coordinate's offset. */
static void spread_starts(uint64_t *starts, size_t count, const plan_axis *axis, int operand) {
    const int64_t *ids = operand == INDEX ? axis->ids : NULL;
    const uint64_t stride = ids ? axis->id_stride : axis->strides[operand], start = starts[0];
    if (count == 1 && ids) {
        EACH(i, axis->length) starts[i] = start + (uint64_t)ids[i] * stride;
    } else if (count == 1) {
        EACH(i, axis->length) starts[i] = start + i * stride;
    } else {
        for (size_t point = axis->length; point--;) {
            const uint64_t shift = (ids ? (uint64_t)ids[point] : point) * stride;
            EACH(i, count) starts[point * count + i] = starts[i] + shift;
        }
    }
}

static void find_runs(const segment *s, int operand, runs *r) {
    *r = (runs){.count = 1, .length = 1};
    for (int pass = 0; pass < s->rank; pass++) /* any axis may continue the run, in any order */
        for (int a = 0; a < s->rank; a++)
            if (!r->within[a] && s->axes[a].strides[operand] == r->length) {
                r->within[a] = r->length;
                r->length *= s->axes[a].length;
            }
    for (int a = 0; a < s->rank; a++) {
        const plan_axis *axis = &s->axes[a];
        if (!r->within[a] && (axis->strides[operand] || (operand == INDEX && axis->ids))) {
            r->between[a] = r->count;
            r->count *= axis->length;
        }
    }
}

NO_INLINE static void draw_runs(drawer *d, const segment *s, const uint32_t *words[MOST_WORDS]) {
    const runs *r = &s->runs;
    d->starts[0] = s->at[d->operand];
    for (int a = 0; a < s->rank; a++)
        if (r->between[a])
            spread_starts(d->starts, r->between[a], &s->axes[a], d->operand);
    const drawn made = suits_across(d, r->count, r->length) ? draw_across(d, r->count, r->length)
                                                            : draw_along(d, r->count, r->length);
    uint64_t steps[PLAN_MAX_RANK];
    for (int a = 0; a < s->rank; a++)
        steps[a] = r->within[a] * made.within + r->between[a] * made.between;
    const bool ordered = is_dense(s, s->rank, steps);
    for (int k = 0; k < d->words; k++) {
        uint32_t *own = d->ordered.u32 + k * share_of(d, SEGMENT);
        words[k] = ordered ? made.first + k * made.share : own;
        if (!ordered)
            copy_segment(s, own, made.first + k * made.share, steps, true, sizeof *own);
    }
}

/* Draws a segment, and points words[k] at word k of its elements. A segment that is one piece of a
 * row is drawn in the right order, and needs no copy. */
static inline void draw(drawer *d, const segment *s, const uint32_t *words[MOST_WORDS]) {
    if (s->rank > 1 || !s->runs.within[0]) {
        draw_runs(d, s, words);
        return;
    }
    const drawn one = draw_one_run(d, s->at[d->operand], s->count, d->row, LONGER * SCRATCH);
    for (int k = 0; k < d->words; k++)
        words[k] = one.first + k * one.share;
}
