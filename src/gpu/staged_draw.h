/* The staged walk's first step: it draws a span, and marks the dropped elements in shared memory.
 */
#ifndef ISODROP_GPU_STAGED_DRAW_H
#define ISODROP_GPU_STAGED_DRAW_H

#include "staged_plan.h"

/* A bit for each element of a span, set if it is dropped. There is a spare word before these bits
 * and two after them, so that accesses at the ends need no tests. */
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

    /* Bit i of `dropped` is for the element at place(i). A mark that falls outside the array goes
     * to a spare word. */
    template <class Function>
    DEVICE void mark_apart(uint32_t dropped, Function place) {
        ROLLED while (dropped) {
            const int i = 31 - __clz(int(dropped));
            const uint32_t bit = min(uint32_t(place(i)), uint32_t(Elements));
            atomicOr(&words[1 + bit / 32], 1U << bit % 32);
            dropped ^= 1U << i;
        }
    }

    /* The keep bits of the elements from `place` on. Aligned promises that the bits needed lie
     * within one word. */
    template <bool Aligned>
    DEVICE KeepBits keeps(int place) const {
        const uint32_t *from = &words[1 + (place >> 5)];
        return {~uint32_t((from[0] | (Aligned ? 0 : uint64_t(from[1]) << 32)) >> (place & 31))};
    }
};

/* Draws and marks `count` elements from `first` on. Element `first` has the place `lead` among the
 * marks. Grouped is true for interleaved rows and for planes (see Staged). */
template <bool Grouped, int Elements>
DEVICE void draw_marks(const Job &job, const Staged &walk, uint64_t first, int count, int lead,
                       Marks<Elements> &marks) {
    const Key key = job.full_key();
    const int copies = Grouped ? int(walk.interleaved.value) : 1;
    if constexpr (Grouped) {
        /* Widen the range to whole groups. From here on, `first` and `count` are measured along the
         * rows that are drawn, and not in elements of memory. */
        const int before = int(walk.group.take(first)), group = int(walk.group.value);
        const uint32_t area = uint32_t(walk.planes.area.value);
        count = int(walk.group.divide(uint32_t(before + count + group - 1)) * area);
        first *= area;
        lead -= before;
    }
    const Pieces pieces(walk.draws, first, count);
    /* The pieces seldom divide evenly among the warps. So each thread block starts at a different
     * warp, or one of the GPU's warp schedulers would get all the extra pieces. */
    const uint32_t own = (threadIdx.x + 32 * blockIdx.x) % THREADS;
    ROLLED for (uint32_t n = own; n < pieces.pieces * copies; n += THREADS) {
        uint32_t number = n;
        const uint32_t copy = Grouped ? walk.interleaved.take(number) : 0;
        const Piece piece = pieces[number];
        const uint64_t row = piece.at[INDEX] + copy * walk.interleaved_stride;
        const int start = piece.start - (walk.shared ? 0 : int(key.phase(row + piece.skipped)));
        const int begin = max(start, piece.begin);
        const int end = min(start + int(walk.draws.size.value), piece.end);
        if (begin >= end)
            continue;

        const uint64_t index = row + (walk.shared ? 0 : piece.skipped + uint32_t(begin));
        const int phase = int(key.phase(index));
        int outside = walk.shared ? 0 : phase; /* entries of the first block before `begin` */
        int column = begin - outside;
        const uint32_t blocks = walk.shared ? 1 : uint32_t(end - column + 3) / 4;
        each_word_of_drops(key, index, blocks, job.threshold, [&](uint32_t drops, int elements) {
            if (walk.shared)
                drops = 0 - (drops >> phase & 1);
            /* This could be all ones shifted right. But for AMD, clang turns that into an
             * instruction that treats a width of 32 as 0. */
            const uint32_t existing = (2U << min(end - column - 1, 31)) - 1;
            const uint32_t dropped = (drops & existing) >> outside;
            const int point = piece.offset + column + outside;
            const int place = lead + point * copies + int(copy);
            if constexpr (!Grouped)
                marks.mark(place, dropped);
            else if (copies > 1)
                marks.mark_apart(dropped, [&](int i) { return place + i * copies; });
            else
                marks.mark_apart(dropped,
                                 [&](int i) { return lead + walk.planes.transposed(point + i); });
            column += elements;
            outside = 0;
        });
    }
}

#endif
