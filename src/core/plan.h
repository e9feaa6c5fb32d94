/* A plan is a checked call, reduced to what a backend needs to walk it. */
#ifndef ISODROP_CORE_PLAN_H
#define ISODROP_CORE_PLAN_H

#include <isodrop/isodrop.h>
#include <isodrop/philox.h>

#include <stdbool.h>

typedef enum plan_op {
    OP_BITS,
    OP_UNIFORM,
    OP_INTEGER,
    OP_MASK,                  /* has no OUT */
    OP_DROPOUT,               /* train and backward */
    OP_FUSED,                 /* bias, dropout, add */
    OP_LAST_DRAWN = OP_FUSED, /* those above take a draw */
    OP_MASKED,                /* the only one that reads MASK */
    OP_SCALE,
    OP_COPY,
    OP_THRESHOLD,
    OP_FILL
} plan_op;

/* The element's index in the random stream is one more operand, with strides but no memory. */
enum { OUT, X, BIAS, RESIDUAL, MASK, TENSORS, INDEX = TENSORS, OPERANDS };

typedef enum plan_mask { MASK_NONE, MASK_BIT, MASK_BYTE, MASK_FLOAT } plan_mask;

/* Strides count elements (bits in a bit mask) modulo 2^64, as the stream's positions do. Those of
 * an absent operand mean nothing. */
typedef struct plan_axis {
    uint64_t length;
    uint64_t strides[OPERANDS];
} plan_axis;

/* The last axis of a plan is the run axis. Along it INDEX steps by 1 or 0, so that a Philox block
 * serves neighbours, and a bit mask steps by 1. */
typedef enum plan_walk {
    /* Memory, too, is nearest along the run axis. */
    WALK_ROWS,
    /* OUT or X is nearest along the cross axis, the one before the run axis. */
    WALK_TILES,
    /* A bit mask is written whose bytes span rows, so the axes stay in the mask's order. In the
     * other walks every row of a written bit mask starts a byte. */
    WALK_FLAT
} plan_walk;

/* An operation's constants in each compute type. */
typedef struct plan_reals32 {
    float scale, limit, low, high;
    isodrop_range32 range;
} plan_reals32;

typedef struct plan_reals64 {
    double scale, limit, low, high;
    isodrop_range64 range;
} plan_reals64;

typedef struct plan_values {
    uint32_t threshold; /* of isodrop_word_keeps */
    bool multiply;
    uint64_t lo, span; /* of an integer range */
    plan_reals32 f32;
    plan_reals64 f64;
} plan_values;

/* One more than a tensor's, for a run axis of length 1 where no other will do. */
enum { PLAN_MAX_RANK = ISODROP_MAX_RANK + 1 };

typedef struct plan {
    plan_op op;
    isodrop_dtype dtype; /* of OUT; of MASK where there is no OUT */
    plan_mask mask;
    int words; /* how many of its four an element draws */
    plan_values values;
    isodrop_key key; /* its offset includes the shard's origin */
    const isodrop_key *device_key;
    void *data[TENSORS];        /* NULL where not given */
    const char *names[TENSORS]; /* for messages */
    uint64_t count;             /* of elements; never 0 in a backend */
    plan_walk walk;
    int rank; /* 1 or more */
    plan_axis axes[PLAN_MAX_RANK];
} plan;

/* In bytes; 1 for ISODROP_BIT, which is its alignment. */
static inline size_t dtype_size(int dtype) {
    switch (dtype) {
    case ISODROP_F64:
    case ISODROP_I64:
        return 8;
    case ISODROP_F16:
    case ISODROP_BF16:
        return 2;
    case ISODROP_U8:
    case ISODROP_BIT:
        return 1;
    default:
        return 4;
    }
}

static inline size_t plan_element_size(const plan *plan, int operand) {
    return operand == MASK && plan->mask != MASK_FLOAT ? 1 : dtype_size(plan->dtype);
}

static inline uint64_t stride_size(uint64_t stride) {
    return stride >> 63 ? 0 - stride : stride;
}

static inline uint64_t divide_up(uint64_t n, uint64_t d) {
    return (n + d - 1) / d;
}

/* The operand whose layout the walk follows. */
static inline int plan_lead(const plan *plan) {
    return plan->op == OP_MASK ? MASK : OUT;
}

static inline bool plan_writes_bits(const plan *plan) {
    return plan->mask == MASK_BIT && plan->op != OP_MASKED;
}

#endif
