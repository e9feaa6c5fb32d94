/* Copies a box of elements from one strided layout to another. This is how a segment's inputs are
 * gathered, its outputs scattered, and its words put in order.
 *
 * Two of the box's axes form a plane, which is copied by the fastest of a few loops that suits
 * their strides. That is repeated along the other axes, if there are any. */
#include "body.h"

/* An axis of a copy. `to` and `from` are its strides in the target and the source, in elements. */
typedef struct copy_axis {
    ptrdiff_t length, to, from;
} copy_axis;

enum { PART = 16 }; /* zip works within each part of a vector of this many bytes */

/* Copies rows of `width` bytes or more, `width` bytes at a time. The last move of a row may overlap
 * the one before it. */
ALWAYS_INLINE void move_rows(char *to, const char *from, ptrdiff_t bytes, copy_axis rows,
                             ptrdiff_t size, ptrdiff_t width) {
    if (bytes == width) { /* the loop below would copy each row twice */
#pragma GCC unroll 4
        for (ptrdiff_t row = 0; row < rows.length; row++)
            memcpy(to + row * rows.to * size, from + row * rows.from * size, width);
        return;
    }
    for (ptrdiff_t row = 0; row < rows.length; row++) {
        char *target = to + row * rows.to * size;
        const char *source = from + row * rows.from * size;
        memcpy(target, source, width);
        for (ptrdiff_t done = width; width == LINE && done + width < bytes; done += width)
            memcpy(target + done, source + done, width);
        memcpy(target + bytes - width, source + bytes - width, width);
    }
}

/* Both sides are contiguous along `row`, which has 4 bytes or more. */
static void copy_rows(char *to, const char *from, copy_axis row, copy_axis rows, ptrdiff_t size) {
    const ptrdiff_t bytes = row.length * size;
    if (bytes >= LINE)
        move_rows(to, from, bytes, rows, size, LINE);
    else if (bytes >= 32)
        move_rows(to, from, bytes, rows, size, 32);
    else if (bytes >= 16)
        move_rows(to, from, bytes, rows, size, 16);
    else if (bytes >= 8)
        move_rows(to, from, bytes, rows, size, 8);
    else
        move_rows(to, from, bytes, rows, size, 4);
}

/* Fills each contiguous `row`, of PART bytes or more, with copies of one source element. */
ALWAYS_INLINE void fill_rows(char *to, const char *from, copy_axis row, copy_axis rows,
                             ptrdiff_t size) {
    typedef uint64_t part __attribute__((vector_size(PART)));
    const uint64_t ones = UINT64_MAX / (UINT64_MAX >> (64 - 8 * size)); /* a 1 in each element */
    for (ptrdiff_t i = 0; i < rows.length; i++) {
        const part same = (part){0} + load_pattern(from, i * rows.from, size) * ones;
        char *target = to + i * rows.to * size, *last = target + row.length * size - PART;
#pragma GCC unroll 4
        for (; target < last; target += PART)
            memcpy(target, &same, PART);
        memcpy(last, &same, PART);
    }
}

/* Reads a vector from each of PART / size rows, and writes PART bytes for each of their columns. */
ALWAYS_INLINE void transpose_vectors(char *to, ptrdiff_t to_step, const char *from,
                                     ptrdiff_t from_step, ptrdiff_t size) {
#if ZIPS
    const ptrdiff_t rows = PART / size;
    vec v[PART], zipped[PART];
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++)
        memcpy(&v[i], from + i * from_step * size, sizeof(vec));
    UNROLLED
    for (int stage = 0; stage < __builtin_ctzl(rows); stage++) {
        UNROLLED
        for (ptrdiff_t i = 0; i < rows / 2; i++)
            zip(v[i], v[i + rows / 2], size, &zipped[2 * i], &zipped[2 * i + 1]);
        UNROLLED
        for (ptrdiff_t i = 0; i < rows; i++)
            v[i] = zipped[i];
    }
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++)
        store_parts(to + i * to_step * size, rows * to_step * size, v[i]);
#else
    (void)to, (void)to_step, (void)from, (void)from_step, (void)size;
#endif
}

/* The target is contiguous along `row`, and the source along `column`. The last piece on either
 * axis overlaps the one before it. */
ALWAYS_INLINE void transpose(char *to, const char *from, copy_axis row, copy_axis column,
                             ptrdiff_t size) {
    const ptrdiff_t wide = PART / size, tall = (ptrdiff_t)sizeof(vec) / size;
    for (ptrdiff_t next_i = 0; next_i < row.length; next_i += wide) {
        const ptrdiff_t i = (ptrdiff_t)least(next_i, row.length - wide);
        for (ptrdiff_t next_j = 0; next_j < column.length; next_j += tall) {
            const ptrdiff_t j = (ptrdiff_t)least(next_j, column.length - tall);
            transpose_vectors(to + (i + j * column.to) * size, column.to,
                              from + (j + i * row.from) * size, row.from, size);
        }
    }
}

ALWAYS_INLINE void copy_singly(char *to, const char *from, copy_axis inner, copy_axis outer,
                               ptrdiff_t size) {
    for (ptrdiff_t j = 0; j < outer.length; j++) {
        char *target = to + j * outer.to * size;
        const char *source = from + j * outer.from * size;
        if (inner.to == 1 && inner.from == -1) { /* with constant steps it vectorises */
            EACH(i, (size_t)inner.length)
            store_pattern(target, (ptrdiff_t)i, size, load_pattern(source, -(ptrdiff_t)i, size));
            continue;
        }
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < inner.length; i++)
            store_pattern(target, i * inner.to, size, load_pattern(source, i * inner.from, size));
    }
}

/* Copies a plane. In the target, axis a must have the smaller stride. */
ALWAYS_INLINE void copy_plane(char *to, const char *from, copy_axis a, copy_axis b,
                              ptrdiff_t size) {
    const ptrdiff_t bytes = a.to == 1 ? a.length * size : 0; /* of a contiguous row */
    if (a.from == 1 && bytes >= 4)
        copy_rows(to, from, a, b, size);
    else if (a.from == 0 && bytes >= PART)
        fill_rows(to, from, a, b, size);
    else if (ZIPS && b.from == 1 && bytes >= PART && b.length * size >= (ptrdiff_t)sizeof(vec))
        transpose(to, from, a, b, size);
    else if (a.length >= 16 || a.length >= b.length)
        copy_singly(to, from, a, b, size);
    else
        copy_singly(to, from, b, a, size);
}

static void copy_planes(char *to, const char *from, const copy_axis *axes, int rank,
                        ptrdiff_t size) {
    ptrdiff_t points[PLAN_MAX_RANK] = {0};
    for (;;) {
        WITH_SIZE(size, copy_plane, to, from, axes[0], axes[1]);
        int axis = 2;
        for (; axis < rank && ++points[axis] == axes[axis].length; axis++) {
            to -= (axes[axis].length - 1) * axes[axis].to * size;
            from -= (axes[axis].length - 1) * axes[axis].from * size;
            points[axis] = 0;
        }
        if (axis >= rank)
            return;
        to += axes[axis].to * size;
        from += axes[axis].from * size;
    }
}

static inline void swap_axes(copy_axis *a, copy_axis *b) {
    const copy_axis kept = *a;
    *a = *b;
    *b = kept;
}

/* How good an axis is as the second axis of the plane. One that allows a transposition is best, and
 * otherwise the longest. */
static inline ptrdiff_t worth(copy_axis axis) {
    return axis.from == 1 && axis.length >= LANES ? PTRDIFF_MAX : axis.length;
}

/* The target and the source must not overlap. `axes` must have room for at least two axes, and is
 * overwritten. */
static void copy_box(void *target, const void *source, copy_axis *axes, int rank, size_t size) {
    char *to = target;
    const char *from = source;
    int kept = 0;
    for (int i = 0; i < rank; i++) {
        copy_axis axis = axes[i];
        if (axis.to < 0) { /* start at the other end */
            to += (axis.length - 1) * axis.to * (ptrdiff_t)size;
            from += (axis.length - 1) * axis.from * (ptrdiff_t)size;
            axis = (copy_axis){axis.length, -axis.to, -axis.from};
        }
        copy_axis *last = &axes[kept ? kept - 1 : 0];
        if (kept && (uint64_t)axis.to == (uint64_t)last->to * last->length &&
            (uint64_t)axis.from == (uint64_t)last->from * last->length)
            last->length *= axis.length;
        else if (axis.length > 1)
            axes[kept++] = axis;
    }
    for (int i = 1; i < kept; i++)
        if (axes[i].to < axes[0].to)
            swap_axes(&axes[0], &axes[i]);
    for (int i = 2; i < kept; i++)
        if (worth(axes[i]) > worth(axes[1]))
            swap_axes(&axes[1], &axes[i]);
    for (; kept < 2; kept++)
        axes[kept] = (copy_axis){.length = 1};
    copy_planes(to, from, axes, kept, (ptrdiff_t)size);
}
