/* The primitives that AVX2 and AVX-512 share. In both, the unpack instructions work within each
 * group of four lanes. */

typedef uint64_t wide __attribute__((vector_size(sizeof(vec))));

typedef struct product {
    wide half[2];
} product;

static inline product add_to(product p, uint64_t term) {
    return (product){{p.half[0] + term, p.half[1] + term}};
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
