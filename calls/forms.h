/* Makes calls from rows of tables. A *form* says what is computed, and a *layout* says where the
 * tensors lie. */
#ifndef CALLS_FORMS_H
#define CALLS_FORMS_H

#include "call.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { OWN_TYPE = -1 }; /* a mask of the output's type */

typedef struct call_form {
    call_op op;
    unsigned types; /* of the output; 0: all that the operation takes */
    int x_type;     /* 0: the output's */
    int mask;       /* the type of a mask beside the data, or of scores; 0: none */
    bool bias, residual;
    uint32_t flags;
    double mean, std, lo, hi;
    int64_t int_lo, int_hi;
    /* A sampler's numbers, as calls.h names them. A p of 0 stands for 0.4. */
    double a, b, p;
    int64_t count;
    int a_type, b_type; /* of the tensors that replace the parameters; 0: none */
    bool row_keys;      /* the caller must allocate them and set call.keys */
} call_form;

/* For forms whose x has another type than their output. */
#define FROM_F32 .types = HALF_TYPES, .x_type = ISODROP_F32
#define TO_F32(from) .types = TYPE(F32), .x_type = ISODROP_##from

bool form_has_type(const call_form *form, int dtype);

/* A call on dense tensors that have no memory yet, with a fixed key. A bias, or a sampler's first
 * parameter, is a vector along the output's last axis. For isodrop_categorical, `shape` is that of
 * the logits. */
api_call call_of(const call_form *form, int dtype, int rank, const int64_t *shape);

/* Adds a dense operand of the output's shape, or replaces it. */
void call_give(api_call *call, int role, int dtype);

/* Sets the strides of one tensor. `order` lists the axes from the outermost in memory, such as
 * "0231" for channels-last. Letters after an axis change its stride:
 *
 *   -  negative
 *   b  0, to broadcast, unless the tensor is written
 *   p  one element longer
 *   a  padded up to the next multiple of 16 elements
 *   s  doubled
 *
 * Axes that the tensor lacks are ignored, and a bit mask stays dense. */
void call_lay_out(api_call *call, int role, const char *order);

/* Where a call's tensors lie, in memory and in the global tensor. */
typedef struct call_layout {
    int rank;
    int64_t shape[ISODROP_MAX_RANK];
    /* The `order` (see call_lay_out) of the output, of x, and of the residual and the mask. A NULL
     * `out` means dense. A NULL `in` or `side` means the output's order. */
    const char *out, *in, *side;
    bool full_bias;                /* ROLE_A has the output's shape, and the order of x */
    int shift;                     /* elements between a 64-byte boundary and each tensor's data */
    uint32_t shared_axes, id_axes; /* bit a: axis a is shared; it has ids */
    int64_t global_shape[ISODROP_MAX_RANK], origin[ISODROP_MAX_RANK];
} call_layout;

/* The layout's shift and ids need memory, so the caller must apply them. */
api_call call_in_layout(const call_form *form, int dtype, const call_layout *layout);

/* These two take valid tensors only. */
int64_t tensor_count(const isodrop_tensor *tensor);

/* The memory that a tensor covers: `bytes` bytes, of which `before` lie below its data pointer. */
typedef struct tensor_span {
    size_t before, bytes;
} tensor_span;
tensor_span tensor_span_of(const isodrop_tensor *tensor);

#ifdef __cplusplus
}
#endif

#endif
