/* Cuts a thread's share of a plan into segments, and draws their words. */
#include "body.h"
#include "words.h"

#include "normals.h"
#include "segment.h"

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
    if (plan->count < beyond_l2)
        return;
    for (int operand = X; operand <= RESIDUAL; operand++) { /* a bias is small, so in the cache */
        if (operand == BIAS || !plan->data[operand] || s->steps[operand] != 1)
            continue;
        const size_t size = plan_element_size(plan, operand);
        /* An integer, since the address may lie outside the tensor. */
        const uintptr_t from = (uintptr_t)plan->data[operand] +
                               (s->at[operand] + ahead * axis->strides[operand]) * size;
        for (size_t byte = 0; byte < s->count * size; byte += LINE)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            __builtin_prefetch((const void *)(from + byte), 0, 2);
    }
}

/* What the ids of the first `rank` axes add to INDEX at a point. */
static inline uint64_t ids_at(const plan *plan, int rank, const uint64_t *coordinates) {
    uint64_t sum = 0;
    for (int axis = 0; axis < rank; axis++)
        if (plan->axes[axis].ids)
            sum += (uint64_t)plan->axes[axis].ids[coordinates[axis]] * plan->axes[axis].id_stride;
    return sum;
}

/* Runs a segment along the row axis. Where its words are not at hand, draws `wanted` of them. */
static void run_along(walker *w, segment *s, uint64_t index, size_t wanted) {
    const plan *plan = w->plan;
    const operation_source source = operations[plan->op].source;
    const int words = plan_words(plan);
    const bool shared = s->steps[INDEX] == 0;
    const size_t n = s->count;
    if (shared || w->held < n || index - w->first > w->held - n) {
        w->first = index;
        w->held = shared ? 1 : wanted;
        for (int k = 0; k < words; k++)
            w->window[k] =
                words_along(&w->generator, index, w->held, source_first(source) + k, w->along[k]);
        if (source == NORMAL)
            normals_along(plan, w->along[0], w->along[1],
                          divide_up((plan->key.offset + index) % 4 + w->held, 4));
    }
    for (int k = 0; k < words; k++) {
        s->words[k] = w->window[k] + (index - w->first);
        if (shared) {
            const uint32_t word = *s->words[k];
            EACH(i, n) w->along[k][i] = word;
            s->words[k] = w->along[k];
        }
    }
    run_segment(plan, s, &w->workspace);
}

/* Ends a full segment on a cache line of the output, so that the next fills whole lines. */
static inline size_t segment_length(const plan *plan, const segment *s, uint64_t left) {
    if (left <= SEGMENT || !plan->data[OUT] || s->steps[OUT] != 1)
        return least(left, SEGMENT);
    const size_t size = plan_element_size(plan, OUT);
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
        run_along(w, &s, s.at[INDEX] + ids_at(plan, outer, coordinates),
                  draw_ahead ? least(left, SEGMENT) : s.count);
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
static void run_tile_across(walker *w, segment *s, const uint64_t *indices, uint64_t rows) {
    _Alignas(LINE) uint32_t ring[RING_WORDS][8][ACROSS_ROOM];
    const plan *plan = w->plan;
    const plan_axis *run = &plan->axes[plan->rank - 1];
    const operation_source source = operations[plan->op].source;
    const int words = plan_words(plan);
    const bool in_step = s->steps[INDEX] % 4 == 0 && run[-1].id_stride % 4 == 0;
    const uint32_t offset = (uint32_t)plan->key.offset;
    const size_t n = s->count;

    for (uint64_t row = 0; row < rows; row++, move(s->at, run, 1)) {
        prefetch(plan, s, run, 4);
        if (row == 0 || row % 4 == 1) {
            const uint64_t ahead = row ? row + 3 : 0;
            for (int k = 0; k < words; k++)
                blocks_across(&w->generator, indices, ahead, n, source_first(source) + k,
                              ring[k] + ahead % 8);
            if (source == NORMAL)
                normals_across(plan, ring[0] + ahead % 8, ring[1] + ahead % 8, n);
        }
        for (int k = 0; k < words; k++) {
            if (in_step) {
                s->words[k] = ring[k][(row + (offset + indices[0]) % 4) % 8];
                continue;
            }
            const uint32_t *a = ring[k][row % 8], *b = ring[k][(row + 1) % 8];
            const uint32_t *c = ring[k][(row + 2) % 8], *d = ring[k][(row + 3) % 8];
            EACH(i, n) {
                const isodrop_words four = {{a[i], b[i], c[i], d[i]}};
                w->along[k][i] = isodrop_pick_(four, offset + (uint32_t)indices[i]);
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
        cross->length >= 16 && plan_words(plan) <= RING_WORDS &&
        (!plan_words(plan) || run->strides[INDEX] == 1) &&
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
        const uint64_t index = s.at[INDEX] + ids_at(plan, plan->rank - 2, coordinates);
        uint64_t indices[ACROSS];
        EACH(i, columns) indices[i] = index + i * cross->strides[INDEX];
        if (cross->ids) {
            EACH(i, columns) indices[i] += (uint64_t)cross->ids[column + i] * cross->id_stride;
        }
        if (across)
            run_tile_across(w, &s, indices, rows);
        else
            for (uint64_t i = 0; i < columns; i++, move(s.at, cross, 1))
                run_along(w, &s, indices[i], s.count);
    }
}

void WALK(const plan *plan, uint64_t part, uint64_t parts) {
    walker w; /* not cleared: it is mostly buffers */
    w.plan = plan;
    w.first = w.held = 0;
    generator_start(&w.generator, plan->key);
    workspace_start(&w.workspace, plan);

    if (plan->layout == LAYOUT_CROSSED) {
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
