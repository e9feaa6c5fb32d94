/* What is timed: operations, layouts and types, for every backend alike. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include <isodrop/isodrop.h>
#include <stdbool.h>

typedef enum operation {
    TRAIN,
    BACKWARD,
    BACKWARD_MASKED,
    CLASSIC_TEST,
    BIAS_DROPOUT_ADD,
    THRESHOLD,
    FILL, /* this and the rest have no input */
    UNIFORM,
    UNIFORM_INT,
    BITS,
    MASK
} operation;

typedef enum axis_order { ROW_MAJOR, CHANNELS_LAST, TRANSPOSED, REVERSED } axis_order;

/* How the tensors lie in memory, and in the global tensor. */
typedef struct layout {
    const char *name;
    int64_t inner[3]; /* the axes after the first, whose length makes up the size */
    axis_order x, y;
    int64_t pitch;  /* of the rows; 0: no gaps */
    int64_t shift;  /* elements between an aligned address and the data */
    int64_t shards; /* the tensor is the second of this many column shards; 0: it is whole */
    uint64_t offset;
    uint32_t shared_axes;
    bool device_key;
} layout;

#define TYPE(name) (1U << ISODROP_##name)
#define FLOAT_TYPES (TYPE(F32) | TYPE(F64) | TYPE(F16) | TYPE(BF16))

typedef struct bench_case {
    const char *name;
    enum operation operation;
    int mask; /* the type of a mask beside the data, or 0 */
    unsigned types;
    struct layout layout;
} bench_case;

/* The last has no name. */
extern const bench_case cases[];
extern const bench_case *const dense_train, *const dense_uniform;

const char *type_name(int type);
int type_bits(int type);

#endif
