/* The walk that draws keep bits apart from moving the data. It serves memory that is out of step
 * with Philox (odd offsets, ragged or very short rows, the colours of a pixel, small transposed
 * planes), and bit masks whose bytes span rows.
 *
 * A thread block takes a span of consecutive elements, whatever rows they lie in. First its threads
 * cut those rows into pieces that start with a Philox block, draw them, and mark the dropped
 * elements in shared memory. Then they move the data, in runs that follow memory. The marks are in
 * the order of a bit mask, so they are also copied out as one. */
#ifndef ISODROP_GPU_STAGED_H
#define ISODROP_GPU_STAGED_H

#include "dense.h"
#include "grid.h"

/* How rows are cut into pieces. A row's first piece may start up to `slack` points before it. */
struct Cut {
    Divisor row, length; /* the latter is that of a span, if that is less */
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
    uint64_t skipped;      /* the row's points before column 0 */
    int start;             /* the piece's first column, but for the slack that it takes */
    int begin, end;        /* the row's columns that lie in the span */
    int offset;            /* the place of column 0 in the span */
};

/* The pieces that hold `count` points from point `first` on. To keep columns small, a row that is
 * longer than a span counts as that long, and the span's first row skips the rest. */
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
    Divisor area, row; /* the area is 1 where there are no such planes */
    uint32_t rows;

    /* From an element's place in the stream to that in memory, both from the start of a plane.
     * Memory has row r and column c of plane q at q * area + c * rows + r. */
    DEVICE uint32_t transposed(uint32_t place) const {
        const uint32_t size = uint32_t(area.value);
        return place * rows - row.divide(place) * (size - 1) + area.divide(place) * (size - rows);
    }
};

struct Staged {
    Stretch stretch;
    uint64_t spans;
    int runs;           /* that a span has for each thread */
    int64_t whole_runs; /* from the start of gapless, aligned memory; otherwise 0 */
    Cut draws;
    uint32_t shared; /* whether the rows that are drawn lie along a shared axis */
    /* Memory holds so many of those rows interleaved, whose indices lie so far apart. */
    Divisor interleaved;
    uint64_t interleaved_stride;
    Planes planes;
    Divisor group; /* the elements that are drawn together: a point of each such row, or a plane */
    uint32_t by_element;
    Cut moves;
    plan_axis row;
    uint32_t skew; /* the lead operand's address, in elements */
};

/* A bit for each element of a span, set if it is dropped, with a spare word before them and two
 * after. */
template <int Elements>
struct Marks {
    uint32_t words[Elements / 32 + 3];

    DEVICE void clear() {
        UNROLLED(i, (Elements / 32 + 2) / THREADS + 1) {
            if (i * THREADS + threadIdx.x < Elements / 32 + 3)
                words[i * THREADS + threadIdx.x] = 0;
        }
    }

    /* Bit i of `dropped` is for the element at place + i. */
    DEVICE void mark(int place, uint32_t dropped) {
        const uint64_t moved = uint64_t(dropped) << (place & 31);
        atomicOr(&words[1 + (place >> 5)], uint32_t(moved));
        atomicOr(&words[2 + (place >> 5)], uint32_t(moved >> 32));
    }

    /* Here it is for that at place(i). Those outside the span go to a spare word. */
    template <class Function>
    DEVICE void mark_apart(uint32_t dropped, Function place) {
        ROLLED while (dropped) {
            const int i = 31 - __clz(int(dropped));
            const uint32_t bit = min(uint32_t(place(i)), uint32_t(Elements));
            atomicOr(&words[1 + bit / 32], 1U << bit % 32);
            dropped ^= 1U << i;
        }
    }

    /* From a place on. Within one word, if Aligned. */
    template <bool Aligned>
    DEVICE KeepBits keeps(int place) const {
        const uint32_t *from = &words[1 + (place >> 5)];
        return {~uint32_t((from[0] | (Aligned ? 0 : uint64_t(from[1]) << 32)) >> (place & 31))};
    }
};

/* Marks `count` elements from `first` on. Element `first` has the place `lead` among the marks.
 * Grouped is for interleaved rows and for planes. */
template <bool Grouped, int Elements>
DEVICE void draw_marks(const Job &job, const Staged &walk, uint64_t first, int count, int lead,
                       Marks<Elements> &marks) {
    const Key key = job.full_key();
    const int copies = Grouped ? int(walk.interleaved.value) : 1;
    if constexpr (Grouped) { /* from elements to whole groups, and to points of the rows */
        const int before = int(walk.group.take(first)), group = int(walk.group.value);
        const uint32_t area = uint32_t(walk.planes.area.value);
        count = int(walk.group.divide(uint32_t(before + count + group - 1)) * area);
        first *= area;
        lead -= before;
    }
    const Pieces pieces(walk.draws, first, count);
    /* Thread blocks begin at different warps, or one scheduler would get all the odd pieces. */
    const uint32_t own = (threadIdx.x + 32 * blockIdx.x) % THREADS;
    ROLLED for (uint32_t n = own; n < pieces.pieces * copies; n += THREADS) {
        uint32_t number = n;
        const uint32_t copy = Grouped ? walk.interleaved.take(number) : 0;
        const Piece piece = pieces[number];
        const uint64_t index = piece.at[INDEX] + copy * walk.interleaved_stride +
                               (walk.shared ? 0 : piece.skipped + uint32_t(piece.start));
        const int phase = int(key.phase(index)),
                  start = walk.shared ? piece.start : piece.start - phase;
        const int outside = max(piece.begin - start, 0);
        const int points = min(int(walk.draws.size.value), piece.end - start);
        if (points <= outside)
            continue;

        const uint32_t blocks = walk.shared ? 1 : uint32_t(points + 3) / 4;
        uint32_t kept = keeps_of_blocks<uint32_t>(key, index, blocks, job.threshold);
        if (walk.shared)
            kept = 0 - (kept >> phase & 1);
        /* Not all ones shifted right: for AMD, clang turns that into an instruction that takes a
         * width of 32 for 0. */
        const uint32_t existing = (2U << (points - 1)) - 1;
        const uint32_t dropped = (~kept & existing) >> outside;
        const int point = piece.offset + start + outside, place = lead + point * copies + int(copy);
        if constexpr (!Grouped)
            marks.mark(place, dropped);
        else if (copies > 1)
            marks.mark_apart(dropped, [&](int i) { return place + i * copies; });
        else
            marks.mark_apart(dropped,
                             [&](int i) { return lead + walk.planes.transposed(point + i); });
    }
}

/* Moves the same elements in runs, which start where the lead operand's memory is aligned. */
template <class Op, int Elements>
DEVICE void move_runs(const Job &job, const Staged &walk, uint64_t first, int count, int lead,
                      const Marks<Elements> &marks) {
    const Pieces pieces(walk.moves, first, count);
    ROLLED for (uint32_t n = threadIdx.x; n < pieces.pieces; n += THREADS) {
        const Piece piece = pieces[n];
        const uint32_t head =
            (walk.skew + uint32_t(piece.at[Op::lead] + piece.skipped)) % Op::width;
        const int start = piece.start - int(head);
        auto run = run_along<Op::width, false>(walk.row);
        UNROLLED(operand, TENSORS) run.at[operand] = piece.at[operand];
        run.advance(piece.skipped + start);
        run.begin = max(piece.begin - start, 0);
        run.end = slots(piece.end - start, Op::width);
        if (run.begin < run.end)
            Op::template finish<false>(job, run, Op::load(job, run),
                                       marks.template keeps<false>(lead + piece.offset + start));
    }
}

/* Moves them one by one, for rows that are too short or too strided to hold runs. Here
 * `moves.outer` has all of the plan's axes, and every count and offset fits 31 bits. */
template <class Op, int Elements>
DEVICE void move_elements(const Job &job, const Staged &walk, uint32_t first, int count,
                          const Marks<Elements> &marks) {
    constexpr int size = 4;
    const Outer &axes = walk.moves.outer;
    ROLLED for (int place = int(threadIdx.x); place < count; place += size * THREADS) {
        uint32_t numbers[size], at[size][TENSORS] = {};
        UNROLLED(r, size) numbers[r] = first + uint32_t(min(place + r * THREADS, count - 1));
        ROLLED for (int d = 0; d < axes.rank; d++) {
            UNROLLED(r, size) {
                const uint32_t steps = axes.digits[d].radix.take(numbers[r]);
                UNROLLED(operand, TENSORS)
                at[r][operand] += steps * uint32_t(axes.digits[d].strides[operand]);
            }
        }
        Run<1, true> runs[size];
        typename Op::template Inputs<1> inputs[size];
        UNROLLED(r, size) {
            runs[r] = unit_run<1, true>();
            UNROLLED(operand, TENSORS)
            runs[r].at[operand] = uint64_t(int64_t(int32_t(at[r][operand])));
            runs[r].end = place + r * THREADS < count;
            inputs[r] = Op::load(job, runs[r]);
        }
        UNROLLED(r, size)
        Op::template finish<false>(job, runs[r], inputs[r],
                                   marks.template keeps<true>(place + r * THREADS));
    }
}

template <class Op>
__global__ void REGISTER_BOUND(THREADS, Tuning<Op>::registers)
    staged(const Job job, const Staged walk) {
    constexpr int size = Tuning<Op>::batch, most_runs = Tuning<Op>::most_staged_runs;
    constexpr bool moves = Op::lead_type != ISODROP_BIT;
    __shared__ Marks<most_runs * THREADS * Op::width> marks;
    const int runs = walk.runs, elements = runs * THREADS * Op::width;
    const Stretch &stretch = walk.stretch;
    vendor::await_earlier_kernels();

    ROLLED for (uint64_t span = blockIdx.x;; span += gridDim.x) {
        /* The span's first runs are whole. Those move in batches, and any others singly. */
        const int lead = span == 0 ? int(stretch.head) : 0;
        const uint64_t first_run = span * uint32_t(runs * THREADS);
        const int whole =
            moves && lead == 0 ? slots(walk.whole_runs - int64_t(first_run), runs * THREADS) : 0;
        Batch<Op, size, true> batch = {stretch.run<Op, true>(first_run + threadIdx.x),
                                       THREADS * Op::width,
                                       int((uint32_t(whole) + THREADS - 1 - threadIdx.x) / THREADS),
                                       {}};
        if (whole > 0)
            batch.load(job);
        const uint64_t first = span * uint32_t(elements) - stretch.head + lead;
        const int count = slots(stretch.length - int64_t(first), elements - lead);
        marks.clear();
        vendor::await_block();
        if (moves && walk.group.value > 1)
            draw_marks<true>(job, walk, first, count, lead, marks);
        else
            draw_marks<false>(job, walk, first, count, lead, marks);
        vendor::await_block();

        if constexpr (moves) {
            ROLLED for (int done = 0; done * THREADS < whole; done += size) {
                if (done > 0)
                    batch.load(job);
                UNROLLED(r, size)
                Op::template finish<false>(
                    job, batch.run(r), batch.inputs[r],
                    marks.template keeps<true>(int((done + r) * THREADS + threadIdx.x) *
                                               Op::width));
                batch.next(size);
            }
            const int moved = whole * Op::width;
            if (walk.by_element)
                move_elements<Op>(job, walk, uint32_t(first), count, marks);
            else if (moved < count)
                move_runs<Op>(job, walk, first + moved, count - moved, lead + moved, marks);
        }
        if (Op::mask_written(job) == MASK_BIT) {
            ROLLED for (int bit = int(threadIdx.x) * 8; bit < count; bit += THREADS * 8)
                job.mask_byte(first + bit) =
                uint8_t(bits_below(marks.template keeps<true>(bit).bits, min(count - bit, 8)));
        }
        if (span + gridDim.x >= walk.spans)
            return;
        vendor::await_block();
    }
}

/* The rows to draw lie `along` an axis, and a plan's first `rank` axes number them. Unless several
 * `copies` are interleaved, they are joined with those axes while the index runs on. A row takes
 * pieces of nearly equal size: 8 Philox blocks at most, and small enough that every thread gets
 * one. */
inline Cut cut_for_draws(const plan &plan, int rank, const plan_axis &along, uint64_t span,
                         uint64_t copies) {
    const uint64_t step = along.strides[INDEX];
    uint64_t length = along.length;
    while (copies == 1 && rank > 0 && !plan.axes[rank - 1].ids &&
           plan.axes[rank - 1].strides[INDEX] == length * step)
        length *= plan.axes[--rank].length;
    const uint64_t slack = 3 * step, most = std::clamp<uint64_t>(span / 4 / THREADS, 1, 8);
    const uint64_t points = copies == 1 ? span : span / copies + 2; /* of a row, in one span */
    const uint64_t blocks = divide_up(std::min(length, points) + slack, 4);
    return Cut(plan, rank, length, points, 4 * divide_up(blocks, divide_up(blocks, most)), slack);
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

/* For threads that take so many `runs` of a span. */
OUT_OF_LINE inline Staged staged_walk(const plan &plan, int runs, uint64_t width) {
    const uint64_t span = uint64_t(runs) * THREADS * width;
    const int lead = plan_lead(&plan);
    const int last = plan.rank - 1, few = interleaved_axis(&plan, width);
    plan_axis along = plan.axes[few == last ? last - 1 : last];
    plan_axis copies = few < 0 ? plan_axis{1, {}, nullptr, 0} : plan.axes[few];

    /* A span's first and last plane are drawn by its neighbours too, so it should hold several. */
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

template <class Op>
vendor::Error launch_staged(const target &target, const plan &plan) {
    const Staged walk = staged_walk(plan, Tuning<Op>(target, plan).staged_runs(), Op::width);
    return launch(target, staged<Op>, walk.spans, Job(plan), walk);
}

#endif
