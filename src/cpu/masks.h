/* Makes a mask from words, and reads a stored mask back as words. */
#include "body.h"

/* What a mask of this type holds for a kept element. */
static inline uint64_t kept_pattern(isodrop_dtype dtype) {
    return dtype == ISODROP_F32    ? isodrop_f32_bits_(1)
           : dtype == ISODROP_F64  ? isodrop_f64_bits_(1)
           : dtype == ISODROP_F16  ? isodrop_f16_from_f32(1)
           : dtype == ISODROP_BF16 ? isodrop_bf16_from_f32(1)
                                   : 1;
}

ALWAYS_INLINE void mask_from_words(void *to, const uint32_t *w0, size_t count, uint32_t threshold,
                                   uint64_t kept, size_t size) {
    EACH(i, count)
    store_pattern(to, (ptrdiff_t)i, size, isodrop_word_keeps(w0[i], threshold) ? kept : 0);
}

/* Eight bytes of 0 or 1 as eight bits: the product gathers them in its top byte. */
static inline uint8_t pack_bits(const uint8_t *bytes) {
    const bool little = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    uint64_t eight;
    memcpy(&eight, bytes, sizeof eight);
    return (uint8_t)(eight * (little ? 0x0102040810204080U : 0x8040201008040201U) >> 56);
}

/* Writes bytes of 0 or 1 as consecutive bits, from bit `first` on. One thread writes all the bits
 * of a byte, in rising order. So writing a byte's lowest bit clears the others, and later bits are
 * ored in. `kept` must have room for 8 bytes beyond `count`. */
static void write_bits(uint8_t *mask, uint64_t first, uint8_t *kept, size_t count) {
    const size_t head = (0 - first) % 8;
    uint8_t *to = mask + first / 8;
    memset(kept + count, 0, 8);
    if (head)
        *to++ |= (uint8_t)(pack_bits(kept) << first % 8);
#pragma GCC unroll 4
    for (size_t i = head; i < count; i += 8)
        *to++ = pack_bits(kept + i);
}

/* A stored mask is read as words that this threshold keeps or drops. */
enum { STORED_THRESHOLD = 1 };

static inline uint32_t stored_word(bool kept) {
    return kept ? UINT32_MAX : 0;
}

/* Mask elements of more than a byte are floats, in which -0 means dropped, as +0 does. */
ALWAYS_INLINE void words_from_mask(uint32_t *words, const void *mask, size_t count, size_t size) {
    const uint64_t all_but_sign = UINT64_MAX >> (64 - 8 * size + (size > 1));
    EACH(i, count) words[i] = stored_word(load_pattern(mask, (ptrdiff_t)i, size) & all_but_sign);
}

/* Turns the whole bytes that hold an index run of bits into words, and returns the address of the
 * run's first word. */
static const uint32_t *bits_along(const uint8_t *mask, uint64_t start, size_t length,
                                  uint32_t *words) {
    static const uint32_t places[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    for (size_t byte = 0; 8 * byte < start % 8 + length; byte++) {
        const uint32_t bits = mask[start / 8 + byte];
        EACH(i, 8) words[8 * byte + i] = stored_word(bits & places[i]);
    }
    return words + start % 8;
}

/* Bit i of index run r goes to words[i * count + r]. `runs` is scratch memory, one word for each
 * run. */
static void bits_across(const uint8_t *mask, const uint64_t *starts, size_t count, size_t length,
                        uint32_t *runs, uint32_t *words) {
    for (size_t r = 0; r < count; r++) {
        uint64_t bits = 0;
        for (size_t byte = 0; 8 * byte < starts[r] % 8 + length; byte++)
            bits |= (uint64_t)mask[starts[r] / 8 + byte] << 8 * byte;
        runs[r] = (uint32_t)(bits >> starts[r] % 8);
    }
    for (size_t i = 0; i < length; i++) {
        const uint32_t place = 1U << i;
        EACH(r, count) words[i * count + r] = stored_word(runs[r] & place);
    }
}
