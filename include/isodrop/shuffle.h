/* Private to <isodrop/streams.h>: the Feistel network behind isodrop_permuted.
 *
 * The integers below n are laid out in a grid whose width is a power of two near sqrt(n). They may
 * leave part of its last row empty. Even rounds rotate each row, and odd rounds each column, by an
 * amount that a hash gives. The rounds rotate, where most such networks use xor, because xor would
 * make only even permutations. A rotation of an even length can be an odd one. */
#ifndef ISODROP_SHUFFLE_H
#define ISODROP_SHUFFLE_H

#include "philox.h"

typedef struct isodrop_grid_ {
    isodrop_u32 bits; /* the grid has 2^bits columns; bits is 1 to 32 */
    isodrop_u32 rows;
    isodrop_u32 rounds; /* more for a small grid, which mixes slowly */
    isodrop_u32 salt;   /* a hash of n, so that two n with the same grid get unrelated orders */
} isodrop_grid_;

/* For n from 1 to 2^63. */
ISODROP_INLINE isodrop_grid_ isodrop_grid_of_(isodrop_u64 n) {
    const isodrop_u32 rounds = n <= 8 ? 96 : n <= 32 ? 64 : n <= 256 ? 32 : 16;
    const isodrop_u64 golden = (isodrop_u64)ISODROP_PHILOX_STEP0_ << 32 | 0x7f4a7c15;
    isodrop_grid_ grid = {1, 0, rounds, (isodrop_u32)(n * golden >> 32)};
    ISODROP_UNROLL_
    for (int i = 4; i >= 0; i--)
        if ((n - 1) >> 2 * (grid.bits + (1U << i) - 1))
            grid.bits += 1U << i;
    grid.rows = (isodrop_u32)((n - 1) >> grid.bits) + 1;
    return grid;
}

typedef struct isodrop_cell_ {
    isodrop_u32 row, column;
} isodrop_cell_;

ISODROP_INLINE isodrop_cell_ isodrop_cell_of_(isodrop_grid_ grid, isodrop_u64 x) {
    const isodrop_cell_ cell = {(isodrop_u32)(x >> grid.bits),
                                (isodrop_u32)x & 0xffffffffU >> (32 - grid.bits)};
    return cell;
}

ISODROP_INLINE isodrop_u64 isodrop_number_of_(isodrop_grid_ grid, isodrop_cell_ cell) {
    return (isodrop_u64)cell.row << grid.bits | cell.column;
}

/* `own` and `next` are the key's words for this round and the next. Only the high bits of the
 * result are well mixed. */
ISODROP_INLINE isodrop_u32 isodrop_round_hash_(isodrop_grid_ grid, isodrop_u32 round,
                                               isodrop_u32 own, isodrop_u32 next, isodrop_u32 x) {
    isodrop_u32 t = x + own + (grid.salt + round * ISODROP_PHILOX_STEP0_);
    t = (t ^ t >> 16) * ISODROP_PHILOX_M0_;
    return ((t ^ t >> 15) + next) * ISODROP_PHILOX_M1_;
}

/* An even round: a cell's new column, given the hash of its row. */
ISODROP_INLINE isodrop_u32 isodrop_moved_column_(isodrop_grid_ grid, isodrop_u32 column,
                                                 isodrop_u32 hash) {
    const isodrop_u32 unused = 32 - grid.bits;
    return (column + (hash >> unused)) & 0xffffffffU >> unused;
}

/* An odd round: a cell's new row, given the hash of its column. */
ISODROP_INLINE isodrop_u32 isodrop_moved_row_(isodrop_grid_ grid, isodrop_u32 row,
                                              isodrop_u32 hash) {
    isodrop_u32 step, fraction;
    isodrop_multiply_(hash, grid.rows, &step, &fraction);
    const isodrop_u32 sum = row + step, wrapped = sum - grid.rows;
    return wrapped < sum ? wrapped : sum;
}

/* Where the key's permutation of the whole grid sends x. The result may be n or more. */
ISODROP_INLINE isodrop_u64 isodrop_shuffle_(isodrop_grid_ grid, isodrop_words key, isodrop_u64 x) {
    isodrop_cell_ c = isodrop_cell_of_(grid, x);
    for (isodrop_u32 first = 0; first < grid.rounds; first += 4) {
        ISODROP_UNROLL_
        for (isodrop_u32 i = 0; i < 4; i++) {
            const isodrop_u32 hash =
                isodrop_round_hash_(grid, first + i, isodrop_pick_(key, i),
                                    isodrop_pick_(key, i + 1), i % 2 ? c.column : c.row);
            if (i % 2)
                c.row = isodrop_moved_row_(grid, c.row, hash);
            else
                c.column = isodrop_moved_column_(grid, c.column, hash);
        }
    }
    return isodrop_number_of_(grid, c);
}

#endif
