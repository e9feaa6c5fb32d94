/* The cases of `isodrop verify`: every operation, in every type, over every walk. */
#ifndef TOOLS_CASES_H
#define TOOLS_CASES_H

#include <isodrop/isodrop.h>
#include <stdbool.h>

typedef enum api_function {
    CALL_BITS,
    CALL_UNIFORM,
    CALL_UNIFORM_INT,
    CALL_MASK,
    CALL_FILL,
    CALL_THRESHOLD, /* this and the rest read an x */
    CALL_TRAIN,
    CALL_TEST,
    CALL_BACKWARD,
    CALL_BACKWARD_MASKED,
    CALL_BIAS_DROPOUT_ADD
} api_function;

typedef enum mask_kind { NO_MASK, BIT_MASK, U8_MASK, FLOAT_MASK } mask_kind;

/* Each operation, type and walk has one digest, over all the cases that it takes part in. So a
 * short list of them covers every case, and those that differ point at the fault. */
typedef struct known_digest {
    const char *name;
    uint64_t digest;
} known_digest;

typedef struct operation {
    known_digest known;
    api_function function;
    unsigned types; /* bit t: it runs with dtype t */
    uint32_t flags;
    mask_kind mask;
    bool bias, residual;
    double lo, hi; /* a range; a threshold's low and high; lo is a fill's value */
} operation;

typedef struct element_type {
    known_digest known;
    isodrop_dtype dtype;
    int bits, fraction; /* fraction: the bits after a float's point; 0 for an integer */
} element_type;

typedef enum layout { DENSE, PITCHED, CHANNELS_LAST, TRANSPOSED, REVERSED } layout;

enum { WALK_RANK = 4 };

typedef struct walk {
    known_digest known;
    int64_t shape[WALK_RANK]; /* ends at the first 0 */
    layout inputs, outputs;
    int padding; /* elements after each PITCHED row */
    bool misaligned, in_place, device_key;
    uint64_t offset;
    uint32_t shared_axes;
    int64_t global_shape[WALK_RANK], origin[WALK_RANK];
} walk;

enum { OPERATIONS = 22, TYPES = 9, WALKS = 27 };
extern const operation operations[OPERATIONS];
extern const element_type types[TYPES]; /* in the order of isodrop_dtype */
extern const walk walks[WALKS];

enum { X, BIAS, RESIDUAL, MASK, OUT, OPERANDS };

/* Everything that a case reads or writes lies in one block of memory, which starts with these.
 * With device_key, a runner advances the generator by ADVANCE and draws from the saved key. */
typedef struct device_keys {
    isodrop_key generator, saved;
} device_keys;
enum { ADVANCE = 1000003 };

typedef struct verify_case {
    const operation *operation;
    double p, threshold;
    isodrop_draw draw;
    bool device_key;
    isodrop_tensor tensor[OPERANDS]; /* dtype 0: absent; data is not set */
    size_t start[OPERANDS];          /* where the data lies in the block */
    size_t bytes;                    /* of the block */
} verify_case;

/* Runs a case on its block, in place. Returns NULL, or why it could not. */
typedef const char *case_runner(const verify_case *, unsigned char *block, void *state);

/* The operations' digests, then the types', then the walks'. */
enum { DIGESTS = OPERATIONS + TYPES + WALKS };
const known_digest *known_at(int i);

typedef struct outcome {
    int cases;
    uint64_t digests[DIGESTS];
    char error[512]; /* "" if every case ran */
} outcome;

outcome run_cases(case_runner *run, void *state);

#endif
