/* A plan is a checked call, reduced to what a backend needs to walk it. */
#ifndef ISODROP_CORE_PLAN_H
#define ISODROP_CORE_PLAN_H

#include "element.h"
#include "table.h"

typedef enum plan_mask { MASK_NONE, MASK_BIT, MASK_BYTE, MASK_FLOAT } plan_mask;

/* Strides count elements (bits in a bit mask) modulo 2^64, as the stream's positions do. Those of
 * an absent operand mean nothing. */
typedef struct plan_axis {
    uint64_t length;
    uint64_t strides[OPERANDS];
    /* With ids, point k of the axis adds ids[k] * id_stride to INDEX, whose stride is then 0. */
    const int64_t *ids;
    uint64_t id_stride;
} plan_axis;

/* The last axis of a plan is its row axis. It has no ids. Along it INDEX steps by 1 or 0, so that a
 * Philox block serves neighbours, and a bit mask steps by 1. The axis before it is the cross axis.
 */
typedef enum plan_layout {
    /* Memory, too, is nearest along the row axis. */
    LAYOUT_ROWS,
    /* OUT or X is nearest along the cross axis, as in channels-last and transposed data. */
    LAYOUT_CROSSED,
    /* A bit mask is written whose bytes span rows, so the axes stay in the mask's order. In the
     * other layouts every row of a written bit mask starts a byte. */
    LAYOUT_PACKED
} plan_layout;

typedef union plan_constants {
    constants32 f32;
    constants64 f64; /* where OUT is F64 */
    struct {
        double a, b; /* where those operands are absent; gamma's scale is b */
        /* The least and the greatest result, as patterns of the compute type. */
        uint64_t first, last;
    } sampler;
    struct {
        uint64_t length, origin; /* on the global tensor's last axis */
        uint64_t first;          /* what the shard's origin has added to the key's offset */
        double temperature;
    } rows;
} plan_constants;

/* One more than a tensor's, for a row axis of length 1 where no other will do. */
enum { PLAN_MAX_RANK = ISODROP_MAX_RANK + 1 };

/* That of a categorical draw has no layout. Its last axis is that of the logits, of any length and
 * maybe with ids, and only X and INDEX move along it. Its operand B is the row keys. */
typedef struct plan {
    operation_name op;
    bool variant;       /* of the formula */
    uint32_t threshold; /* of isodrop_word_keeps */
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

/* The operand whose layout the walk follows. */
static inline int plan_lead(const plan *plan) {
    return operations[plan->op].result == NO_RESULT ? MASK : OUT;
}

/* How many of its words an element draws. */
static inline int plan_words(const plan *plan) {
    return source_words(operations[plan->op].source, plan->dtypes[OUT]);
}

static inline bool plan_has_draw(const plan *plan) {
    return operations[plan->op].source >= DRAWN_KEEP;
}

/* Of a categorical draw. */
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
