/* Cuts a thread's share of a plan into segments.
 *
 * Both walks follow the output's memory, and not the plan's order. The *inner axis* is the one
 * along which the output has its smallest stride. If an input or the random stream has its smallest
 * stride along another axis, that one is the *partner axis*, and every segment must extend some way
 * along both. A *point* is a coordinate on each axis. */
#include "body.h"
#include "segment.h"

#include "choices.h"

typedef struct walker {
    int rank;
    /* From the innermost outwards. None has length 1, unless it is alone. */
    plan_axis axes[PLAN_MAX_RANK];
    uint64_t index; /* what the ids of the dropped axes of length 1 add to every index */
    size_t room;    /* the most elements in a segment */
    /* A segment waits until the next is known, so that the next one's lines can be prefetched while
     * it runs. */
    segment segments[2], *waiting;
    worker worker;
} walker;

static void sort_axes(walker *w, const plan *plan) {
    const int lead = plan_lead(plan);
    w->rank = 0;
    w->index = 0;
    w->axes[0] = (plan_axis){.length = 1};
    for (const plan_axis *axis = plan->axes; axis < plan->axes + plan->rank; axis++) {
        if (axis->length == 1) {
            w->index += axis->ids ? (uint64_t)axis->ids[0] * axis->id_stride : 0;
            continue;
        }
        const uint64_t apart = stride_size(axis->strides[lead]);
        int place = w->rank++;
        for (; place && stride_size(w->axes[place - 1].strides[lead]) > apart; place--)
            w->axes[place] = w->axes[place - 1];
        w->axes[place] = *axis;
    }
    w->rank += w->rank == 0;
}

static inline bool has_shape(const segment *s, const uint64_t *lengths, int rank) {
    bool same = s->rank == rank;
    for (int a = 0; same && a < rank; a++)
        same = s->axes[a].length == lengths[a];
    return same;
}

static void give_shape(const walker *w, segment *s, const uint64_t *lengths, int rank) {
    s->rank = rank;
    s->count = 1;
    for (int a = 0; a < rank; a++) {
        s->axes[a] = w->axes[a];
        s->count *= s->axes[a].length = lengths[a];
    }
    find_runs(s, w->worker.drawer.operand, &s->runs);
    s->dense = 0;
    EACH_OPERAND(operand, w->worker.given) {
        uint64_t steps[PLAN_MAX_RANK];
        steps_of(s, operand, steps);
        s->dense |= is_dense(s, rank, steps) << operand;
    }
}

static inline uint64_t offset_of(const walker *w, const uint64_t *point, int operand) {
    uint64_t offset = 0;
    for (int a = 0; a < w->rank; a++)
        offset += point[a] * w->axes[a].strides[operand];
    return offset;
}

static inline void give_address(const worker *w, segment *s, int operand) {
    if (w->plan->dtypes[operand] != ISODROP_BIT)
        s->addresses[operand] =
            (char *)w->plan->data[operand] + (ptrdiff_t)(s->at[operand] * w->sizes[operand]);
}

/* Sets a segment's offsets and addresses from its first point. Returns the set of operands that
 * start at the same place as in `before`. */
static inline unsigned give_place(const walker *w, segment *s, const uint64_t *point,
                                  const segment *before) {
    const worker *worker = &w->worker;
    unsigned same = 0;
    EACH_OPERAND(operand, worker->given) {
        s->at[operand] = offset_of(w, point, operand);
        give_address(worker, s, operand);
        same |= (s->at[operand] == before->at[operand]) << operand;
    }
    bool same_ids = true;
    s->at[INDEX] = w->index + offset_of(w, point, INDEX);
    for (int a = 0; a < w->rank; a++) {
        const plan_axis *axis = &w->axes[a];
        if (axis->ids && a >= s->rank) {
            s->at[INDEX] += (uint64_t)axis->ids[point[a]] * axis->id_stride;
        } else if (axis->ids) {
            s->axes[a].ids = axis->ids + point[a];
            same_ids &= a < before->rank && s->axes[a].ids == before->axes[a].ids;
        }
    }
    return same | (same_ids && s->at[INDEX] == before->at[INDEX]) << INDEX;
}

static inline segment *free_segment(walker *w) {
    return &w->segments[w->waiting == w->segments];
}

/* Runs the segment that has been waiting, and makes s the waiting one. */
static inline void take_turns(walker *w, segment *s) {
    const segment *before = w->waiting;
    w->waiting = s;
    if (before->rank) {
        expect_segment(&w->worker, s);
        run_segment(&w->worker, before);
    }
}

/* Adds the segment that starts at a point, and has these lengths on the innermost `rank` axes. */
static void add_segment(walker *w, const uint64_t *point, const uint64_t *lengths, int rank) {
    const segment *before = w->waiting;
    segment *s = free_segment(w);
    if (!has_shape(s, lengths, rank))
        give_shape(w, s, lengths, rank);
    const unsigned same = give_place(w, s, point, before);
    s->repeats = same && has_shape(before, lengths, rank) ? same : 0;
    take_turns(w, s);
}

/* Adds `count` more segments along a row. The last two must have been pieces of that row, of equal
 * length. */
static void continue_row(walker *w, uint64_t count) {
    const uint64_t length = w->waiting->count, *strides = w->axes[0].strides;
    for (; count; count--) {
        const segment *before = w->waiting;
        segment *s = free_segment(w);
        EACH_OPERAND(operand, w->worker.given) {
            s->at[operand] = before->at[operand] + length * strides[operand];
            give_address(&w->worker, s, operand);
        }
        s->at[INDEX] = before->at[INDEX] + length * strides[INDEX];
        s->repeats = before->repeats;
        take_turns(w, s);
    }
}

/* Sets the coordinates of the axes from `first` outwards, from a number that counts through those
 * axes. */
static void locate(const walker *w, int first, uint64_t number, uint64_t *point) {
    for (int a = first; a < w->rank; a++) {
        point[a] = number % w->axes[a].length;
        number /= w->axes[a].length;
    }
}

/* Where share number `part` begins, if `count` is divided into `parts` nearly equal shares. */
static inline uint64_t share(uint64_t count, uint64_t part, uint64_t parts) {
    return count / parts * part + least(part, count % parts);
}

/* ---- In order ----
 *
 * The elements are taken in the order of the output's memory. A segment is a piece of a long row,
 * or as many whole rows as fit, or as many whole planes, and so on. So short rows need no more
 * segments than long ones. This also serves a partner axis if the axes inside it hold few elements,
 * such as the 3 colours of an RGB image. */

/* Shortens a segment that stops before the end of its outermost axis, `top`, so that the next one
 * starts at a good place. Within a row, that is the start of a cache line of the output. Otherwise
 * it is a multiple of 4, 8 or 32 rows, which fill whole Philox blocks and vectors. */
static uint64_t trim(const walker *w, const uint64_t *point, int top, uint64_t length) {
    const plan *plan = w->worker.plan;
    if (length < 4)
        return length;
    if (top > 0) {
        const uint64_t round = length < 32 ? 4 : length < 128 ? 8 : 32;
        return length - ((point[top] + length) & (round - 1));
    }
    if (!plan->data[OUT] || w->axes[0].strides[OUT] != 1 || length < w->room)
        return length;
    const size_t size = w->worker.sizes[OUT];
    const uintptr_t end = (uintptr_t)plan->data[OUT] + (offset_of(w, point, OUT) + length) * size;
    return length - (end % LINE >> __builtin_ctzl(size));
}

static void walk_in_order(walker *w, uint64_t part, uint64_t parts) {
    /* Each thread's share starts at a multiple of SEGMENT elements, so that no two threads write to
     * one byte of a bit mask. */
    const uint64_t count = w->worker.plan->count, groups = divide_up(count, SEGMENT);
    const uint64_t begin = least(share(groups, part, parts) * SEGMENT, count);
    const uint64_t end = least(share(groups, part + 1, parts) * SEGMENT, count);
    uint64_t point[PLAN_MAX_RANK] = {0}, lengths[PLAN_MAX_RANK];
    locate(w, 0, begin, point);

    for (uint64_t left = end - begin; left;) {
        const uint64_t room = least(left, w->room);
        uint64_t inside = 1; /* elements in the axes that are taken whole */
        int top = 0;
        for (; top + 1 < w->rank && point[top] == 0 && inside * w->axes[top].length <= room; top++)
            inside *= lengths[top] = w->axes[top].length;
        const uint64_t fit = top ? room / inside : room, rest = w->axes[top].length - point[top];
        lengths[top] = fit < rest ? trim(w, point, top, fit) : rest;
        add_segment(w, point, lengths, top + 1);
        /* continue_row adds the rest of a long row cheaply. It can start only after the row's
         * second segment, because it copies `repeats`: the first segment may repeat inputs of the
         * previous row, and the later ones do not. */
        const bool is_in_row = top == 0 && point[0] && lengths[0] == w->room && !w->axes[0].ids;
        if (is_in_row && has_shape(free_segment(w), lengths, 1)) {
            const uint64_t more = least(left, rest) / w->room - 1;
            continue_row(w, more);
            lengths[0] += more * w->room;
        }

        left -= inside * lengths[top];
        point[top] += lengths[top];
        for (int a = top; a + 1 < w->rank && point[a] == w->axes[a].length; a++) {
            point[a] = 0;
            point[a + 1]++;
        }
    }
}

/* ---- In tiles ----
 *
 * If the axes inside the partner axis hold too many elements, a segment is a rectangle: `height`
 * elements along the partner axis, by a piece of the inner axis. A *tile* is a few segments side by
 * side, and tiles follow each other along the partner axis. So both the output and a transposed
 * input are visited many consecutive cache lines at a time, and few pages are in use at once. */

enum {
    TILE_WIDTH = 512,
    /* The height of a segment depends on why there is a partner axis. */
    INPUT_HEIGHT = 32, /* for an input: enough to read whole cache lines */
    BLOCK_HEIGHT = 4,  /* for the stream: one Philox block */
    RAGGED_HEIGHT = 16 /* the same, if index runs start inside a block and waste one */
};

typedef struct partner {
    int axis; /* 0 if there is none */
    uint64_t height;
} partner;

/* The axis along which an operand has its smallest stride other than 0. It is 0 if that is the
 * inner axis, or if the stride along the inner axis is 0. */
static int nearest_axis(const walker *w, int operand) {
    int nearest = 0;
    for (int a = 1; a < w->rank; a++) {
        const uint64_t apart = stride_size(w->axes[a].strides[operand]);
        if (apart && apart < stride_size(w->axes[nearest].strides[operand]))
            nearest = a;
    }
    return nearest;
}

/* Whether every index run along an axis starts at entry 0 of a Philox block. */
static bool starts_blocks(const walker *w, const plan *plan, int axis) {
    uint64_t phases = plan->key.offset + w->index;
    for (int a = 0; a < w->rank; a++)
        phases |= a == axis ? 0 : w->axes[a].strides[INDEX] | w->axes[a].id_stride;
    return phases % 4 == 0;
}

static partner find_partner(const walker *w, const plan *plan) {
    for (int operand = X; operand < TENSORS; operand++)
        if (plan->data[operand] && nearest_axis(w, operand))
            return (partner){nearest_axis(w, operand), INPUT_HEIGHT};
    const bool skips = plan_words(plan) && (w->axes[0].strides[INDEX] > 1 || w->axes[0].ids);
    for (int a = 1; skips && a < w->rank; a++)
        if (w->axes[a].strides[INDEX] == 1)
            return (partner){a, starts_blocks(w, plan, a) ? BLOCK_HEIGHT : RAGGED_HEIGHT};
    return (partner){0};
}

static bool needs_tiles(const walker *w, partner p) {
    uint64_t reach = least(p.height, w->axes[p.axis].length);
    for (int a = 0; a < p.axis; a++)
        reach *= w->axes[a].length;
    return reach > w->room;
}

static void walk_in_tiles(walker *w, partner p, uint64_t part, uint64_t parts) {
    const plan_axis moved = w->axes[p.axis];
    for (int a = p.axis; a > 1; a--)
        w->axes[a] = w->axes[a - 1];
    w->axes[1] = moved;

    const uint64_t columns = w->axes[0].length, rows = w->axes[1].length;
    const uint64_t needed = least(p.height, rows), fit = w->room / needed;
    const uint64_t width = least(columns, fit < 32 ? fit : fit / 32 * 32);
    const uint64_t height = width < columns ? needed : w->room / width / needed * needed;
    const uint64_t tile_width = round_up(TILE_WIDTH, width);
    const uint64_t down = divide_up(rows, height), over = divide_up(columns, tile_width);
    const uint64_t tiles = w->worker.plan->count / columns / rows * down * over;

    for (uint64_t tile = share(tiles, part, parts), last = share(tiles, part + 1, parts);
         tile < last; tile++) {
        uint64_t point[PLAN_MAX_RANK] = {tile / down % over * tile_width, tile % down * height};
        locate(w, 2, tile / down / over, point);
        /* The last tile along the partner axis may have few rows. Wider segments then fit. */
        const uint64_t high = least(height, rows - point[1]), wide = height / high * width;
        for (const uint64_t end = least(columns, point[0] + tile_width); point[0] < end;
             point[0] += wide) {
            const uint64_t lengths[2] = {least(wide, end - point[0]), high};
            add_segment(w, point, lengths, 2);
        }
    }
}

/* ---- The choice ---- */

static void walker_start(walker *w, const philox_loops *loops, const plan *plan) {
    sort_axes(w, plan);
    w->segments[0].rank = w->segments[1].rank = 0; /* no segment yet */
    memset(w->segments[0].at, 0, sizeof w->segments[0].at);
    w->waiting = w->segments;
    worker_start(&w->worker, loops, plan, &w->axes[0]);
    w->room = segment_room(plan) * (is_direct(&w->worker) ? LONGER : 1);
}

static void walk(walker *w, uint64_t part, uint64_t parts) {
    const plan *plan = w->worker.plan;
    const partner p = find_partner(w, plan);
    if (!plan_writes_bits(plan) && needs_tiles(w, p))
        walk_in_tiles(w, p, part, parts);
    else
        walk_in_order(w, part, parts);
    if (w->waiting->rank)
        run_segment(&w->worker, w->waiting);
    worker_finish(&w->worker);
}

/* Whether the data and its bit mask can be written in one pass. The bits must be written in the
 * mask's own order, so that each byte has only one writer, and so the data must suit that order. */
static bool suits_bits(const walker *w, const plan *plan) {
    for (int a = 1; a < w->rank; a++)
        if (w->axes[a].strides[MASK] < w->axes[a - 1].strides[MASK])
            return false;
    return !plan->data[OUT] || !needs_tiles(w, find_partner(w, plan));
}

/* Writes the data in one pass, and the bit mask in a second. Drawing the words twice costs less
 * than moving the data in the mask's order. */
static void walk_data_then_bits(walker *w, const philox_loops *loops, const plan *both,
                                uint64_t part, uint64_t parts) {
    plan one = *both;
    one.data[MASK] = NULL;
    one.dtypes[MASK] = 0;
    walker_start(w, loops, &one);
    walk(w, part, parts);

    one.op = OP_mask;
    for (int operand = 0; operand < TENSORS; operand++) {
        one.data[operand] = operand == MASK ? both->data[MASK] : NULL;
        one.dtypes[operand] = operand == MASK ? ISODROP_BIT : 0;
    }
    walker_start(w, loops, &one);
    walk(w, part, parts);
}

NO_INLINE static void walk_elements(const philox_loops *loops, const plan *plan, uint64_t part,
                                    uint64_t parts) {
    walker w; /* not cleared: it is mostly buffers */
    walker_start(&w, loops, plan);
    if (plan_writes_bits(plan) && !suits_bits(&w, plan))
        walk_data_then_bits(&w, loops, plan, part, parts);
    else
        walk(&w, part, parts);
}

static void walk_share(const philox_loops *loops, const plan *plan, uint64_t part, uint64_t parts) {
    if (operations[plan->op].source == WHOLE_ROW)
        choose_in_rows(loops, plan, share(plan_rows(plan), part, parts),
                       share(plan_rows(plan), part + 1, parts));
    else
        walk_elements(loops, plan, part, parts);
}

void WALK(const plan *plan, uint64_t part, uint64_t parts) {
    walk_share(&own_loops, plan, part, parts);
}
