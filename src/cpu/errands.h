/* *Errands* are prefetches and streaming stores that are put off, and then done one cache line at a
 * time between Philox's rounds.
 *
 * Philox needs no memory, and a core can have only a few lines in transit. If drawing and memory
 * work took turns, each would leave the other's hardware idle. So while one segment's words are
 * drawn, the previous segment's output is written to memory, and the next segment's lines are
 * prefetched. */
#ifndef ISODROP_CPU_ERRANDS_H
#define ISODROP_CPU_ERRANDS_H

#include "body.h"
#include "stretches.h"

enum { BUFFER_LINES = sizeof(buffer) / LINE, MOST_WANTED = 4 * BUFFER_LINES };

/* Two queues of lines: those to prefetch (`wanted`), and those to store (`due`). Each pair of
 * pointers marks the part of an array that is still to do. */
typedef struct errands {
    uintptr_t *wanted, *wanted_end; /* integers, as a line may begin outside the tensor */
    uintptr_t *due, *due_end;       /* whole lines of an output */
    bool hurried;                   /* far more than a buffer is wanted: prefetch twice as often */
    /* If it is not NULL, the rounds prefetch these stretches, and skip both queues. */
    stretches *instead;
} errands;

enum { MOST_DUE = 2 * BUFFER_LINES }; /* for OUT and MASK */

typedef struct errand_room {
    uintptr_t wanted[MOST_WANTED];
    uintptr_t due[2 * MOST_DUE]; /* the source of due[i] is due[i + MOST_DUE] */
} errand_room;

static inline errands no_errands(errand_room *room) {
    return (errands){room->wanted, room->wanted, room->due, room->due, false, NULL};
}

static inline bool has_errands(const errands *e) {
    return e->wanted < e->wanted_end || e->due < e->due_end;
}

/* NOLINTBEGIN(performance-no-int-to-ptr) */
ALWAYS_INLINE void ask_for_line(errands *e) {
    if (__builtin_expect(e->wanted < e->wanted_end, 1))
        __builtin_prefetch((const void *)*e->wanted++, 0, 2 /* into L2 */);
}

ALWAYS_INLINE void send_line(errands *e) {
#if STREAMS
    if (__builtin_expect(e->due < e->due_end, 1)) {
        stream_line((void *)e->due[0], (const void *)e->due[MOST_DUE]);
        e->due++;
    }
#else
    (void)e;
#endif
}
/* NOLINTEND(performance-no-int-to-ptr) */

/* With 16 lanes, Philox calls this twice for each cache line of words that it makes, once with
 * `odd` set. That spreads the errands over all the rounds of a segment. In a burst they would wait
 * for each other. */
ALWAYS_INLINE void run_errands(errands *e, bool odd) {
    if (!odd || e->hurried)
        ask_for_line(e);
    if (odd)
        send_line(e);
}

static inline void finish_errands(errands *e, errand_room *room) {
    errands left = *e;
    while (has_errands(&left)) {
        ask_for_line(&left);
        send_line(&left);
    }
    *e = no_errands(room);
}

/* Lists the addresses of `lines` consecutive lines in each of `rows` rows. */
static inline void list_lines(uintptr_t *list, uintptr_t first, size_t lines, size_t rows,
                              uintptr_t step) {
    if (rows == 1 || step == lines * LINE) {
        EACH(i, rows * lines) list[i] = first + i * LINE;
        return;
    }
    for (size_t row = 0; row < rows; row++, first += step)
        for (size_t i = 0; i < lines; i++)
            *list++ = first + i * LINE;
}

/* Queues an operand's lines for prefetching. That is only a hint, so it may leave some out. It
 * treats the axes whose strides skip no line as one row, and repeats that row along only one of the
 * other axes. */
MAYBE_UNUSED static void want_lines(errands *e, errand_room *room, const segment *s, int operand,
                                    size_t size) {
    uintptr_t first = (uintptr_t)s->addresses[operand], bytes = size, rows = 1, step = 0;
    for (const plan_axis *axis = s->axes; axis < s->axes + s->rank; axis++) {
        const uint64_t stride = axis->strides[operand] * size, apart = stride_size(stride);
        if (apart < bytes + LINE) {
            bytes += (axis->length - 1) * apart;
            first += stride == apart ? 0 : (axis->length - 1) * stride;
        } else if (rows == 1) {
            rows = axis->length;
            step = stride;
        }
    }
    const size_t space = (size_t)(room->wanted + MOST_WANTED - e->wanted_end);
    const size_t skew = step % LINE ? LINE - size : first % LINE;
    const size_t lines = least(divide_up(skew + bytes, LINE), space);
    if (rows * lines > space)
        rows = space / lines;
    list_lines(e->wanted_end, first, lines, rows, step);
    e->wanted_end += rows * lines;
    e->hurried = e->wanted_end - e->wanted > BUFFER_LINES + BUFFER_LINES / 4;
}

/* Queues a copy of contiguous bytes to `rows` rows that lie `step` bytes apart, with stores that
 * bypass the caches. Partial lines are copied at once. If there are several rows, all must start at
 * the same offset within a cache line. `from` must not change until the errands are finished. */
MAYBE_UNUSED static void send_rows(errands *e, char *to, const char *from, size_t bytes,
                                   size_t rows, ptrdiff_t step) {
    const size_t head = least(bytes, (0 - (uintptr_t)to) % LINE);
    const size_t lines = (bytes - head) / LINE, done = head + lines * LINE;
    list_lines(e->due_end, (uintptr_t)to + head, lines, rows, step);
    list_lines(e->due_end + MOST_DUE, (uintptr_t)from + head, lines, rows, bytes);
    e->due_end += rows * lines;
    for (size_t row = 0; row < rows && lines * LINE < bytes; row++) {
        memcpy(to + (ptrdiff_t)row * step, from + row * bytes, head);
        memcpy(to + (ptrdiff_t)row * step + done, from + row * bytes + done, bytes - done);
    }
}

#endif
