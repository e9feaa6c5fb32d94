/* The first step of the walk in tiles: each thread draws a column of a tile, and leaves the result
 * in shared memory. A tile has `Op::tile` columns, one for each slot of a run. A *point* is a
 * coordinate down the column.
 *
 * Both structs here have the same functions:
 *
 *   draw(...)             draws the first `points` of a thread's column, which starts at `top`
 *   runs(tile, point)[r]  the words or keep bits of the run at point + r * Op::tile */
#ifndef ISODROP_GPU_TILE_DRAWS_H
#define ISODROP_GPU_TILE_DRAWS_H

#include "tuning.h"

/* For operations that make random values. It holds all the words of each element. */
template <class Op>
struct TileWords {
    static constexpr int width = Op::tile, words = Op::words, side_by_side = THREADS / width;
    /* Up to three words of a Philox block may lie before the tile, and three after it. */
    static constexpr int margin = 3, points_held = Tuning<Op>::tile_height + 2 * margin;

    uint32_t held[words][points_held][THREADS];

    DEVICE void draw(const Job &, const Key &key, const Run<8, false> &top, int points, int tile,
                     int slot) {
        const uint32_t phase = key.phase(top.at[INDEX]);
        uint32_t *to = &held[0][margin - int(phase)][slot * side_by_side + tile];
        const auto hold = [&](const Cursor &cursor) {
            const auto drawn = Draw<Op::source, words>::block(key, cursor);
            UNROLLED(k, words)
            UNROLLED(i, 4) to[(k * points_held + i) * THREADS] = drawn.word(k, i);
            to += 4 * THREADS;
        };
        split_at_carry(key, top.at[INDEX], (phase + points + 3) / 4,
                       [&](Cursor cursor, uint32_t blocks) { cursor.visit(blocks, hold); });
    }

    struct Runs {
        const TileWords &all;
        int tile, point;

        DEVICE Words<words, width> operator[](int r) const {
            Words<words, width> drawn = {};
            UNROLLED(k, words)
            UNROLLED(slot, width)
            drawn.word(k, slot) =
                vendor::here(all.held[k][margin + point + r * width][slot * side_by_side + tile]);
            return drawn;
        }
    };

    DEVICE Runs runs(int tile, int point) const { return {*this, tile, point}; }
};

/* For operations that keep or drop. It holds one bit for each element, drawn or read from a stored
 * mask. Bits take little room, so a tile can be high, and a thread's set-up serves many
 * elements. */
template <class Op>
struct TileBits {
    static constexpr int width = Op::tile, side_by_side = THREADS / width;

    /* 32 points in each word. There is a spare word before the tile, and one after it. */
    alignas(16) uint32_t held[divide_up(Tuning<Op>::tile_height, 32) + 2][side_by_side][width];

    DEVICE void draw(const Job &job, const Key &key, Run<8, false> top, int points, int tile,
                     int slot) {
        uint32_t *to = &held[1][tile][slot];
        if constexpr (Op::source == DRAWN_KEEP) {
            draw_bits(job, key, top.at[INDEX], points, to);
            if (Op::mask_written(job) == MASK_BIT)
                store_bits(&job.mask_byte(top.at[MASK]), points, to);
        } else {
            ROLLED for (; points > 0; points -= 32, to += THREADS) {
                uint32_t bits = 0;
                UNROLLED(byte, 4) {
                    top.end = slots(points - 8 * byte, 8);
                    bits |= (Op::draw(job, key, top).bits & 0xff) << 8 * byte;
                    top.advance(8);
                }
                *to = bits;
            }
        }
    }

    /* The keep bits of several runs, as one word for each slot. Bit `place` of each word belongs to
     * the first run. */
    struct Runs {
        uint32_t of[width];
        uint32_t place, bit; /* bit is 1 << place: a test against it is one instruction */

        DEVICE Runs operator[](int r) const {
            Runs later = *this;
            later.place += r * width;
            later.bit <<= r * width;
            return later;
        }

        DEVICE uint32_t word(int, int) const { return 0; }
        DEVICE bool keeps(int slot, uint32_t) const { return of[slot] & bit; }

        /* If this called keeps(), the compiler would hold the result of every test for it, even in
         * calls that write no mask. */
        DEVICE uint32_t keep_bits(uint32_t) const {
            uint32_t bits = 0;
            UNROLLED(slot, width) bits |= (of[slot] >> place & 1) << slot;
            return bits;
        }
    };

    /* The result serves only runs whose points lie in the same 32-bit word as `point`. The runs of
     * one batch always do. */
    DEVICE Runs runs(int tile, int point) const {
        Runs found = {{}, point % 32U, vendor::here(1U << point % 32U)};
        UNROLLED(slot, width)
        found.of[slot] = vendor::here(held[1 + uint32_t(point) / 32][tile][slot]);
        return found;
    }

private:
    /* Draws a column's keep bits into its words. The first block may start `phase` elements before
     * the column, and the bits of those elements go to the end of the spare word. */
    static DEVICE void draw_bits(const Job &job, const Key &key, uint64_t index, int points,
                                 uint32_t *to) {
        const uint32_t phase = key.phase(index), blocks = (phase + points + 3) / 4;
        uint32_t kept = UINT32_MAX;         /* the word at `to` */
        uint32_t filled = (0 - phase) % 32; /* how many of its bits are done */
        to -= phase ? THREADS : 0;
        each_word_of_drops(key, index, blocks, job.threshold, [&](uint32_t dropped, int elements) {
            const uint64_t moved = uint64_t(dropped) << filled;
            *to = kept ^= uint32_t(moved);
            if ((filled += elements) >= 32) {
                filled -= 32;
                kept = ~uint32_t(moved >> 32);
                to += THREADS;
            }
        });
        *to = kept;
    }

    /* Writes a column's part of a bit mask. The parts of neighbouring threads lie far apart, so
     * their stores are not combined, and one store of 4 bytes is faster than four of one byte. */
    static DEVICE void store_bits(uint8_t *to, int points, const uint32_t *from) {
        ROLLED for (; points > 0; points -= 32, from += THREADS, to += 4) {
            if (points >= 32 && reinterpret_cast<uintptr_t>(to) % 4 == 0)
                *reinterpret_cast<uint32_t *>(to) = *from;
            else
                ROLLED for (int bit = 0; bit < min(points, 32); bit += 8) to[bit / 8] =
                    uint8_t(*from >> bit);
        }
    }
};

#endif
