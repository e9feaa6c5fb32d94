/* What is timed: operations, layouts and types, for every backend alike. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include "../../calls/forms.h"

/* If the operation takes no range, the form's lo and hi are the bounds within which a peer's
 * results must lie. */
typedef struct task {
    const char *name;
    call_form form;
} task;

/* How the tensors lie in memory, and in the global tensor. */
typedef struct layout {
    const char *name;
    int64_t inner[3];     /* lengths of the later axes; the first makes up the size */
    const char *out, *in; /* as in call_layout */
    int shift;            /* elements between an aligned address and the data */
    int64_t shards;       /* the tensor is the second of this many column shards; 0: it is whole */
    uint64_t offset;
    uint32_t shared_axes;
    bool device_key;
    bool ids; /* the rows are scattered over a global tensor four times as long */
} layout;

typedef struct bench_case {
    const struct task *task;
    const struct layout *layout;
} bench_case;

/* The last has no task. */
extern const bench_case cases[];
extern const bench_case *const dense_train, *const dense_uniform, *const dense_normal;

/* The same task on dense tensors. */
const bench_case *dense_case_of(const bench_case *what);

#endif
