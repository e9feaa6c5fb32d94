/* The walk that first draws keep bits, and then moves the data in a separate step. It serves memory
 * whose runs do not line up with Philox's blocks (odd offsets, ragged or very short rows, the
 * colours of a pixel, small transposed planes), and bit masks whose bytes hold bits of several
 * rows.
 *
 * A thread block takes a *span*: consecutive elements, whatever rows they lie in. First its threads
 * cut those rows into *pieces* that each start with a Philox block. They draw the pieces, and set a
 * *mark* in shared memory for each dropped element. Then they move the data, in runs that follow
 * memory. The marks are in the order of a bit mask, so a bit mask is written straight from them.
 *
 * staged_plan.h has the cuts, staged_draw.h the first step, and this file the second. */
#ifndef ISODROP_GPU_STAGED_H
#define ISODROP_GPU_STAGED_H

#include "staged_draw.h"

/* Moves the elements of a span in runs, which start where the lead operand's memory is aligned. */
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

/* Moves the elements of a span one by one, for rows that are too short or too strided to hold runs.
 * Here `moves.outer` has all of the plan's axes, and every count and offset fits 31 bits. */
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
        /* The first `whole` runs of the span are whole, and move in batches. Any others move one at
         * a time. `lead` is how many slots of the span lie before the tensor's start. */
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

template <class Op>
vendor::Error launch_staged(const target &target, const plan &plan) {
    const int runs = Tuning<Op>(target, plan).staged_runs(plan.axes[plan.rank - 1].length);
    const Staged walk = staged_walk(plan, runs, Op::width);
    return launch(target, staged<Op>, looped(walk.spans), Job(plan), walk);
}

#endif
