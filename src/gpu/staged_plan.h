/* How the staged walk cuts a plan into spans and pieces, and how the host chooses the cuts. Here a
 * *column* is a coordinate along a row. */
#ifndef ISODROP_GPU_STAGED_PLAN_H
#define ISODROP_GPU_STAGED_PLAN_H

#include "dense.h"
#include "grid.h"

/* How rows are cut into pieces. To start with a Philox block or at an aligned address, a row's
 * first piece may start up to `slack` elements before the row. */
struct Cut {
    Divisor row, length; /* the row's length, and the lesser of that and a span's */
    Divisor size, per_row;
    uint32_t slack;
    Outer outer; /* numbers the rows */

    Cut(const plan &plan, int rank, uint64_t row, uint64_t span, uint64_t size, uint64_t slack)
        : row(Divisor::of(row)), length(Divisor::of(std::min(row, span))), size(Divisor::of(size)),
          per_row(Divisor::of(divide_up(length.value + slack, size))), slack(uint32_t(slack)),
          outer(plan, rank) {}
};

struct Piece {
    uint64_t at[OPERANDS]; /* of the row */
    uint64_t skipped;      /* how many of the row's elements come before column 0 */
    int start;             /* the piece's first column, before it is moved back by any slack */
    int begin, end;        /* the row's columns that lie in the span */
    int offset;            /* the place of column 0 in the span */
};

/* The pieces that cover `count` elements from element `first` on. To keep columns within an int, a
 * row that is longer than a span is treated as if it had the span's length. The span's first row
 * makes up for that by skipping the elements before its column 0. */
struct Pieces {
    const Cut &cut;
    uint64_t row, skipped;
    int column, count;
    uint32_t first_piece, pieces;

    DEVICE Pieces(const Cut &cut, uint64_t first, int count) : cut(cut), row(first), count(count) {
        const uint64_t true_column = cut.row.take(row), rest = cut.row.value - true_column;
        column = rest < cut.length.value ? int(cut.length.value - rest) : 0;
        skipped = true_column - column;
        uint32_t last_row = uint32_t(column + count - 1);
        const uint32_t last_column = cut.length.take(last_row);
        first_piece = cut.size.divide(uint32_t(column));
        pieces = last_row * uint32_t(cut.per_row.value) + cut.size.divide(last_column + cut.slack) +
                 1 - first_piece;
        /* Without here(), the compiler repeats these divisions for every piece. */
        row = vendor::here(row);
        first_piece = vendor::here(first_piece);
    }

    DEVICE Piece operator[](uint32_t number) const {
        uint32_t rows = first_piece + number;
        const int start = int(cut.per_row.take(rows) * uint32_t(cut.size.value));
        const int length = int(cut.length.value), offset = int(rows) * length - column;
        Piece piece = {
            {}, rows ? 0 : skipped, start, max(-offset, 0), min(length, count - offset), offset};
        cut.outer.locate(row + rows, piece.at);
        return piece;
    }
};

/* Small transposed planes, whose rows are too short to be drawn one at a time. Whole planes are
 * drawn in the order of the stream instead, and each mark is put where memory has its element. */
struct Planes {
    Divisor area, row; /* `area` is 1 if the plan has no such planes */
    uint32_t rows;

    /* Converts an element's place in the order of the stream to its place in memory. Both count
     * from the start of the same plane. Memory has row r and column c of plane q at q * area + c *
     * rows + r. */
    DEVICE uint32_t transposed(uint32_t place) const {
        const uint32_t size = uint32_t(area.value);
        return place * rows - row.divide(place) * (size - 1) + area.divide(place) * (size - rows);
    }
};

struct Staged {
    Stretch stretch;
    uint64_t spans;
    int runs;           /* how many runs of a span each thread takes */
    int64_t whole_runs; /* see Stretch::whole_runs; 0 unless memory is gapless */
    Cut draws;
    uint32_t shared; /* whether the rows that are drawn lie along a shared axis */
    /* How many of those rows alternate in memory, such as 3 for the colours of an image, and the
     * distance between their indices. */
    Divisor interleaved;
    uint64_t interleaved_stride;
    Planes planes;
    /* How many elements of memory are drawn as a unit: one from each interleaved row, or a whole
     * plane. */
    Divisor group;
    uint32_t by_element;
    Cut moves;
    plan_axis row;
    uint32_t skew; /* the lead operand's address, in elements */
};

/* What one span draws: `copies` interleaved sets of `points` elements each, in rows of `length`. */
struct SpanRows {
    uint32_t copies, points, length;
    uint32_t blocks; /* the most Philox blocks that a row touches */

    /* An estimate of the time taken with pieces of `size` Philox blocks, in no particular unit.
     * Longer pieces need less set-up in all, but a warp takes as long for one piece as for 32. And
     * a warp that has fewer pieces than the others waits for them, which costs about half as much
     * as working. */
    uint32_t cost(uint32_t size) const {
        const uint32_t pieces = copies * (points * ((blocks + size - 1) / size) / length + 1);
        const uint32_t busy = (pieces + 31) / 32,
                       all = (pieces + THREADS - 1) / THREADS * (THREADS / 32);
        const uint32_t set_up = 2, words = (size + 7) / 8;
        return (busy + all) * (set_up + words + 2 * size);
    }

    /* The piece size, of up to `most` blocks, that costs least. Sizes much above one thread's share
     * of the span are not tried. */
    uint32_t piece_size(uint32_t most) const {
        const uint32_t share = copies * points / 4 / THREADS;
        uint32_t best = 1, least = UINT32_MAX;
        for (uint32_t size = std::min({most, blocks, share + share / 4 + 1}); size > 0; size--)
            if (const uint32_t time = cost(size); time < least) {
                least = time;
                best = size;
            }
        return best;
    }
};

/* The cut for drawing. The rows lie `along` an axis, and the plan's first `rank` axes number them.
 * Unless several `copies` are interleaved, rows whose indices follow on from each other are joined
 * into longer rows. */
inline Cut cut_for_draws(const plan &plan, int rank, const plan_axis &along, uint64_t span,
                         uint64_t copies) {
    const uint64_t step = along.strides[INDEX];
    uint64_t length = along.length;
    while (copies == 1 && rank > 0 && !plan.axes[rank - 1].ids &&
           plan.axes[rank - 1].strides[INDEX] == length * step)
        length *= plan.axes[--rank].length;
    const uint64_t points = copies == 1 ? span : span / copies + 2; /* of a row, in one span */
    const uint64_t within = std::min(length, points), slack = 3 * step;
    const SpanRows rows = {uint32_t(copies), uint32_t(points), uint32_t(within),
                           uint32_t(divide_up(within + slack, 4))};
    /* Along a shared axis, a piece draws one block, and has at most the 32 marks of one word. */
    const uint64_t size = rows.piece_size(step == 0 ? 8 : UINT32_MAX);
    return Cut(plan, rank, length, points, 4 * size, slack);
}

inline bool fits_31_bits(const plan &plan) {
    uint64_t most = plan.count;
    for (int operand = 0; operand < TENSORS; operand++) {
        uint64_t extent = 0;
        for (int axis = 0; axis < plan.rank && plan.data[operand]; axis++)
            extent += stride_size(plan.axes[axis].strides[operand]) * (plan.axes[axis].length - 1);
        most = std::max(most, extent);
    }
    return most <= INT32_MAX;
}

/* The staged walk of a plan, where each thread takes `runs` runs of a span. */
OUT_OF_LINE inline Staged staged_walk(const plan &plan, int runs, uint64_t width) {
    const uint64_t span = uint64_t(runs) * THREADS * width;
    const int lead = plan_lead(&plan);
    const int last = plan.rank - 1, few = interleaved_axis(&plan, width);
    plan_axis along = plan.axes[few == last ? last - 1 : last];
    plan_axis copies = few < 0 ? plan_axis{1, {}, nullptr, 0} : plan.axes[few];

    /* The neighbouring spans draw a span's first and last plane too. So planes are used only if a
     * span holds at least 8 of them. */
    const uint64_t area = along.length * copies.length;
    Planes planes = {Divisor::of(1), Divisor::of(along.length), uint32_t(copies.length)};
    uint64_t drawn = span;
    if (few >= 0 && along.strides[INDEX] == 1 && copies.strides[INDEX] == along.length &&
        8 * area <= span) {
        planes.area = Divisor::of(area);
        drawn += 2 * area;
        along.length = area;
        copies.length = 1;
    }

    /* Gapless memory is moved as one row. */
    const bool gapless = few >= 0 || is_gapless(&plan, false);
    plan_axis row = plan.axes[last];
    if (gapless) {
        row.length = plan.count;
        std::fill(row.strides, row.strides + TENSORS, 1);
    }
    const bool by_element =
        !gapless && (row.strides[lead] != 1 || row.length < 8 * width) && fits_31_bits(plan);
    const Stretch stretch = {int64_t(plan.count),
                             uint32_t(gapless ? gapless_head(&plan, width) : 0)};

    return {stretch,
            stretch.blocks(span),
            runs,
            gapless ? stretch.whole_runs(plan, width) : 0,
            cut_for_draws(plan, few < 0 ? last : last - 1, along, drawn, copies.length),
            along.strides[INDEX] == 0,
            Divisor::of(copies.length),
            copies.strides[INDEX],
            planes,
            Divisor::of(copies.length * planes.area.value),
            by_element,
            Cut(plan, gapless ? 0 : last + by_element, row.length, span, width, width - 1),
            row,
            uint32_t(skew_of(&plan, lead))};
}

#endif
