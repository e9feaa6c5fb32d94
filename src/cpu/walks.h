/* Cuts a thread's share of a plan into segments, and draws their words. */
#include "body.h"
#include "segment.h"
#include "words.h"

typedef struct walker {
    const plan *plan;
    generator generator;
    workspace workspace;
    /* The words of `held` elements from index `first`, which short or shared rows use again. */
    uint64_t first, held;
    const uint32_t *window[MOST_WORDS];
    _Alignas(LINE) uint32_t along[MOST_WORDS][ALONG_ROOM];
} walker;

static inline void move(uint64_t at[OPERANDS], const plan_axis *axis, uint64_t steps) {
    for (int operand = 0; operand < OPERANDS; operand++)
        at[operand] += steps * axis->strides[operand];
}

/* The offsets of the `number`-th point of the first `rank` axes, and its coordinates. */
static void locate(const plan *plan, int rank, uint64_t number, uint64_t at[OPERANDS],
                   uint64_t coordinates[PLAN_MAX_RANK]) {
    memset(at, 0, OPERANDS * sizeof *at);
    for (int axis = rank - 1; axis >= 0; axis--) {
        coordinates[axis] = number % plan->axes[axis].length;
        number /= plan->axes[axis].length;
        move(at, &plan->axes[axis], coordinates[axis]);
    }
}

/* Asks for the inputs that lie `ahead` steps along an axis, so that they load while Philox runs. */
static inline void prefetch(const plan *plan, const segment *s, const plan_axis *axis,
                            uint64_t ahead) {
    enum { beyond_l2 = 1 << 18 };
    const size_t size = dtype_size(plan->dtype);
    if (plan->count < beyond_l2)
        return;
    for (int operand = X; operand <= RESIDUAL; operand++) { /* a bias is small, so in the cache */
        if (operand == BIAS || !plan->data[operand] || s->steps[operand] != 1)
            continue;
        /* An integer, since the address may lie outside the tensor. */
        const uintptr_t from = (uintptr_t)plan->data[operand] +
                               (s->at[operand] + ahead * axis->strides[operand]) * size;
        for (size_t byte = 0; byte < s->count * size; byte += LINE)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            __builtin_prefetch((const void *)(from + byte), 0, 2);
    }
}

/* Runs a segment along the run axis. Where its words are not at hand, draws `wanted` of them. */
static void run_along(walker *w, segment *s, size_t wanted) {
    const plan *plan = w->plan;
    const uint64_t index = s->at[INDEX];
    const size_t n = s->count;
    if (s->steps[INDEX] == 0) {
        for (int k = 0; k < plan->words; k++) {
            const uint32_t word = isodrop_word(plan->key, index, k);
            EACH(i, n) w->along[k][i] = word;
            s->words[k] = w->along[k];
        }
    } else {
        if (w->held < n || index - w->first > w->held - n) {
            w->first = index;
            w->held = wanted;
            for (int k = 0; k < plan->words; k++)
                w->window[k] = words_along(&w->generator, index, wanted, k, w->along[k]);
        }
        for (int k = 0; k < plan->words; k++)
            s->words[k] = w->window[k] + (index - w->first);
    }
    run_segment(plan, s, &w->workspace);
}

/* Ends a full segment on a cache line of the output, so that the next fills whole lines. */
static inline size_t segment_length(const plan *plan, const segment *s, uint64_t left) {
    if (left <= SEGMENT || plan->op == OP_MASK || s->steps[OUT] != 1)
        return least(left, SEGMENT);
    const size_t size = dtype_size(plan->dtype);
    return SEGMENT -
           ((uintptr_t)address(plan, OUT, s->at[OUT], size) % LINE >> __builtin_ctzl(size));
}

/* Elements `begin` to `end`, in the order of the plan's axes. */
static void walk_rows(walker *w, uint64_t begin, uint64_t end) {
    const plan *plan = w->plan;
    const int outer = plan->rank - 1;
    const plan_axis *run = &plan->axes[outer];
    const bool draw_ahead = outer > 0 && run->length < SEGMENT / 2 &&
                            plan->axes[outer - 1].strides[INDEX] == run->length;
    uint64_t coordinates[PLAN_MAX_RANK];
    segment s = {.steps = run->strides};
    locate(plan, plan->rank, begin, s.at, coordinates);

    for (uint64_t left = end - begin; left; left -= s.count) {
        s.count = segment_length(plan, &s, least(left, run->length - coordinates[outer]));
        prefetch(plan, &s, run, SEGMENT);
        run_along(w, &s, draw_ahead ? least(left, SEGMENT) : s.count);
        move(s.at, run, s.count);
        coordinates[outer] += s.count;
        for (int axis = outer; axis > 0 && coordinates[axis] == plan->axes[axis].length; axis--) {
            move(s.at, &plan->axes[axis], 0 - coordinates[axis]);
            move(s.at, &plan->axes[axis - 1], 1);
            coordinates[axis] = 0;
            coordinates[axis - 1]++;
        }
    }
}

enum { RING_WORDS = 2 }; /* rings for all four would take a thread past 64 KiB */

/* A tile as segments along the cross axis. Each lane's block serves four rows. A lane whose first
 * element lies inside a block reads that much further down, so two blocks are kept in a ring. */
static void run_tile_across(walker *w, segment *s, uint64_t rows) {
    _Alignas(LINE) uint32_t ring[RING_WORDS][8][ACROSS_ROOM];
    const plan *plan = w->plan;
    const plan_axis *run = &plan->axes[plan->rank - 1];
    const uint64_t index = s->at[INDEX], stride = s->steps[INDEX];
    const uint32_t position = (uint32_t)(plan->key.offset + index);
    const size_t n = s->count;

    for (uint64_t row = 0; row < rows; row++, move(s->at, run, 1)) {
        prefetch(plan, s, run, 4);
        for (int k = 0; k < plan->words; k++) {
            if (row == 0)
                blocks_across(&w->generator, index, stride, n, k, ring[k]);
            if (row % 4 == 1)
                blocks_across(&w->generator, index + row + 3, stride, n, k,
                              ring[k] + (row + 3) % 8);
            if (stride % 4 == 0) {
                s->words[k] = ring[k][(row + position % 4) % 8];
                continue;
            }
            const uint32_t *a = ring[k][row % 8], *b = ring[k][(row + 1) % 8];
            const uint32_t *c = ring[k][(row + 2) % 8], *d = ring[k][(row + 3) % 8];
            EACH(i, n) {
                const isodrop_words four = {{a[i], b[i], c[i], d[i]}};
                w->along[k][i] = isodrop_pick_(four, position + (uint32_t)i * (uint32_t)stride);
            }
            s->words[k] = w->along[k];
        }
        run_segment(plan, s, &w->workspace);
    }
}

/* Where `part` of `parts` nearly equal shares of `count` begins. */
static inline uint64_t share(uint64_t count, uint64_t part, uint64_t parts) {
    return count / parts * part + least(part, count % parts);
}

static void walk_tiles(walker *w, uint64_t part, uint64_t parts) {
    const plan *plan = w->plan;
    const plan_axis *run = &plan->axes[plan->rank - 1], *cross = run - 1;
    /* Segments follow the output, unless they would be too short to vectorise. */
    const int lead = plan_lead(plan);
    const bool across =
        cross->length >= 16 && plan->words <= RING_WORDS &&
        (!plan->words || run->strides[INDEX] == 1) &&
        (run->length == 1 || stride_size(cross->strides[lead]) < stride_size(run->strides[lead]));
    /* A multiple of 8 along the run axis, so that a tile owns whole bytes of a bit mask. */
    const uint64_t height = 256, width = across ? ACROSS : 32;
    const uint64_t down = divide_up(run->length, height), over = divide_up(cross->length, width);
    const uint64_t tiles = plan->count / run->length / cross->length * down * over;

    for (uint64_t tile = share(tiles, part, parts); tile < share(tiles, part + 1, parts); tile++) {
        const uint64_t column = tile % over * width, row = tile / over % down * height;
        const uint64_t columns = least(width, cross->length - column);
        const uint64_t rows = least(height, run->length - row);
        uint64_t coordinates[PLAN_MAX_RANK];
        segment s = {.count = across ? columns : rows, .steps = (across ? cross : run)->strides};
        locate(plan, plan->rank - 2, tile / over / down, s.at, coordinates);
        move(s.at, cross, column);
        move(s.at, run, row);
        if (across)
            run_tile_across(w, &s, rows);
        else
            for (uint64_t i = 0; i < columns; i++, move(s.at, cross, 1))
                run_along(w, &s, s.count);
    }
}

void WALK(const plan *plan, uint64_t part, uint64_t parts) {
    walker w; /* not cleared: it is mostly buffers */
    w.plan = plan;
    w.first = w.held = 0;
    generator_start(&w.generator, plan->key);
    workspace_start(&w.workspace, plan);

    if (plan->walk == WALK_TILES) {
        walk_tiles(&w, part, parts);
    } else { /* shares of whole groups, so that no two threads write to one byte of a bit mask */
        const uint64_t groups = divide_up(plan->count, SEGMENT);
        walk_rows(&w, least(share(groups, part, parts) * SEGMENT, plan->count),
                  least(share(groups, part + 1, parts) * SEGMENT, plan->count));
    }
#if STREAMS
    stream_fence();
#endif
}
