/* Writes a segment's mask from its words, and reads a stored mask back as words. */
#include "body.h"

/* Eight bytes of 0 or 1 as eight bits: the product gathers them in its top byte. */
static inline unsigned pack_bits(const uint8_t *bytes) {
    uint64_t eight;
    memcpy(&eight, bytes, sizeof eight);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    eight = __builtin_bswap64(eight);
#endif
    return (unsigned)(eight * 0x0102040810204080U >> 56);
}

/* One thread writes all bits of a byte, in rising order, so the lowest clears the rest. */
static inline void put_bits(uint8_t *mask, uint64_t bit, unsigned bits) {
    mask[bit / 8] = (uint8_t)(bit % 8 ? mask[bit / 8] | bits << bit % 8 : bits);
}

static void write_bits(uint8_t *mask, const segment *s, uint8_t *kept) {
    const uint64_t first = s->at[MASK], step = s->steps[MASK];
    const size_t count = s->count, singly = step == 1 ? least(count, (0 - first) % 8) : count;
    size_t i = 0;
    for (; i < singly; i++)
        put_bits(mask, first + i * step, kept[i]);
    memset(kept + count, 0, 8);
    for (uint8_t *to = mask + (first + i) / 8; i < count; i += 8)
        *to++ = (uint8_t)pack_bits(kept + i);
}

static void write_mask(const plan *plan, const segment *s, buffer *spare) {
    const uint32_t *w0 = s->words[0], threshold = plan->threshold;
    const size_t n = s->count, size = plan_element_size(plan, MASK);
    void *made =
        plan->dtypes[MASK] == ISODROP_BIT ? spare : destination(plan, s, MASK, size, spare);
    if (size == 1) {
        uint8_t *to = made;
        EACH(i, n) to[i] = (uint8_t)isodrop_word_keeps(w0[i], threshold);
    } else if (size == 2) {
        const uint16_t one =
            plan->dtypes[MASK] == ISODROP_F16 ? isodrop_f16_from_f32(1) : isodrop_bf16_from_f32(1);
        uint16_t *to = made;
        EACH(i, n) to[i] = isodrop_word_keeps(w0[i], threshold) ? one : 0;
    } else if (size == 4) {
        float *to = made;
        EACH(i, n) to[i] = isodrop_word_keeps(w0[i], threshold) ? 1 : 0;
    } else {
        double *to = made;
        EACH(i, n) to[i] = isodrop_word_keeps(w0[i], threshold) ? 1 : 0;
    }
    if (plan->dtypes[MASK] == ISODROP_BIT)
        write_bits(plan->data[MASK], s, spare->u8);
    else
        deliver(plan, s, MASK, size, made);
}

/* A stored mask is read as words that this threshold keeps or drops. */
enum { STORED_THRESHOLD = 1 };

static inline uint32_t stored_word(bool kept) {
    return kept ? UINT32_MAX : 0;
}

static const uint32_t *read_bits(const uint8_t *mask, const segment *s, uint32_t *words) {
    static const uint32_t places[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    const uint64_t first = s->at[MASK], step = s->steps[MASK];
    if (step != 1) {
        for (size_t i = 0; i < s->count; i++)
            words[i] = stored_word(mask[(first + i * step) / 8] & places[(first + i * step) % 8]);
        return words;
    }
    for (size_t byte = 0; 8 * byte < first % 8 + s->count; byte++) {
        const uint32_t bits = mask[first / 8 + byte];
        EACH(i, 8) words[8 * byte + i] = stored_word(bits & places[i]);
    }
    return words + first % 8;
}

static const uint32_t *read_mask(const plan *plan, const segment *s, uint32_t *words,
                                 buffer *spare) {
    if (plan->dtypes[MASK] == ISODROP_BIT)
        return read_bits(plan->data[MASK], s, words);
    const size_t n = s->count, size = plan_element_size(plan, MASK);
    const void *mask = fetch(plan, s, MASK, size, spare);
    if (size == 1) {
        EACH(i, n) words[i] = stored_word(((const uint8_t *)mask)[i]);
    } else if (size == 2) {
        EACH(i, n) words[i] = stored_word(((const uint16_t *)mask)[i] & 0x7fff);
    } else if (size == 4) {
        EACH(i, n) words[i] = stored_word(((const float *)mask)[i] != 0);
    } else {
        EACH(i, n) words[i] = stored_word(((const double *)mask)[i] != 0);
    }
    return words;
}
