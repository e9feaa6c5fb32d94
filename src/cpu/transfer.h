/* Moves a segment's elements between the caller's memory and buffers. */
#include "body.h"
#include "errands.h"

static inline void steps_of(const segment *s, int operand, uint64_t steps[PLAN_MAX_RANK]) {
    for (int a = 0; a < s->rank; a++)
        steps[a] = s->axes[a].strides[operand];
}

/* Whether these steps walk the segment's innermost `rank` axes as they lie in a buffer. */
static inline bool is_dense(const segment *s, int rank, const uint64_t *steps) {
    uint64_t dense = 1;
    for (int a = 0; a < rank; dense *= s->axes[a++].length)
        if (steps[a] != dense && s->axes[a].length > 1)
            return false;
    return true;
}

/* Copies between a buffer and elements that lie `steps` apart. */
static void copy_segment(const segment *s, void *to, const void *from, const uint64_t *steps,
                         bool to_buffer, size_t size) {
    copy_axis axes[PLAN_MAX_RANK];
    ptrdiff_t dense = 1;
    for (int a = 0; a < s->rank; dense *= axes[a++].length) {
        const ptrdiff_t step = (ptrdiff_t)steps[a];
        axes[a] = (copy_axis){(ptrdiff_t)s->axes[a].length, to_buffer ? dense : step,
                              to_buffer ? step : dense};
    }
    copy_box(to, from, axes, s->rank, size);
}

/* Returns the address of an input's elements: in the caller's memory if they are dense there, and
 * otherwise in `spare`, where it gathers them. */
static inline const void *fetch(const plan *plan, const segment *s, int operand, buffer *spare) {
    if (has(s->dense, operand))
        return s->addresses[operand];
    uint64_t steps[PLAN_MAX_RANK];
    steps_of(s, operand, steps);
    copy_segment(s, spare, s->addresses[operand], steps, true, plan_element_size(plan, operand));
    return spare;
}

/* Whether an output is too large for the caches. Its stores then bypass them, which saves reading
 * each line before it is written. In place that saves nothing, since the lines have been read
 * already. */
static inline bool outgrows_caches(const plan *plan, int operand) {
    enum { beyond_caches = 32 << 20 };
    return STREAMS && plan->count >= beyond_caches / plan_element_size(plan, operand) &&
           plan->data[operand] != plan->data[X] && plan->data[operand] != plan->data[B];
}

/* Only whole cache lines can bypass the caches. So the segment must be contiguous, or consist of
 * rows that are mostly whole lines. */
static inline bool can_stream(const segment *s, int operand, size_t size) {
    if (has(s->dense, operand))
        return true;
    uint64_t steps[PLAN_MAX_RANK];
    steps_of(s, operand, steps);
    const int top = s->rank - 1;
    const size_t bytes = s->count / s->axes[top].length * size;
    const bool whole = ((uintptr_t)s->addresses[operand] | bytes) % LINE == 0;
    return is_dense(s, top, steps) && steps[top] * size % LINE == 0 && (whole || bytes >= 8 * LINE);
}

/* Copies an output from the buffer that it was made in to the caller's memory. If `e` is not NULL,
 * it queues the copy there, as stores that bypass the caches. */
static inline void deliver(const segment *s, int operand, size_t size, const buffer *made,
                           errands *e) {
    if (e) {
        const plan_axis *top = &s->axes[s->rank - 1];
        const size_t rows = has(s->dense, operand) ? 1 : top->length;
        send_rows(e, s->addresses[operand], (const char *)made, s->count / rows * size, rows,
                  (ptrdiff_t)(top->strides[operand] * size));
        return;
    }
    uint64_t steps[PLAN_MAX_RANK];
    steps_of(s, operand, steps);
    copy_segment(s, s->addresses[operand], made, steps, false, size);
}

/* Compilers do not vectorise the conversions of f16, so these run as separate steps before and
 * after the loop. */
static void widen(float *to, const uint16_t *from, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        widen_f16(to + i, from + i);
    for (; i < count; i++)
        to[i] = isodrop_f32_from_f16(from[i]);
}

static void narrow(uint16_t *to, const float *from, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        narrow_f16(to + i, from + i);
    for (; i < count; i++)
        to[i] = isodrop_f16_from_f32(from[i]);
}
