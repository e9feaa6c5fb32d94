/* The primitives that AVX2 and AVX-512 share: both work on each group of four lanes alone. */

/* One shuffle for each half, at the price of exchanging the middle two of every four lanes. */
static inline void multiply(vec a, uint32_t m, vec *high, vec *low) {
    const vec factor = (vec){0} + m;
    const vec even = MULTIPLY_EVEN(a, factor), odd = MULTIPLY_EVEN(ODD_TO_EVEN(a), factor);
    *high = SHUFFLE(even, odd, 0xdd);
    *low = SHUFFLE(even, odd, 0x88);
}

static inline vec unswap(vec a) {
    return SHUFFLE(a, a, 0xd8);
}

/* A 4x4 transposition in each group. lane_blocks makes that enough. */
static inline void store_blocks(uint32_t *to, const vec c[4]) {
    const vec ab01 = SHUFFLE(c[0], c[1], 0x44), ab23 = SHUFFLE(c[0], c[1], 0xee);
    const vec cd01 = SHUFFLE(c[2], c[3], 0x88), cd23 = SHUFFLE(c[2], c[3], 0xdd);
    const vec blocks[4] = {SHUFFLE(ab01, cd01, 0x88), SHUFFLE(ab01, cd01, 0xdd),
                           SHUFFLE(ab23, cd23, 0x88), SHUFFLE(ab23, cd23, 0xdd)};
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        __builtin_memcpy(to + i * LANES, &blocks[i], sizeof(vec));
}

#define ZIPS 1

static inline void zip(vec a, vec b, ptrdiff_t size, vec *low, vec *high) {
    *low = size == 1   ? UNPACK(lo, 8, a, b)
           : size == 2 ? UNPACK(lo, 16, a, b)
           : size == 4 ? UNPACK(lo, 32, a, b)
                       : UNPACK(lo, 64, a, b);
    *high = size == 1   ? UNPACK(hi, 8, a, b)
            : size == 2 ? UNPACK(hi, 16, a, b)
            : size == 4 ? UNPACK(hi, 32, a, b)
                        : UNPACK(hi, 64, a, b);
}

#define STREAMS 1

static inline void stream_fence(void) {
    _mm_sfence();
}
