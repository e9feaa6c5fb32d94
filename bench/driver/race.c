#include "race.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 3, FIRST_TURN_SAMPLES = 2, MAX_TURN_SAMPLES = MAX_MARKS / 2 - 1 };

typedef struct timings {
    double seconds[TURNS * MAX_TURN_SAMPLES];
    int count;
} timings;

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(timings *t) {
    qsort(t->seconds, t->count, sizeof t->seconds[0], ascending);
    return (t->seconds[(t->count - 1) / 2] + t->seconds[t->count / 2]) / 2;
}

static bool repeat(const entrant *e, int runs) {
    for (int i = 0; i < runs; i++) {
        job_advance(e->job);
        if (!e->run(e->job))
            return false;
    }
    return true;
}

static bool capture(const entrant *e, int runs) {
    const machine *on = e->job->on;
    if (!on->begin_graph())
        return false;
    const bool ran = repeat(e, runs);
    return on->end_graph() && ran;
}

/* Each sample starts on an empty queue, so that no call waits for room in it. */
static bool time_host(const entrant *e, rules how, int samples, double *seconds) {
    for (int i = 0; i < samples; i++) {
        const double start = wall_seconds();
        const bool ran = repeat(e, how.runs);
        seconds[i] = wall_seconds() - start;
        if (!ran || !succeeded(isodrop_synchronize(e->job->on->context)))
            return false;
    }
    return true;
}

/* All samples are queued before any is read, so that a GPU never waits for the host. */
static bool time_machine(const entrant *e, rules how, int samples, double *seconds) {
    const machine *on = e->job->on;
    const bool graph = how.clock != STREAM_TIME;
    bool ok = !graph || capture(e, how.runs);
    for (int i = 0; ok && i < samples; i++)
        ok = (how.clock != COLD_GRAPH_TIME || on->evict_cache()) && on->mark(2 * i) &&
             (graph ? on->replay_graph() : repeat(e, how.runs)) && on->mark(2 * i + 1);
    for (int i = 0; ok && i < samples; i++)
        ok = on->between(2 * i, 2 * i + 1, &seconds[i]);
    return ok;
}

/* A turn starts with an extra sample, which is thrown away: it is slowed by what the previous
 * entrant left in the caches. */
static bool take_turn(const entrant *e, rules how, timings *t) {
    const int samples = t->count ? (int)fmax(1, fmin(how.seconds / median(t), MAX_TURN_SAMPLES))
                                 : FIRST_TURN_SAMPLES;
    double seconds[1 + MAX_TURN_SAMPLES] = {0};
    if (!(how.clock == HOST_TIME ? time_host : time_machine)(e, how, 1 + samples, seconds))
        return false;
    for (int i = 1; i <= samples; i++)
        t->seconds[t->count++] = seconds[i];
    return true;
}

void disqualify(entrant *e) {
    snprintf(e->failure, sizeof e->failure, "%s", failure_reason());
}

void race(entrant *entrants, int count, rules how) {
    timings all[MAX_ENTRANTS] = {0};
    for (int turn = 0; turn < TURNS; turn++)
        for (int i = 0; i < count; i++)
            if (!entrants[i].failure[0] && !take_turn(&entrants[i], how, &all[i]))
                disqualify(&entrants[i]);
    for (int i = 0; i < count; i++)
        entrants[i].seconds = entrants[i].failure[0] ? NAN : median(&all[i]) / how.runs;
}
