/* Runs a sampler over a segment.
 *
 * A *lot* is a set of elements that make a try together. All elements make their first try as one
 * lot. Those that were rejected are gathered into a smaller lot for their second, and so on. Try n
 * of every element reads the same block number of its own stream. So the elements of a lot share
 * Philox's key, and differ only in the counter. */
#include "body.h"
#include "tries.h"

/* A segment's elements. Each array has room for LOT values, and `integers` and `reals` for twice as
 * many. The arrays are borrowed from the worker's buffers, which keeps the stack small. */
typedef struct sampling {
    const plan *plan;
    size_t count;
    uint64_t *indices; /* each element's index, which names its own stream */
    double *a, *b;
    any64 *values;
    uint32_t *words[2];
    /* Room for a gathered lot. `integers` holds its indices and then the results of its latest try.
     * `reals` holds its a and then its b. */
    any64 *integers;
    double *reals;
    try_room *room;
    generator *generator;
} sampling;

/* How a sampler reads its stream. */
typedef struct method {
    try_loop *loop;
    int blocks;     /* how many blocks a try reads */
    uint64_t tries; /* how many consecutive tries read the same blocks */
} method;

/* The value of an element that still needs a try. As a double it is -0, and all patterns from it up
 * are negative, like the -1 of a rejected try. PENDING - 1 is a NaN, and marks bad parameters. */
#define PENDING ((uint64_t)1 << 63)

static void draw_own_blocks(const sampling *s, const any64 *indices, size_t count, uint64_t block,
                            uint32_t *rows) {
    isodrop_key key = s->plan->key;
    key.seed = isodrop_own_seed_(key.seed, block);
    uint64_t differences = 0;
#pragma omp simd reduction(| : differences)
    for (size_t i = 0; i < count; i++)
        differences |= indices[i] ^ indices[0];
    if (!differences) { /* all read one stream, as within one row of a permutation */
        const isodrop_words one =
            isodrop_philox(key.seed, key.subsequence, key.offset + indices[0]);
        for (size_t k = 0; k < 4; k++)
            EACH(i, count) rows[k * count + i] = one.w[k];
        return;
    }
    generator_start(s->generator, s->generator->loops, key);
    EACH(i, count) {
        rows[i] = (uint32_t)(key.offset + indices[i]);
        rows[count + i] = (uint32_t)((key.offset + indices[i]) >> 32);
    }
    errands none = {0};
    s->generator->loops->replace_blocks(s->generator, rows, count, 1, &none);
}

/* Removes from `slots` the elements whose values are below `limit`, and returns how many remain. */
static size_t still_pending(const any64 *values, uint64_t limit, uint16_t *slots, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const uint16_t slot = slots[kept] = slots[i];
        kept += values[slot] >= limit;
    }
    return kept;
}

/* Counts the segment's elements whose values are `limit` or more. It lists them in `slots`, except
 * in the common cases that they are all of the elements or none. */
static size_t pending(const sampling *s, uint64_t limit, uint16_t *slots) {
    size_t count = 0;
#pragma omp simd reduction(+ : count)
    for (size_t i = 0; i < s->count; i++)
        count += s->values[i] >= limit;
    if (count == 0 || count == s->count)
        return count;
    EACH(i, s->count) slots[i] = (uint16_t)i;
    return still_pending(s->values, limit, slots, s->count);
}

/* Repeats tries until every value is below `limit`. With `all`, every element gets a first try,
 * whatever its value. */
NO_INLINE static void try_until_below(const sampling *s, method m, uint64_t limit, bool all) {
    uint16_t slots[LOT];
    any64 *indices = s->integers, *tried = indices + LOT;
    double *a = s->reals, *b = a + LOT;
    size_t count = all ? s->count : pending(s, limit, slots);
    for (uint64_t turn = 0; count; turn++) {
        const bool whole = count == s->count;
        lot l = {round_up(count, LANES),
                 {s->words[0], s->words[1]},
                 s->a,
                 s->b,
                 s->values,
                 turn,
                 s->room};
        for (size_t i = 0; !whole && i < l.count; i++) {
            const size_t slot = slots[i < count ? i : 0];
            indices[i] = s->indices[slot], a[i] = s->a[slot], b[i] = s->b[slot];
            tried[i] = s->values[slot];
        }
        if (!whole)
            l.a = a, l.b = b, l.before = tried;
        for (int block = 0; block < m.blocks; block++)
            draw_own_blocks(s, whole ? s->indices : indices, l.count,
                            ISODROP_FIRST_BLOCK_ + turn / m.tries * m.blocks + block,
                            s->words[block]);
        m.loop(s->plan, l, whole ? s->values : tried);
        for (size_t i = 0; !whole && i < count; i++)
            s->values[slots[i]] = tried[i];
        count = whole ? pending(s, limit, slots) : still_pending(s->values, limit, slots, count);
    }
}

/* Calls a function with the type as one more argument, and as a constant. */
#define WITH_TYPE(dtype, function, ...)                                                            \
    ((dtype) == ISODROP_F32    ? function(__VA_ARGS__, ISODROP_F32)                                \
     : (dtype) == ISODROP_F64  ? function(__VA_ARGS__, ISODROP_F64)                                \
     : (dtype) == ISODROP_F16  ? function(__VA_ARGS__, ISODROP_F16)                                \
     : (dtype) == ISODROP_BF16 ? function(__VA_ARGS__, ISODROP_BF16)                               \
     : (dtype) == ISODROP_I32  ? function(__VA_ARGS__, ISODROP_I32)                                \
                               : function(__VA_ARGS__, ISODROP_I64))

ALWAYS_INLINE void widen_parameters(double *to, const void *from, size_t count,
                                    isodrop_dtype dtype) {
    EACH(i, count) to[i] = real64_of(load_pattern(from, (ptrdiff_t)i, dtype_size(dtype)), dtype);
}

/* ---- Gamma and beta ---- */

ALWAYS_INLINE int is_shape(double x, bool wide) {
    return wide ? isodrop_is_positive64_(x) : isodrop_is_positive32_((float)x);
}

ALWAYS_INLINE void store_reals(const sampling *s, void *out, isodrop_dtype dtype) {
    const uint64_t first = s->plan->constants.sampler.first, last = s->plan->constants.sampler.last;
    const any64 *values = s->values;
    EACH(i, s->count) {
        const double value = isodrop_f64_of_(values[i]);
        const float narrow = isodrop_held32_((float)value, (uint32_t)first, (uint32_t)last);
        const uint64_t pattern = dtype == ISODROP_F64
                                     ? isodrop_f64_bits_(isodrop_held64_(value, first, last))
                                     : pattern_of_real32(narrow, dtype);
        const uint64_t nan = UINT64_MAX >> (65 - 8 * dtype_size(dtype));
        store_pattern(out, (ptrdiff_t)i, dtype_size(dtype), value == value ? pattern : nan);
    }
}

static void sample_reals(const sampling *s, void *out) {
    const bool wide = s->plan->dtypes[OUT] == ISODROP_F64, beta = s->plan->op == OP_beta;
    const double *a = s->a, *b = beta ? s->b : s->a;
    any64 *values = s->values;
    if (wide) {
        EACH(i, s->count) values[i] = PENDING - !(is_shape(a[i], true) & is_shape(b[i], true));
    } else {
        EACH(i, s->count) values[i] = PENDING - !(is_shape(a[i], false) & is_shape(b[i], false));
    }
    try_loop *const loop = beta ? wide ? try_beta64 : try_beta32 : wide ? try_gamma64 : try_gamma32;
    try_until_below(s, (method){loop, 1 + wide, beta ? 1 : 2}, PENDING, false);
    WITH_TYPE(s->plan->dtypes[OUT], store_reals, s, out);
}

/* ---- Counts ---- */

/* Marks as pending the elements that use the search (`searched`) or the other method, and returns
 * whether there are any. The search must come first: that call also marks all other elements as
 * bad. */
ALWAYS_INLINE bool mark_counts(const sampling *s, bool binomial, bool searched) {
    const double *a = s->a, *b = s->b;
    any64 *values = s->values;
    uint64_t any = 0;
#pragma omp simd reduction(| : any)
    for (size_t i = 0; i < s->count; i++) {
        const bool is_small = isodrop_law_of_(binomial, a[i], b[i]).mean < ISODROP_SEARCH_BELOW_;
        const bool is_own = isodrop_is_law_(binomial, a[i], b[i]) & (is_small == searched);
        const uint64_t before = searched ? PENDING - 1 : values[i];
        any |= values[i] = is_own ? PENDING : before;
    }
    return any >= PENDING;
}

ALWAYS_INLINE void store_counts(const sampling *s, void *out, isodrop_dtype dtype) {
    const double *a = s->a, *b = s->b; /* Poisson's b is 0 */
    const any64 *values = s->values;
    EACH(i, s->count) {
        const double k = isodrop_successes_(true, a[i], b[i], isodrop_f64_of_(values[i]));
        store_pattern(out, (ptrdiff_t)i, dtype_size(dtype),
                      pattern_of_count(k == k ? k : -1, dtype));
    }
}

static void sample_counts(const sampling *s, void *out) {
    const bool binomial = s->plan->op == OP_binomial;
    if (binomial ? mark_counts(s, true, true) : mark_counts(s, false, true))
        try_until_below(s, (method){try_search, 1, 1}, PENDING, false);
    if (binomial ? mark_counts(s, true, false) : mark_counts(s, false, false))
        try_until_below(s, (method){try_hat, 1, 1}, PENDING, false);
    WITH_TYPE(s->plan->dtypes[OUT], store_counts, s, out);
}

/* ---- Permutations ---- */

ALWAYS_INLINE void store_values(const sampling *s, void *out, size_t size) {
    const any64 *values = s->values;
    EACH(i, s->count) store_pattern(out, (ptrdiff_t)i, size, values[i]);
}

/* Each element starts from its coordinate in its row, and reads the own stream of that row's first
 * element. */
static void sample_permutations(const sampling *s, void *out) {
    const uint64_t n = s->plan->constants.rows.length, first = s->plan->constants.rows.first;
    const size_t count = round_up(s->count, LANES);
    uint64_t *indices = s->indices, farthest = 0;
    any64 *values = s->values;
    uint64_t row = first + indices[0] - (first + indices[0]) % n;
#pragma omp simd reduction(max : farthest)
    for (size_t i = 0; i < count; i++) {
        values[i] = first + indices[i] - row;
        farthest = values[i] > farthest ? values[i] : farthest;
    }
    const bool is_one_row = farthest < n && row + farthest >= row;
    for (size_t i = 0; !is_one_row && i < count; i++) {
        const uint64_t index = first + indices[i];
        if (index < row || index - row >= n)
            row = index - index % n;
        values[i] = index - row;
    }
    EACH(i, count) indices[i] -= values[i];
    try_until_below(s, (method){try_pass, 1, UINT64_MAX}, n, true);
    WITH_SIZE(plan_element_size(s->plan, OUT), store_values, s, out);
}

/* The indices and the parameters must be set for `count` elements. */
NO_INLINE static void sample(const sampling *s, void *out) {
    for (size_t i = s->count; i < round_up(s->count, LANES); i++)
        s->indices[i] = s->indices[0], s->a[i] = s->a[0], s->b[i] = s->b[0];
    if (s->plan->op == OP_permutation)
        sample_permutations(s, out);
    else if (operations[s->plan->op].types == COUNTS)
        sample_counts(s, out);
    else
        sample_reals(s, out);
}
