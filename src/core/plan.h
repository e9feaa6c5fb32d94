/* A plan is a checked call, reduced to what a backend needs to walk it. docs/architecture.md
 * defines the terms that the sources use. */
#ifndef ISODROP_CORE_PLAN_H
#define ISODROP_CORE_PLAN_H

#include "element.h"
#include "table.h"

typedef enum plan_mask { MASK_NONE, MASK_BIT, MASK_BYTE, MASK_FLOAT } plan_mask;

/* Strides count elements (bits in a bit mask) modulo 2^64, as the stream's positions do. The
 * strides of an absent operand mean nothing. */
typedef struct plan_axis {
    uint64_t length;
    uint64_t strides[OPERANDS];
    /* If the axis has ids, coordinate k adds ids[k] * id_stride to INDEX, and strides[INDEX] is
     * 0. */
    const int64_t *ids;
    uint64_t id_stride;
} plan_axis;

/* The last axis of a plan is its *row axis*. It has no ids. Along it INDEX steps by 1 or 0, so that
 * one Philox block serves neighbouring elements, and a bit mask steps by 1. The axis before it is
 * the *cross axis*. */
typedef enum plan_layout {
    /* The row axis is also the one along which memory is closest together. */
    LAYOUT_ROWS,
    /* OUT or X has its smallest stride along the cross axis, as in channels-last and transposed
     * data. */
    LAYOUT_CROSSED,
    /* The call writes a bit mask in which one byte may hold bits of several rows, so the axes stay
     * in the mask's order. In the other layouts, every row of a written bit mask starts a new
     * byte. */
    LAYOUT_PACKED
} plan_layout;

typedef union plan_constants {
    constants32 f32;
    constants64 f64; /* where OUT is F64 */
    struct {
        double a, b; /* used where A or B is absent; b is also gamma's scale */
        /* The least and the greatest result, as bit patterns of the compute type. */
        uint64_t first, last;
    } sampler;
    struct {
        uint64_t length, origin; /* of the global last axis, and the shard's start on it */
        uint64_t first;          /* what the shard's origin has added to the key's offset */
        double temperature;
    } rows;
} plan_constants;

/* One more than a tensor's rank: if no axis can be the row axis, one of length 1 is appended. */
enum { PLAN_MAX_RANK = ISODROP_MAX_RANK + 1 };

/* The plan of a categorical call is special. Its `layout` is not set. Its last axis is that of the
 * logits, which may have any length, and may have ids. Only X and INDEX have strides along that
 * axis. Operand B holds the row keys, and MASK the scores. */
typedef struct plan {
    operation_name op;
    uint8_t variant;    /* which variant of the formula to use: see formulas.h */
    uint32_t threshold; /* for isodrop_word_keeps */
    plan_constants constants;
    isodrop_key key; /* its offset includes the shard's origin */
    const isodrop_key *device_key;
    void *data[TENSORS];           /* NULL where not given */
    isodrop_dtype dtypes[TENSORS]; /* 0 where not given */
    const char *names[TENSORS];    /* for messages */
    uint64_t count;                /* of elements; never 0 in a backend */
    plan_layout layout;
    int rank; /* 1 or more */
    plan_axis axes[PLAN_MAX_RANK];
} plan;

static inline size_t plan_element_size(const plan *plan, int operand) {
    return dtype_size(plan->dtypes[operand]);
}

static inline uint64_t stride_size(uint64_t stride) {
    return stride >> 63 ? 0 - stride : stride;
}

TABLE_FUNCTION uint64_t divide_up(uint64_t n, uint64_t d) {
    return (n + d - 1) / d;
}

/* The *lead* operand, whose layout the walk follows: OUT, or MASK if there is no OUT. */
static inline int plan_lead(const plan *plan) {
    return operations[plan->op].result == NO_RESULT ? MASK : OUT;
}

/* How many random words each element needs. */
static inline int plan_words(const plan *plan) {
    return source_words(operations[plan->op].source, plan->dtypes[OUT]);
}

static inline bool plan_has_draw(const plan *plan) {
    return operations[plan->op].source >= DRAWN_KEEP;
}

/* The number of rows in a categorical call. */
static inline uint64_t plan_rows(const plan *plan) {
    const uint64_t length = plan->axes[plan->rank - 1].length;
    return length ? plan->count / length : plan->count;
}

static inline plan_mask plan_mask_kind(const plan *plan) {
    const isodrop_dtype dtype = plan->dtypes[MASK];
    return !dtype                 ? MASK_NONE
           : dtype == ISODROP_BIT ? MASK_BIT
           : dtype == ISODROP_U8  ? MASK_BYTE
                                  : MASK_FLOAT;
}

/* Whether MASK, if there is one, is an output. */
static inline bool plan_writes_mask(const plan *plan) {
    return operations[plan->op].source == DRAWN_KEEP;
}

static inline bool plan_writes_bits(const plan *plan) {
    return plan->dtypes[MASK] == ISODROP_BIT && plan_writes_mask(plan);
}

#endif
