/* The walk that draws keep bits apart from moving the data. It serves memory that is out of step
 * with Philox (odd offsets, ragged or very short rows, the colours of a pixel), and bit masks whose
 * bytes span rows.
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

    static Cut of(uint64_t row, uint64_t span, uint64_t size, uint64_t slack) {
        const uint64_t length = std::min(row, span);
        return {Divisor::of(row), Divisor::of(length), Divisor::of(size),
                Divisor::of(divide_up(length + slack, size)), uint32_t(slack)};
    }

    DEVICE uint32_t pieces(uint32_t points) const {
        return points ? size.divide(points + slack + uint32_t(size.value) - 1) : 0;
    }
};

/* A piece of the part of one row that lies in a span. */
struct Piece {
    uint64_t row, column; /* where that part starts */
    int offset, length;   /* its place in the span, and its points */
    int start;            /* of the piece in the part, if that has no slack */
    uint32_t copy;
};

/* Shares out among the threads the pieces of `count` points from point `first` on, in as many
 * copies as `copies` says, and calls f(piece) for each. */
template <class Function>
DEVICE void each_piece(const Cut &cut, uint64_t first, uint32_t count, const Divisor &copies,
                       Function f) {
    const uint64_t column = cut.row.take(first), rest = cut.row.value - column;
    const uint32_t opening = rest < count ? uint32_t(rest) : count,
                   length = uint32_t(cut.length.value);
    const uint32_t opening_pieces = cut.pieces(opening);
    uint32_t full_rows = count - opening;
    const uint32_t closing_pieces = cut.pieces(cut.length.take(full_rows));
    const uint32_t pieces =
        opening_pieces + full_rows * uint32_t(cut.per_row.value) + closing_pieces;
    ROLLED for (uint32_t number = threadIdx.x; number < pieces * uint32_t(copies.value);
                number += THREADS) {
        uint32_t n = number;
        Piece piece = {first, column, 0, int(opening), 0, copies.take(n)};
        if (n >= opening_pieces) {
            uint32_t row = n - opening_pieces;
            n = cut.per_row.take(row);
            piece.row += row + 1;
            piece.column = 0;
            piece.offset = int(opening + row * length);
            piece.length = min(int(length), int(count) - piece.offset);
        }
        piece.start = int(n * uint32_t(cut.size.value));
        f(piece);
    }
}

struct Staged {
    Stretch stretch;
    Cut draws, moves;
    plan_axis row; /* that is drawn along */
    Outer outer;
    /* Memory holds so many rows interleaved, whose indices lie so far apart. */
    Divisor interleaved;
    uint64_t interleaved_stride;
    uint64_t spans;
    bool gapless;
    uint32_t skew, align; /* as in the general walk */
};

/* A bit for each element of a span, set if it is dropped, with a spare word at either end. */
template <int Elements>
struct Marks {
    uint32_t words[Elements / 32 + 2];

    DEVICE void clear() {
        UNROLLED(i, (Elements / 32 + 1) / THREADS + 1) {
            if (i * THREADS + threadIdx.x < Elements / 32 + 2)
                words[i * THREADS + threadIdx.x] = 0;
        }
    }

    /* Marks the elements at place, place + step, and so on. With a step above 1, some may lie
     * outside the span. */
    DEVICE void mark(int place, int step, uint32_t dropped) {
        if (step == 1) {
            const uint64_t moved = uint64_t(dropped) << (place & 31);
            atomicOr(&words[1 + (place >> 5)], uint32_t(moved));
            atomicOr(&words[2 + (place >> 5)], uint32_t(moved >> 32));
            return;
        }
        ROLLED for (; dropped; dropped &= dropped - 1) {
            const uint32_t bit = uint32_t(place + (__ffs(int(dropped)) - 1) * step);
            if (bit < Elements)
                atomicOr(&words[1 + bit / 32], 1U << bit % 32);
        }
    }

    /* From a place on. Within one word, if Aligned. */
    template <bool Aligned>
    DEVICE KeepBits keeps(int place) const {
        const uint32_t *from = &words[1 + (place >> 5)];
        return {~uint32_t((from[0] | (Aligned ? 0 : uint64_t(from[1]) << 32)) >> (place & 31))};
    }
};

/* Marks `count` elements from `first` on. Element `first` has the place `lead` among the marks. */
template <int Elements>
DEVICE void draw_marks(const Job &job, const Staged &walk, uint64_t first, uint32_t count, int lead,
                       Marks<Elements> &marks) {
    const Key key = job.full_key();
    const uint32_t copies = uint32_t(walk.interleaved.value);
    if (copies > 1) { /* from elements to points of the rows */
        const uint32_t before = uint32_t(walk.interleaved.take(first));
        count = walk.interleaved.divide(before + count + copies - 1);
        lead -= int(before);
    }
    each_piece(walk.draws, first, count, walk.interleaved, [&](const Piece &piece) {
        uint64_t at[OPERANDS] = {};
        walk.outer.locate(piece.row, at);
        const bool shared = walk.row.strides[INDEX] == 0;
        const uint64_t index =
            at[INDEX] + piece.copy * walk.interleaved_stride + (shared ? 0 : piece.column);
        const int start = piece.start - int(shared ? 0 : key.phase(index));
        const int points = min(int(walk.draws.size.value), piece.length - start);
        if (points <= 0)
            return;

        const uint32_t blocks = shared ? 1 : uint32_t(points + 3) / 4;
        uint32_t kept = 0; /* in reverse order, until all are there */
        each_block(key, index + (shared ? 0 : start), blocks, [&](Cursor cursor) {
            const isodrop_words w0 = cursor.words(key, 0);
            kept =
                isodrop_append_keeps_(kept, {{w0.w[3], w0.w[2], w0.w[1], w0.w[0]}}, job.threshold);
        });
        kept = __brev(kept) >> (32 - 4 * blocks);
        if (shared)
            kept = 0 - (kept >> key.phase(index) & 1);
        /* Not all ones shifted right: for AMD, clang turns that into an instruction that takes a
         * width of 32 for 0. */
        const uint32_t existing = (2U << (points - 1)) - 1;
        const uint32_t dropped = ~isodrop_appended_keeps_(kept, existing, job.threshold) & existing;
        const int outside = max(-start, 0);
        marks.mark(lead + (piece.offset + start + outside) * int(copies) + int(piece.copy),
                   int(copies), dropped >> outside);
    });
}

/* Moves the same elements, in runs of any kind. */
template <class Op, int Elements>
DEVICE void move_marked(const Job &job, const Staged &walk, uint64_t first, uint32_t count,
                        int lead, const Marks<Elements> &marks) {
    each_piece(walk.moves, first, count, Divisor{1, 0, 0, 0}, [&](const Piece &piece) {
        auto run = run_along<Op::width, false>(walk.row);
        if (walk.gapless) {
            UNROLLED(operand, TENSORS) run.step[operand] = 1;
        } else {
            walk.outer.locate(piece.row, run.at);
        }
        const int head = int((walk.skew + uint32_t(run.at[Op::lead] + piece.column)) & walk.align);
        const int start = piece.start - head;
        run.advance(piece.column + start);
        run.begin = max(-start, 0);
        run.end = slots(piece.length - start, Op::width);
        if (run.end > 0)
            Op::template finish<false>(job, run, Op::load(job, run),
                                       marks.template keeps<false>(lead + piece.offset + start));
    });
}

template <class Op>
constexpr int staged_span = Tuning<Op>::staged_runs *THREADS *Op::width;

template <class Op>
__global__ void REGISTER_BOUND(THREADS) staged(const Job job, const Staged walk) {
    constexpr int elements = staged_span<Op>, runs = Tuning<Op>::staged_runs,
                  size = Tuning<Op>::batch;
    constexpr bool moves = Op::lead_type != ISODROP_BIT;
    __shared__ Marks<elements> marks;
    const Stretch &stretch = walk.stretch;
    vendor::await_earlier_kernels();

    ROLLED for (uint64_t span = blockIdx.x;; span += gridDim.x) {
        const bool whole = moves && span == blockIdx.x && stretch.is_whole(blockIdx.x);
        Batch<Op, size, false> batch = {
            stretch.run<Op, true>(span * runs * THREADS + threadIdx.x), THREADS * Op::width, 0, {}};
        if (whole)
            batch.load(job);
        const int lead = span == 0 ? int(stretch.head) : 0;
        const uint64_t first = span * elements - stretch.head + lead;
        const int count = slots(stretch.length - int64_t(first), elements - lead);
        marks.clear();
        vendor::await_block();
        draw_marks(job, walk, first, count, lead, marks);
        vendor::await_block();

        if (whole) {
            ROLLED for (int done = 0; done < runs; done += size) {
                if (done > 0)
                    batch.load(job);
                UNROLLED(r, size)
                Op::template finish<false>(
                    job, batch.run(r), batch.inputs[r],
                    marks.template keeps<true>(int((done + r) * THREADS + threadIdx.x) *
                                               Op::width));
                batch.next(size);
            }
        } else if constexpr (moves) {
            move_marked<Op>(job, walk, first, count, lead, marks);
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

/* A row takes pieces of nearly equal size, of 8 Philox blocks at most, and small enough that every
 * thread gets one. */
inline Cut cut_for_draws(const plan_axis &row, uint64_t span) {
    const uint64_t slack = row.strides[INDEX] ? 3 : 0,
                   most = std::min<uint64_t>(8, span / 4 / THREADS);
    const uint64_t blocks = divide_up(std::min(row.length, span) + slack, 4);
    return Cut::of(row.length, span, 4 * divide_up(blocks, divide_up(blocks, most)), slack);
}

template <class Op>
vendor::Error launch_staged(const target &target, const plan &plan) {
    constexpr uint64_t span = staged_span<Op>, width = Op::width;
    const int last = plan.rank - 1, few = interleaved_axis(&plan, width);
    const plan_axis &row = plan.axes[few == last ? last - 1 : last];
    const bool gapless = few >= 0 || is_gapless(&plan, false);
    const bool aligns = gapless || (row.strides[Op::lead] == 1 && row.length >= 2 * width);
    const uint64_t align = aligns ? width - 1 : 0;

    Stretch stretch(plan, width, gapless_head(&plan, width), span);
    if (!gapless)
        stretch.whole_blocks = 0;
    const Staged walk = {stretch,
                         cut_for_draws(row, span),
                         Cut::of(gapless ? plan.count : row.length, span, width, align),
                         row,
                         Outer(plan, few < 0 ? last : last - 1),
                         Divisor::of(few < 0 ? 1 : plan.axes[few].length),
                         few < 0 ? 0 : plan.axes[few].strides[INDEX],
                         stretch.blocks(span),
                         gapless,
                         uint32_t(skew_of(&plan, Op::lead)),
                         uint32_t(align)};
    return launch(target, staged<Op>, walk.spans, Job(plan), walk);
}

#endif
