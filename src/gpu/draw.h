/* Drawing: from a key and an index to the words of some elements, with as few Philox blocks as
 * their position allows. Nothing here knows where the elements lie in memory. */
#ifndef ISODROP_GPU_DRAW_H
#define ISODROP_GPU_DRAW_H

#include "pack.h"

/* A key, with Philox's round keys worked out. */
struct Key {
    isodrop_key key;
    isodrop_schedule_ schedule;

    __host__ DEVICE explicit Key(isodrop_key key)
        : key(key), schedule(isodrop_schedule_of_(key.seed)) {}

    /* This key plus the one in device memory, if there is one. It is written as an unlikely branch,
     * which keeps the compiler from computing the round keys again at each use. */
    DEVICE Key plus(const isodrop_key *const &device_key) const {
        Key sum = *this;
        if (__builtin_expect(device_key != nullptr, 0))
            sum = Key(isodrop_key_add(key, *device_key));
        return sum;
    }

    /* An element's *phase*: which entry of its Philox block it has, from 0 to 3. */
    DEVICE uint32_t phase(uint64_t index) const { return uint32_t(key.offset + index) & 3; }
};

/* Points at a Philox block, by the low and high half of the block's number. While the high half
 * stays the same, moving to a later block costs an addition, and three of Philox's twenty products
 * need not be computed again. */
struct Cursor {
    uint32_t low, high;
    uint64_t product = 0; /* `low` times Philox's first multiplier */

    /* The block of element `index`. */
    __host__ DEVICE Cursor(const Key &key, uint64_t index)
        : low(uint32_t(isodrop_block_of(key.key, index, 0))),
          high(uint32_t(isodrop_block_of(key.key, index, 0) >> 32)) {
        uint32_t halves[2];
        isodrop_multiply_(low, ISODROP_PHILOX_M0_, &halves[1], &halves[0]);
        product = uint64_t(halves[1]) << 32 | halves[0];
    }

    /* Whether it can advance by this many blocks without a carry into the high half. */
    __host__ DEVICE bool reaches(uint64_t blocks) const { return blocks <= ~low; }

    DEVICE void advance(uint32_t blocks) {
        low += blocks;
        product += uint64_t(blocks) * ISODROP_PHILOX_M0_;
    }

    /* Calls f(cursor) for this many blocks, starting with the current one, and ends after the last.
     * `blocks` must not be 0. */
    template <class Function>
    DEVICE void visit(uint32_t blocks, Function f) {
        /* The product's low 32 bits serve as the loop's counter. The multiplier is odd, so they
         * reach `stop` only at the end. */
        const uint32_t stop = uint32_t(product) + blocks * ISODROP_PHILOX_M0_;
        ROLLED do {
            f(*this);
            advance(1);
        }
        while (uint32_t(product) != stop)
            ;
    }

    /* Word k of the block's four elements. */
    DEVICE isodrop_words words(const Key &key, int k) const {
        return isodrop_rounds_(&key.schedule, key.key.subsequence, high + (uint32_t(k) << 30),
                               uint32_t(product >> 32), uint32_t(product));
    }
};

/* Cuts `count` consecutive blocks, starting with the block of element `index`, where the high half
 * of their number changes. Calls f(cursor, blocks) for each part, which is nearly always the whole.
 * `count` must not be 0. */
template <class Function>
DEVICE void split_at_carry(const Key &key, uint64_t index, uint32_t count, Function f) {
    Cursor cursor(key, index);
    ROLLED for (;;) {
        const uint32_t blocks = min(count - 1, ~cursor.low) + 1;
        count -= blocks;
        f(cursor, blocks);
        if (count == 0)
            return;
        cursor.low = 0;
        cursor.product = 0;
        cursor.high = (cursor.high + 1) % (1U << 30);
    }
}

/* Draws `count` blocks, starting with the block of element `index`, and calls f(dropped, elements)
 * for up to 32 of their elements at a time. Bit i of `dropped` says whether the i-th of those
 * elements is dropped, and its higher bits are 0. */
template <class Function>
DEVICE void each_word_of_drops(const Key &key, uint64_t index, uint32_t count, uint32_t threshold,
                               Function f) {
    uint32_t bits = 0; /* bit 0 is that of the latest element */
    split_at_carry(key, index, count, [&](Cursor cursor, uint32_t left) {
        ROLLED do {
            const uint32_t blocks = vendor::here(left < 8 ? left : 8); /* 8 fill a word */
            cursor.visit(blocks, [&](const Cursor &at) {
                const isodrop_words w0 = at.words(key, 0);
                bits =
                    isodrop_append_keeps_(bits, {{w0.w[3], w0.w[2], w0.w[1], w0.w[0]}}, threshold);
            });
            const uint32_t kept = isodrop_appended_keeps_(__brev(bits), UINT32_MAX, threshold);
            f(~kept >> (32 - 4 * blocks), 4 * int(blocks));
            left -= blocks;
        }
        while (left > 0)
            ;
    });
}

/* The random words of N elements, Count words for each. For normal values, it holds each value's
 * bits in place of the words that it was made from. */
template <int Count, int N>
struct Words {
    static constexpr int groups = (N + 3) / 4;
    isodrop_words of[Count][groups];

    DEVICE uint32_t &word(int k, int slot) { return of[k][slot / 4].w[slot % 4]; }
    DEVICE uint32_t word(int k, int slot) const {
        return k < Count ? of[k % Count][slot / 4].w[slot % 4] : 0;
    }

    /* For each word k, discards the first `phase` slots (0 to 3), and moves the others down. The
     * slots freed at the end get after(k, 0), after(k, 1) and so on. */
    template <class Function>
    DEVICE void shift(uint32_t phase, Function after) {
        UNROLLED(k, Count) {
            const isodrop_words more = {{after(k, 0), after(k, 1), after(k, 2), 0}};
            UNROLLED(g, groups)
            of[k][g] =
                isodrop_straddle_(of[k][g], g + 1 < groups ? of[k][(g + 1) % groups] : more, phase);
        }
    }

    DEVICE bool keeps(int slot, uint32_t threshold) const {
        return isodrop_word_keeps(word(0, slot), threshold);
    }

    /* Bit i says whether slot i is kept. With a threshold of 0, the bits from N up are 1 too. */
    DEVICE uint32_t keep_bits(uint32_t threshold) const {
        uint32_t bits = 0;
        UNROLLED(g, groups) bits = isodrop_append_keeps_(bits, of[0][groups - 1 - g], threshold);
        return isodrop_appended_keeps_(bits, UINT32_MAX, threshold);
    }
};

/* Has the interface of Words, but holds only the keep bits. */
struct KeepBits {
    uint32_t bits;

    DEVICE uint32_t word(int, int) const { return 0; }
    DEVICE bool keeps(int slot, uint32_t) const { return bits >> slot & 1; }
    DEVICE uint32_t keep_bits(uint32_t) const { return bits; }
};

/* Draws the words for one `operation_source` of table.h, in which each element reads Count
 * words. */
template <operation_source Source, int Count>
struct Draw {
    using Block = Words<Count, 4>;

    /* The words of one block's four elements. Normal values are made in pairs, so they are made
     * here, while all four elements are still at hand. */
    static DEVICE Block block(const Key &key, Cursor cursor) {
        Block drawn;
        UNROLLED(k, Count) drawn.of[k][0] = cursor.words(key, source_first(Source) + k);
        if constexpr (Source == NORMAL) {
            UNROLLED(pair, 2) to_normal(drawn, 2 * pair);
        }
        return drawn;
    }

    static DEVICE void to_normal(Block &drawn, int even) {
        uint32_t *high = drawn.of[0][0].w + even, *low = drawn.of[Count - 1][0].w + even;
        if constexpr (Count == 1) {
            float z[2];
            isodrop_pair32_(high[0], 0, high[1], 0, &z[0], &z[1]);
            UNROLLED(i, 2) high[i] = isodrop_f32_bits_(z[i]);
        } else {
            double z[2];
            isodrop_pair64_(high[0], low[0], high[1], low[1], &z[0], &z[1]);
            UNROLLED(i, 2) {
                high[i] = uint32_t(isodrop_f64_bits_(z[i]) >> 32);
                low[i] = uint32_t(isodrop_f64_bits_(z[i]));
            }
        }
    }

    /* The words of a run that is in step: it starts at entry 0 of its block, or if N is 2, at entry
     * 0 or 2. */
    template <int N>
    static DEVICE Words<Count, N> in_step(const Key &key, Cursor cursor, uint32_t phase) {
        Words<Count, N> words;
        UNROLLED(g, words.groups) {
            const Block drawn = block(key, cursor);
            UNROLLED(k, Count)
            words.of[k][g] = isodrop_straddle_(drawn.of[k][0], {}, N == 2 ? phase & 2 : 0);
            cursor.advance(1);
        }
        return words;
    }

    /* The words of any run. It may reach into one more block than a run that is in step, or lie
     * along a shared axis. */
    template <int N, bool Whole>
    static DEVICE Words<Count, N> anywhere(const Key &key, const Run<N, Whole> &run) {
        constexpr int groups = Words<Count, N>::groups;
        const uint64_t index = run.at[INDEX];
        const uint32_t phase = key.phase(index);
        const bool shared = run.step[INDEX] == 0;
        const int needed = shared ? 1 : int(phase) + run.end;

        /* Each pass moves the earlier blocks down, and draws into the last place. So no subscript
         * depends on b, and where a block takes much code, the passes can be a loop that is not
         * unrolled. */
        Block blocks[groups + 1] = {};
        const auto pass = [&](int b) {
            UNROLLED(g, groups) blocks[g] = blocks[g + 1];
            if (4 * b < needed)
                blocks[groups] = block(key, Cursor(key, index + 4 * b));
        };
        if constexpr (Source == NORMAL || Count > 1) {
            ROLLED for (int b = 0; b <= groups; b++) pass(b);
        } else {
            UNROLLED(b, groups + 1) pass(b);
        }

        Words<Count, N> words;
        UNROLLED(k, Count) UNROLLED(g, groups) words.of[k][g] = blocks[g].of[k][0];
        if (shared) {
            UNROLLED(k, Count) {
                const uint32_t word = isodrop_pick_(blocks[0].of[k][0], phase);
                UNROLLED(i, N) words.word(k, i) = word;
            }
        } else if (phase) {
            words.shift(phase, [&](int k, int i) { return blocks[groups].word(k, i); });
        }
        return words;
    }
};

#endif
