/* Private to <isodrop/streams.h>: the Feistel network behind isodrop_permuted.
 *
 * The numbers below n fill a grid whose width is a power of two near sqrt(n), all but part of its
 * last row. Rounds take turns to rotate each row and each column, by an amount that a hash gives.
 * Rotations of an even width can be odd permutations, which xor cannot make. */
#ifndef ISODROP_SHUFFLE_H
#define ISODROP_SHUFFLE_H

#include "philox.h"

typedef struct isodrop_grid_ {
    isodrop_u32 bits; /* of a column's number: 1 to 32 */
    isodrop_u32 rows;
    int is_small; /* a small grid mixes slowly, and takes twice the rounds */
} isodrop_grid_;

/* For n from 1 to 2^63. */
ISODROP_INLINE isodrop_grid_ isodrop_grid_of_(isodrop_u64 n) {
    isodrop_grid_ grid = {1, 0, n <= 64};
    ISODROP_UNROLL_
    for (int i = 4; i >= 0; i--)
        if ((n - 1) >> 2 * (grid.bits + (1U << i) - 1))
            grid.bits += 1U << i;
    grid.rows = (isodrop_u32)((n - 1) >> grid.bits) + 1;
    return grid;
}

/* Only its high bits are well mixed. */
ISODROP_INLINE isodrop_u32 isodrop_round_hash_(isodrop_words key, isodrop_u32 round,
                                               isodrop_u32 x) {
    isodrop_u32 t = x + isodrop_pick_(key, round) + round * ISODROP_PHILOX_STEP0_;
    t = (t ^ t >> 16) * ISODROP_PHILOX_M0_;
    return ((t ^ t >> 15) + isodrop_pick_(key, round + 1)) * ISODROP_PHILOX_M1_;
}

/* Sixteen rounds, from round `first` on. */
ISODROP_INLINE isodrop_u64 isodrop_rotations_(isodrop_grid_ grid, isodrop_words key,
                                              isodrop_u32 first, isodrop_u64 x) {
    const isodrop_u32 unused = 32 - grid.bits, last_column = 0xffffffffU >> unused;
    isodrop_u32 row = (isodrop_u32)(x >> grid.bits), column = (isodrop_u32)x & last_column;
    ISODROP_UNROLL_
    for (isodrop_u32 i = 0; i < 16; i += 2) {
        isodrop_u32 step, fraction;
        column = (column + (isodrop_round_hash_(key, first + i, row) >> unused)) & last_column;
        isodrop_multiply_(isodrop_round_hash_(key, first + i + 1, column), grid.rows, &step,
                          &fraction);
        const isodrop_u32 sum = row + step, wrapped = sum - grid.rows;
        row = wrapped < sum ? wrapped : sum;
    }
    return (isodrop_u64)row << grid.bits | column;
}

/* A permutation of the grid. */
ISODROP_INLINE isodrop_u64 isodrop_shuffle_(isodrop_grid_ grid, isodrop_words key, isodrop_u64 x) {
    x = isodrop_rotations_(grid, key, 0, x);
    return grid.is_small ? isodrop_rotations_(grid, key, 16, x) : x;
}

#endif
