/* One try of a sampler for each element of a lot, in loops that the compiler vectorises from the
 * samplers' own functions. lots.h repeats them until every element has a value. */
#include "../core/sampled.h"
#include "body.h"

enum { LOT = SEGMENT / 4 }; /* the most elements in a lot: a block for each fills a buffer */

/* Up to SEARCHES searches for counts advance together, STEPS_TOGETHER steps at a time, until the
 * last has ended. */
enum { SEARCHES = 64, STEPS_TOGETHER = 4 };

typedef struct searches {
    double rest[SEARCHES], term[SEARCHES], odds[SEARCHES], k[SEARCHES];
} searches;

/* Where the entries of a permutation are in its grid. */
typedef struct cells {
    uint32_t row[LOT], column[LOT];
} cells;

/* What a try keeps between its loops. */
typedef union try_room {
    searches searches;
    cells cells;
} try_room;

/* The elements that make a try together. Every array is padded to a multiple of LANES. */
typedef struct lot {
    size_t count;         /* with the padding */
    const uint32_t *w[2]; /* one or two blocks, each as four rows of `count` words */
    const double *a, *b;  /* the parameters */
    const any64 *before;  /* what the previous try gave */
    uint64_t turn;        /* how many tries came before */
    try_room *room;
} lot;

/* Makes one try for each element, and writes the result as a double's bit pattern. It is negative
 * if the try is rejected. */
typedef void try_loop(const plan *plan, lot l, any64 *tried);

ALWAYS_INLINE isodrop_words block_at(lot l, int block, size_t i) {
    const uint32_t *w = l.w[block] + i;
    return (isodrop_words){{w[0], w[l.count], w[2 * l.count], w[3 * l.count]}};
}

/* ---- Gamma and beta ---- */

/* `small` is whether any shape is below 1. */
#define DEFINE_TRIES(width, real)                                                                  \
    ALWAYS_INLINE double gamma_at##width(lot l, size_t i, bool is_odd, bool small, real scale) {   \
        isodrop_offer##width##_ even, odd;                                                         \
        isodrop_offers##width##_(block_at(l, 0, i), block_at(l, (width) / 64, i), &even, &odd);    \
        return isodrop_try_gamma##width##_(is_odd ? odd : even, (real)l.a[i], small, scale);       \
    }                                                                                              \
    ALWAYS_INLINE double beta_at##width(lot l, size_t i) {                                         \
        isodrop_offer##width##_ even, odd;                                                         \
        isodrop_offers##width##_(block_at(l, 0, i), block_at(l, (width) / 64, i), &even, &odd);    \
        return isodrop_try_beta##width##_(even, odd, (real)l.a[i], (real)l.b[i]);                  \
    }                                                                                              \
    static void try_gamma##width(const plan *plan, lot l, any64 *tried) {                          \
        const real scale = (real)plan->constants.sampler.b;                                        \
        if (l.turn % 2) {                                                                          \
            EACH(i, l.count) tried[i] = isodrop_f64_bits_(gamma_at##width(l, i, 1, 1, scale));     \
        } else if (has_small_shape(l)) {                                                           \
            EACH(i, l.count) tried[i] = isodrop_f64_bits_(gamma_at##width(l, i, 0, 1, scale));     \
        } else {                                                                                   \
            EACH(i, l.count) tried[i] = isodrop_f64_bits_(gamma_at##width(l, i, 0, 0, scale));     \
        }                                                                                          \
    }                                                                                              \
    static void try_beta##width(const plan *plan, lot l, any64 *tried) {                           \
        (void)plan;                                                                                \
        EACH(i, l.count) tried[i] = isodrop_f64_bits_(beta_at##width(l, i));                       \
    }

static inline bool has_small_shape(lot l) {
    int64_t any = 0;
#pragma omp simd reduction(| : any)
    for (size_t i = 0; i < l.count; i++)
        any |= l.a[i] < 1;
    return any;
}

DEFINE_TRIES(32, float)
DEFINE_TRIES(64, double)

/* ---- Counts ---- */

ALWAYS_INLINE double hat_at(lot l, size_t i, bool binomial) {
    return isodrop_try_hat_(isodrop_law_of_(binomial, l.a[i], l.b[i]), block_at(l, 0, i));
}

static void try_hat(const plan *plan, lot l, any64 *tried) {
    if (plan->op == OP_binomial) {
        EACH(i, l.count) tried[i] = isodrop_f64_bits_(hat_at(l, i, true));
    } else {
        EACH(i, l.count) tried[i] = isodrop_f64_bits_(hat_at(l, i, false));
    }
}

ALWAYS_INLINE void start_search(searches *s, size_t i, lot l, size_t first, bool binomial) {
    const isodrop_search_ one = isodrop_search_of_(
        isodrop_law_of_(binomial, l.a[first + i], l.b[first + i]), block_at(l, 0, first + i));
    s->rest[i] = one.rest, s->term[i] = one.term, s->odds[i] = one.odds, s->k[i] = 0;
}

/* Returns whether the search goes on. */
ALWAYS_INLINE bool search_on(searches *s, size_t i, bool binomial, double trials, double step) {
    isodrop_search_ one = {s->rest[i], s->term[i], s->odds[i]};
    double k = s->k[i];
    UNROLLED
    for (int more = 0; more < STEPS_TOGETHER; more++) {
        k += one.rest > one.term ? 1 : 0;
        one = isodrop_search_on_(one, binomial, trials, step + more);
    }
    s->rest[i] = one.rest, s->term[i] = one.term, s->k[i] = k;
    return one.rest > one.term;
}

ALWAYS_INLINE void search_all(lot l, any64 *tried, bool binomial) {
    searches *s = &l.room->searches;
    for (size_t first = 0; first < l.count; first += SEARCHES) {
        const size_t count = least(SEARCHES, l.count - first);
        EACH(i, count) start_search(s, i, l, first, binomial);
        int64_t any = 1;
        for (int step = 0; any && step < ISODROP_SEARCH_STEPS_; step += STEPS_TOGETHER) {
            any = 0;
#pragma omp simd reduction(| : any)
            for (size_t i = 0; i < count; i++)
                any |= search_on(s, i, binomial, l.a[first + i], step);
        }
        EACH(i, count)
        tried[first + i] = isodrop_f64_bits_(s->k[i] < ISODROP_SEARCH_STEPS_ ? s->k[i] : -1);
    }
}

static void try_search(const plan *plan, lot l, any64 *tried) {
    if (plan->op == OP_binomial)
        search_all(l, tried, true);
    else
        search_all(l, tried, false);
}

/* ---- Permutations ----
 *
 * A try is one pass through the network of shuffle.h. It gives an integer, which is rejected if it
 * is n or more. */

ALWAYS_INLINE isodrop_cell_ cell_at(const cells *c, size_t i) {
    return (isodrop_cell_){c->row[i], c->column[i]};
}

ALWAYS_INLINE void set_cell(cells *c, size_t i, isodrop_cell_ cell) {
    c->row[i] = cell.row, c->column[i] = cell.column;
}

ALWAYS_INLINE uint32_t hash_at(lot l, size_t i, isodrop_grid_ grid, uint32_t round, uint32_t x) {
    const uint32_t *w = l.w[0] + i;
    return isodrop_round_hash_(grid, round, w[round % 4 * l.count], w[(round + 1) % 4 * l.count],
                               x);
}

/* Does each round for all elements before the next round. An element's rounds depend on each other,
 * so the processor needs other elements to work on meanwhile. */
static void try_pass(const plan *plan, lot l, any64 *tried) {
    const isodrop_grid_ grid = isodrop_grid_of_(plan->constants.rows.length);
    cells *c = &l.room->cells;
    EACH(i, l.count) set_cell(c, i, isodrop_cell_of_(grid, l.before[i]));
    for (uint32_t round = 0; round < grid.rounds; round += 2) {
        EACH(i, l.count)
        c->column[i] =
            isodrop_moved_column_(grid, c->column[i], hash_at(l, i, grid, round, c->row[i]));
        EACH(i, l.count)
        c->row[i] =
            isodrop_moved_row_(grid, c->row[i], hash_at(l, i, grid, round + 1, c->column[i]));
    }
    EACH(i, l.count) tried[i] = isodrop_number_of_(grid, cell_at(c, i));
}
