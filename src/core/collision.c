/* Whether two strided views share a byte.
 *
 * Start at the lowest byte of one view and step up along its axes; start at the highest byte of the
 * other and step down. The views share a byte if the two paths can meet, that is, if the distance
 * between the starts is a sum of strides, each taken no more often than its axis allows.
 *
 * That is a knapsack problem, and the order of the strides decides how long its search takes. The
 * first search tries the largest stride first. For most slices of one array, that leaves one or two
 * choices at each axis, or one for each row if the slices have different steps. For other views it
 * could try every pair of elements, so it gives up after a number of steps. The second search takes
 * the output's strides last. An output does not overlap itself, so its strides leave almost no
 * choice, and at worst this search visits each element of the other view once. */
#include "config.h"

#include "collision.h"

enum { MOST_TERMS = 2 * ISODROP_MAX_RANK + 1 };

typedef enum search_order { LARGEST_FIRST, OUTPUT_LAST } search_order;

typedef struct term {
    uint64_t stride, most; /* the stride in bytes, and how often it may be taken */
    uint64_t rest;         /* the largest sum that the later terms can make */
    int axis, sign;        /* taking it once adds `sign` to search.apart[axis] */
} term;

typedef struct search {
    term terms[MOST_TERMS]; /* from `sorted` on, the largest stride is first */
    int count, sorted;
    uint64_t steps_left;
    bool in_place;
    uint64_t apart[ISODROP_MAX_RANK]; /* the first view's index minus the second's */
} search;

static void add_term(search *search, term added) {
    int place = search->count++;
    for (; place > search->sorted && search->terms[place - 1].stride < added.stride; place--)
        search->terms[place] = search->terms[place - 1];
    search->terms[place] = added;
}

/* In bytes. */
static int64_t stride_of(const view *view, int axis) {
    return axis < view->rank ? (int64_t)(view->axes[axis].strides[view->operand] * view->size) : 0;
}

static void add_stride(search *search, int axis, int64_t stride, uint64_t most) {
    if (!most)
        return;
    if (stride)
        add_term(search, (term){stride_size((uint64_t)stride), most, 0, axis, stride < 0 ? -1 : 1});
    else /* the view repeats along this axis, so any shared byte also has another index */
        search->in_place = false;
}

/* Adds the strides of the other view, and then those of the output. In LARGEST_FIRST they are all
 * sorted together, and where both views have the same stride on an axis, the two make one term. */
static void add_axes(search *search, const view *output, const view *other, search_order order) {
    const view *shaped = output->rank ? output : other;
    bool joined[ISODROP_MAX_RANK];
    for (int axis = 0; axis < shaped->rank; axis++) {
        const uint64_t last = shaped->axes[axis].length - 1;
        const int64_t up = stride_of(output, axis), down = stride_of(other, axis);
        search->apart[axis] = (up < 0 ? last : 0) - (down > 0 ? last : 0);
        joined[axis] = up == down && order == LARGEST_FIRST;
        add_stride(search, axis, down, joined[axis] ? 2 * last : last);
    }
    if (order == OUTPUT_LAST)
        search->sorted = search->count;
    for (int axis = 0; axis < shaped->rank; axis++)
        if (!joined[axis])
            add_stride(search, axis, stride_of(output, axis), shaped->axes[axis].length - 1);
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    while (b) {
        const uint64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* A quick test that rules a distance out. The first few terms always sum to a multiple of their
 * greatest common divisor, so the later terms must be able to make up the remainder. This test
 * alone shows that the halves of a matrix do not collide, nor its even and odd columns. */
static bool remainders_fit(const search *search, int first, uint64_t distance) {
    uint64_t divisor = 0;
    for (const term *term = search->terms + first; term < search->terms + search->count; term++) {
        divisor = common_divisor(term->stride, divisor);
        if (distance % divisor > term->rest)
            return false;
    }
    return true;
}

static bool indices_differ(const search *search) {
    uint64_t any = 0;
    for (int axis = 0; axis < ISODROP_MAX_RANK; axis++)
        any |= search->apart[axis];
    return any != 0;
}

/* Whether some multiples of the terms from `first` on sum to the distance. In place, a sum that
 * pairs an element with the one of the same index does not count. */
static bool reaches(search *search, int first, uint64_t distance) { /* NOLINT(misc-no-recursion) */
    if (first == search->count)
        return !search->in_place || indices_differ(search);
    if (!remainders_fit(search, first, distance))
        return false;
    const term *term = &search->terms[first];
    const uint64_t fewest =
        distance > term->rest ? (distance - term->rest - 1) / term->stride + 1 : 0;
    const uint64_t fitting = distance / term->stride;
    const uint64_t most = fitting < term->most ? fitting : term->most;
    const uint64_t apart = search->apart[term->axis];
    for (uint64_t taken = fewest; taken <= most && search->steps_left > 0; taken++) {
        search->steps_left--;
        search->apart[term->axis] = apart + taken * (uint64_t)term->sign;
        if (reaches(search, first + 1, distance - taken * term->stride))
            return true;
    }
    search->apart[term->axis] = apart;
    return false;
}

typedef enum finding { APART, SHARED, GAVE_UP } finding;

/* The first search's limit: a small share of the steps that the second may take. */
static uint64_t steps_of_first_search(const view *output) {
    uint64_t elements = 1;
    for (int axis = 0; axis < output->rank; axis++)
        elements *= output->axes[axis].length;
    return 1024 + elements / 16;
}

static finding search_in(search_order order, const view *output, const view *other, bool in_place) {
    search search = {.steps_left =
                         order == LARGEST_FIRST ? steps_of_first_search(output) : UINT64_MAX,
                     .in_place = in_place};
    add_axes(&search, output, other, order);
    /* The paths may meet at any byte of an element, in either view. */
    add_term(&search, (term){.stride = 1, .most = output->size + other->size - 2});

    /* No sum overflows: each view spans fewer than 2^63 bytes. */
    for (term *term = search.terms + search.count - 1; term > search.terms; term--)
        term[-1].rest = term->rest + term->stride * term->most;
    if (reaches(&search, 0, other->begin + other->bytes - 1 - output->begin))
        return SHARED;
    return search.steps_left > 0 ? APART : GAVE_UP;
}

bool isodrop_views_collide(const view *output, const view *other, bool in_place) {
    const finding quick = search_in(LARGEST_FIRST, output, other, in_place);
    return (quick == GAVE_UP ? search_in(OUTPUT_LAST, output, other, in_place) : quick) == SHARED;
}
