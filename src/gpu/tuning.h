/* How much work a thread takes. With more work, a thread's set-up counts for less and more loads
 * are in flight, but it needs more registers and a small call gets slower. The numbers come from
 * measurements on the H100 and H200. */
#ifndef ISODROP_GPU_TUNING_H
#define ISODROP_GPU_TUNING_H

#include "operation.h"

#include <algorithm>

template <class Op>
struct Tuning {
    static constexpr bool loads = Op::inputs != NO_INPUT;
    /* Whether the formula is long, as that of log-normal, exponential or truncated normal
     * values. */
    static constexpr bool lengthy = !Op::tuned && (Op::source == NORMAL || Op::source == NUMBER);

    /* The runs in a batch (see batch.h). They are loaded together, and their code is unrolled. */
    static constexpr int batch_size(bool dense) {
        /* One run of 16 bytes is enough, unless the types are mixed, which moves fewer bytes, or a
         * 16-bit type draws, which leaves no spare time for the thread's set-up. */
        if (loads && dense)
            return Op::mixed || (Op::width == 8 && Op::words > 0) ? 2 : 1;
        if (loads)
            return Op::inputs == X_ALONE && Op::words > 0 ? 4 : 2;
        if (Op::words == 0) /* with 1 run each, the GPU cannot start thread blocks fast enough */
            return 2;
        const int elements = Op::words > 1 ? 4 : lengthy ? 8 : Op::source == NORMAL ? 16 : 32;
        return std::clamp(elements / Op::width, 1, 4);
    }

    static constexpr int dense_batch = batch_size(true), batch = batch_size(false);

    /* The most registers for a thread. With fewer it spills, and with more the GPU holds too few
     * threads to keep enough loads in flight. 0 sets no limit. The compiler then gives the whole
     * dense kernel as many registers as its paths for edges and shifted runs could use. */
    static constexpr int registers = 72;
    static constexpr int dense_registers = Op::inputs == X_ALONE ? 24 + 8 * dense_batch : 0;

    /* The most runs that a thread of the staged walk takes from one span. */
    static constexpr int most_staged_runs = Op::width == 8 ? 16 : 8;

    /* How many elements of a column the columns walk loads together. */
    static constexpr int column_batch = Op::inputs == X_ALONE && Op::width == 8 ? 16 : 8;

    /* A row that needs several tiles is cut at multiples of `tile_unit` elements, and so at whole
     * bytes of a bit mask. A tile's shared memory has room for one such unit of words, or for
     * several units of keep bits. */
    static constexpr int tile_unit = loads && Op::tile == 2              ? 16
                                     : Op::words > 1                     ? 32 / Op::words
                                     : !loads && Op::source > DRAWN_KEEP ? 64
                                                                         : 32;
    static constexpr int tile_height = Op::source > DRAWN_KEEP ? tile_unit : 128;

    /* The runs in a batch of the tiles walk. It draws in a separate step, so a short formula with
     * no inputs leaves the registers for more of them. */
    static constexpr int tile_batch = loads || lengthy ? batch : std::min(4, tile_unit / Op::tile);

    /* For one call. The functions below say how many runs, or elements of a column, a thread
     * takes. */
    Tuning(const target &target, const plan &plan)
        : all_runs(plan.count / Op::width), resident(device_of(target).resident_threads) {}

    /* For an operation with inputs whose runs are in step, a thread takes exactly one batch, and
     * the kernel relies on that. Shifted runs need more set-up, so a thread takes more of them. */
    int dense_runs(bool in_step) const {
        if (Op::words == 0 || (loads && (in_step || !Op::shifts)))
            return dense_batch;
        if (loads)
            return runs(dense_batch, Op::width == 8 ? 16 : 4);
        /* These operations are limited by memory, which is faster when the stores lie closer
         * together. */
        const bool is_quick = Op::width == 4 && Op::words == 1 && !lengthy && Op::source != NORMAL;
        return runs(dense_batch, is_quick ? 8 : 16);
    }

    int row_runs() const { return runs(batch, !loads ? 16 : Op::width == 8 || Op::mixed ? 8 : 4); }

    /* The staged walk's set-up is long, so it aims at only a quarter of the threads that the GPU
     * holds. More than 8 runs pay if a bit mask alone is written, or if the GPU is filled many
     * times over. But rows of 2 or 3 elements are 3% slower with them. */
    int staged_runs(uint64_t row_length) const {
        const bool is_long =
            Op::lead_type == ISODROP_BIT || (all_runs >= 24 * resident && row_length >= 4);
        return int(
            std::clamp<uint64_t>(4 * all_runs / resident, 1, is_long ? most_staged_runs : 8));
    }

    /* The length of a thread's part of a column. It must be a multiple of 8, and at most 56, so
     * that the keep bits of its Philox blocks fit in 64 bits. Longer parts than these are slower:
     * neighbouring warps drift apart, and each then writes its share of a memory sector
     * separately. */
    int column_points() const { return Op::width == 8 && all_runs >= 2 * resident ? 32 : 16; }

    int general_runs() const { return runs(1, 8); }

    /* How many elements of the row axis a thread covers, in all of its tiles together. */
    int tile_points() const {
        const int units = Op::tile == 8 ? 4 : loads ? 1 : tile_unit == 64 ? 2 : 4;
        return runs(4, 4 * units) / 4 * tile_unit;
    }

private:
    uint64_t all_runs, resident; /* the call's runs; the threads that the GPU holds at once */

    /* The runs for a thread: a whole number of batches, at least one, and up to `most` runs. It
     * takes few enough that the threads still fill the GPU twice. */
    int runs(int batch, int most) const {
        return std::max(int(std::min<uint64_t>(all_runs / (2 * resident), most)) / batch, 1) *
               batch;
    }
};

#endif
