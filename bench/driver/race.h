/* Times several entrants in turns, so that all see the same clock speeds and the same load from
 * other programs. */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include "failure.h"
#include "job.h"

enum { MAX_ENTRANTS = 2 + MAX_WAYS + MAX_PEERS };

typedef enum clock_kind {
    STREAM_TIME, /* the time on the machine, between marks */
    GRAPH_TIME,  /* the same, with the runs of a sample captured in a graph */
    /* The same, but it empties the cache before each sample, since a graph cannot rotate through
     * many slots. */
    COLD_GRAPH_TIME,
    HOST_TIME /* the host's time, until the calls return */
} clock_kind;

typedef struct rules {
    clock_kind clock;
    int runs;       /* in one sample */
    double seconds; /* that a turn aims to take */
} rules;

typedef struct entrant {
    runner *run;
    job *job;
    double seconds;            /* the median, for one run */
    char failure[REASON_SIZE]; /* once set, the entrant sits out */
} entrant;

/* Keeps the latest failure as the entrant's. */
void disqualify(entrant *e);

void race(entrant *entrants, int count, rules how);

#endif
