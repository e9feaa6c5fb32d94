/* Moves a segment's elements between the caller's memory and contiguous buffers. */
#include "body.h"

typedef union buffer {
    _Alignas(LINE) double f64[SEGMENT];
    float f32[SEGMENT];
    uint64_t u64[SEGMENT];
    uint32_t u32[SEGMENT + 16]; /* a bit mask is read in whole bytes */
    uint16_t u16[SEGMENT];
    uint8_t u8[SEGMENT + 8];
} buffer;

ALWAYS_INLINE void copy_sized(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step,
                              size_t count, size_t size) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        memcpy(to + i * to_step * (ptrdiff_t)size, from + i * from_step * (ptrdiff_t)size, size);
}

static void copy_strided(void *to, uint64_t to_step, const void *from, uint64_t from_step,
                         size_t count, size_t size) {
    switch (size) { /* a constant size makes each memcpy one move */
    case 1:
        copy_sized(to, (ptrdiff_t)to_step, from, (ptrdiff_t)from_step, count, 1);
        break;
    case 2:
        copy_sized(to, (ptrdiff_t)to_step, from, (ptrdiff_t)from_step, count, 2);
        break;
    case 4:
        copy_sized(to, (ptrdiff_t)to_step, from, (ptrdiff_t)from_step, count, 4);
        break;
    default:
        copy_sized(to, (ptrdiff_t)to_step, from, (ptrdiff_t)from_step, count, 8);
    }
}

/* An input's elements: where they lie if they are contiguous, else gathered into `spare`. */
static inline const void *fetch(const plan *plan, const segment *s, int operand, size_t size,
                                buffer *spare) {
    const char *from = address(plan, operand, s->at[operand], size);
    if (s->steps[operand] == 1)
        return from;
    copy_strided(spare, 1, from, s->steps[operand], s->count, size);
    return spare;
}

/* An output that will not fit in the caches skips them, and so is not read before it is written.
 * In place it has been read already. */
static inline bool streams(const plan *plan, int operand, size_t size) {
    enum { beyond_caches = 32 << 20 };
    return STREAMS && plan->count * size >= beyond_caches && plan->data[operand] != plan->data[X] &&
           plan->data[operand] != plan->data[RESIDUAL];
}

/* Where to make an output's elements: in place if that is best, else in `spare`. */
static inline void *destination(const plan *plan, const segment *s, int operand, size_t size,
                                buffer *spare) {
    if (s->steps[operand] == 1 && !streams(plan, operand, size))
        return address(plan, operand, s->at[operand], size);
    return spare;
}

static inline void copy_past_caches(char *to, const char *from, size_t bytes) {
    size_t done = 0;
#if STREAMS
    done = least(bytes, (0 - (uintptr_t)to) % LINE);
    if (done)
        memcpy(to, from, done);
    for (; done + LINE <= bytes; done += LINE)
        stream_line(to + done, from + done);
#endif
    if (done < bytes)
        memcpy(to + done, from + done, bytes - done);
}

/* Brings elements to their output, unless they were made there. */
static inline void deliver(const plan *plan, const segment *s, int operand, size_t size,
                           const void *made) {
    char *to = address(plan, operand, s->at[operand], size);
    if (to == made)
        return;
    if (s->steps[operand] != 1)
        copy_strided(to, s->steps[operand], made, 1, s->count, size);
    else if (streams(plan, operand, size))
        copy_past_caches(to, made, s->count * size);
    else
        memcpy(to, made, s->count * size);
}

static void widen(isodrop_dtype dtype, float *to, const uint16_t *from, size_t count) {
    if (dtype == ISODROP_BF16) {
        EACH(i, count) to[i] = isodrop_f32_from_bf16(from[i]);
        return;
    }
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        widen_f16(to + i, from + i);
    for (; i < count; i++)
        to[i] = isodrop_f32_from_f16(from[i]);
}

static void narrow(isodrop_dtype dtype, uint16_t *to, const float *from, size_t count) {
    if (dtype == ISODROP_BF16) {
        EACH(i, count) to[i] = isodrop_bf16_from_f32(from[i]);
        return;
    }
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        narrow_f16(to + i, from + i);
    for (; i < count; i++)
        to[i] = isodrop_f16_from_f32(from[i]);
}
