/* Whether two strided views share a byte.
 *
 * Start at the lowest byte of one view and step up along its axes; start at the highest byte of
 * the other and step down. The views share a byte if the two paths can meet, that is, if the
 * distance between the starts is a sum of strides, each taken no more often than its axis allows.
 * That is a knapsack problem, so the search has a limit. It tries the largest stride first, which
 * for slices of one array leaves a choice or two at each axis. */
#include "config.h"

#include "collision.h"

enum { MOST_STEPS = 1024, MOST_TERMS = 2 * ISODROP_MAX_RANK + 1 };

typedef struct term {
    uint64_t stride, most; /* in bytes, and how often it may be taken */
    uint64_t rest;         /* the furthest that all later terms reach */
    int axis, sign;        /* taking it once adds `sign` to search.apart[axis] */
} term;

typedef struct search {
    term terms[MOST_TERMS]; /* largest stride first */
    int count, steps_left;
    bool in_place;
    uint64_t apart[ISODROP_MAX_RANK]; /* the first view's index minus the second's */
} search;

static void add_term(search *search, term added) {
    int place = search->count++;
    for (; place > 0 && search->terms[place - 1].stride < added.stride; place--)
        search->terms[place] = search->terms[place - 1];
    search->terms[place] = added;
}

/* In bytes. */
static int64_t stride_of(const view *view, int axis) {
    return axis < view->rank ? (int64_t)(view->axes[axis].strides[view->operand] * view->size) : 0;
}

static void add_stride(search *search, int axis, int64_t stride, uint64_t most) {
    if (stride)
        add_term(search, (term){stride_size((uint64_t)stride), most, 0, axis, stride < 0 ? -1 : 1});
    else /* every index along the axis has this memory, so some index differs */
        search->in_place = false;
}

static void add_axis(search *search, int axis, uint64_t last, int64_t up, int64_t down) {
    search->apart[axis] = (up < 0 ? last : 0) - (down > 0 ? last : 0);
    if (up == down) {
        add_stride(search, axis, up, 2 * last);
    } else {
        add_stride(search, axis, up, last);
        add_stride(search, axis, down, last);
    }
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    while (b) {
        const uint64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* Any leading terms sum to a multiple of their common divisor, so the terms after them must reach
 * the remainder. This alone tells apart the halves of a matrix, or its even and odd columns. */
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

/* Whether the terms from `first` on sum to the distance. */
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

bool isodrop_views_collide(const view *a, const view *b, bool in_place) {
    search search = {.steps_left = MOST_STEPS, .in_place = in_place};
    const view *shaped = a->rank ? a : b;
    for (int axis = 0; axis < shaped->rank; axis++)
        if (shaped->axes[axis].length > 1)
            add_axis(&search, axis, shaped->axes[axis].length - 1, stride_of(a, axis),
                     stride_of(b, axis));
    /* The bytes within the two elements. */
    add_term(&search, (term){.stride = 1, .most = a->size + b->size - 2});

    /* No sum overflows: each view spans fewer than 2^63 bytes. */
    for (term *term = search.terms + search.count - 1; term > search.terms; term--)
        term[-1].rest = term->rest + term->stride * term->most;
    return reaches(&search, 0, b->begin + b->bytes - 1 - a->begin);
}
