/* What the benchmark needs of a CPU or a GPU beside the library: a clock, plain moves of memory
 * that show the limit of its speed, and peers. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include "cases.h"

struct job;
typedef bool runner(const struct job *);

/* One way to make the plain copy, fill or add of a job. */
typedef struct plain_way {
    runner *run;
    bool adds;
} plain_way;

/* Another library's form of a dense operation. */
typedef struct peer {
    const char *name;
    const char *rows; /* the rows that it competes in, as an extended regular expression */
    int type;         /* the type that it runs in if it lacks the row's; otherwise 0 */
    runner *prepare;  /* reserves its scratch; fails if the peer cannot do this job */
    runner *run;
} peer;

/* A call's tensors use the buffers numbered by their roles. These come after them. */
enum { BUFFER_SCRATCH = ROLE_COUNT, BUFFER_KEY, BUFFER_IDS, BUFFERS };
enum { MAX_MARKS = 64, MAX_WAYS = 3, MAX_PEERS = 10 };

typedef struct machine {
    const char *name;
    isodrop_context *context; /* NULL: the machine is missing, and its rows are skipped */
    int threads;              /* of the plain moves */
    size_t rotation_bytes;    /* traffic after which no cache holds a buffer any more */
    struct {
        char *data;
        size_t bytes;
    } buffers[BUFFERS];
    int64_t *host_ids; /* a copy of BUFFER_IDS */
    plain_way ways[MAX_WAYS];
    peer peers[MAX_PEERS];

    bool (*randomize)(void *data, size_t bytes);
    /* `mark` records a moment in the order of the machine's work, like a GPU event. `between` waits
     * for two marks, and gives the time between them. */
    bool (*mark)(int mark);
    bool (*between)(int first, int last, double *seconds);

    /* The rest is for GPUs only. There is one graph at a time. */
    bool (*begin_graph)(void);
    bool (*end_graph)(void);
    bool (*replay_graph)(void);
    bool (*evict_cache)(void);
    bool (*free_memory)(size_t *bytes);
    runner *launch_nothing;
} machine;

/* These fill in all but the name. On failure the context stays NULL. */
bool cpu_open(machine *cpu);
bool gpu_open(machine *gpu);

/* Uniform f32 from Random123's scalar Philox, on one thread. */
runner scalar_fill;

void add_mkl_peers(peer *to);

double wall_seconds(void);

#endif
