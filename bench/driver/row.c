#include "row.h"
#include "check.h"

#include <math.h>
#include <string.h>

/* The entrants of one row. Entrant 0 is the library. Next come the plain moves, the fastest of
 * which is the row's limit. Then comes a baseline if the row's target has one, and then the
 * peers. */
typedef struct field {
    job subject, baseline;
    entrant entrants[MAX_ENTRANTS];
    char names[MAX_ENTRANTS][NAME_SIZE]; /* of those that get a row of their own */
    int count, after_ways, first_peer;
} field;

void row_name(const row *r, char name[NAME_SIZE]) {
    snprintf(name, NAME_SIZE, "%s/%s/%s/%s", r->on->name, r->what->task->name, type_name(r->type),
             r->variant ? r->variant : r->what->layout->name);
}

bool row_runs(const machine *on, const char *name) {
    if (!report_wants(name))
        return false;
    if (!on->context)
        report_skip(name, NULL);
    return on->context != NULL;
}

static entrant *enter(field *f, runner *run, job *j) {
    f->entrants[f->count] = (entrant){.run = run, .job = j};
    return &f->entrants[f->count++];
}

static void enter_limit(field *f, const row *r) {
    if (r->how.clock == HOST_TIME)
        enter(f, r->on->launch_nothing, &f->subject);
    else
        for (const plain_way *way = r->on->ways; way < r->on->ways + MAX_WAYS; way++)
            if (way->run && (way->adds || !f->subject.call.given[ROLE_B]))
                enter(f, way->run, &f->subject);
    f->after_ways = f->count;
}

static bool enter_baseline(field *f, const row *r, const char *name, measure by) {
    if (by != SHARE_OF_DENSE && by != SPEED_OVER_SCALAR && by != TIME_OVER_SCALAR)
        return true;
    const bool dense = by == SHARE_OF_DENSE;
    /* In this row it is also reported as a peer. */
    if (!dense && r->what == dense_uniform && r->type == ISODROP_F32)
        snprintf(f->names[f->count], NAME_SIZE, "%.60s/random123", name);
    const entrant *e = enter(f, dense ? job_isodrop : scalar_fill, &f->baseline);
    return job_prepare(e->job, r->on, dense ? dense_case_of(r->what) : dense_uniform,
                       dense ? r->type : ISODROP_F32, f->subject.elements, !r->in_cache) &&
           check(e->job, e->run, false);
}

/* A peer that runs in another type than its row uses the baseline's job, since such rows have no
 * baseline. */
static job *job_for(const peer *p, field *f, const row *r) {
    if (!p->type)
        return &f->subject;
    const bool ready =
        job_prepare(&f->baseline, r->on, r->what, p->type, r->elements, !r->in_cache);
    return ready ? &f->baseline : NULL;
}

static void enter_peers(field *f, const row *r, const char *name) {
    f->first_peer = f->count;
    for (const peer *p = r->on->peers; p < r->on->peers + MAX_PEERS; p++) {
        if (!p->name || !matches(p->rows, name))
            continue;
        char *own_name = f->names[f->count];
        snprintf(own_name, NAME_SIZE, "%.60s/%s", name, p->name);
        if (report_excludes(own_name))
            continue;
        job *j = job_for(p, f, r);
        if (!j || !p->prepare(j)) {
            report_skip(own_name, failure_reason());
            continue;
        }
        entrant *e = enter(f, p->run, j);
        if (!check(j, p->run, true))
            disqualify(e);
    }
}

/* NaN if there is none. */
static double fastest(const field *f, int first, int end) {
    double seconds = NAN;
    for (int i = first; i < end; i++)
        seconds = fmin(seconds, f->entrants[i].seconds);
    return seconds;
}

static double score(const field *f, measure by) {
    const double seconds = f->entrants[0].seconds, limit = fastest(f, 1, f->after_ways);
    const double baseline = fastest(f, f->after_ways, f->first_peer);
    switch (by) {
    case SHARE_OF_DENSE:
        return 100 * baseline / seconds;
    case ELEMENT_RATE:
        return (double)f->subject.elements / seconds / 1e9;
    case SPEED_OVER_SCALAR:
        return baseline / seconds;
    case SPEED_OVER_PEER:
        return fastest(f, f->first_peer, f->count) / seconds;
    case TIME_OVER_SCALAR:
        return seconds / baseline;
    case TIME_OVER_LAUNCH:
        return seconds / limit;
    default:
        return 100 * limit / seconds;
    }
}

static void report_field(const field *f, const char *name, measure by) {
    for (int i = 0; i < f->first_peer; i++)
        if (f->entrants[i].failure[0]) {
            report_failure(name, f->entrants[i].failure);
            return;
        }
    const job *j = &f->subject;
    const double limit = fastest(f, 1, f->after_ways);
    report_result(
        (result){name, j->elements, j->bytes, f->entrants[0].seconds, limit, score(f, by)});
    for (int i = f->after_ways; i < f->count; i++) {
        if (!f->names[i][0])
            continue;
        const entrant *e = &f->entrants[i];
        if (e->failure[0])
            report_failure(f->names[i], e->failure);
        else
            report_result((result){f->names[i], j->elements, j->bytes, e->seconds, limit, NAN});
    }
}

void row_time(const row *r) {
    char name[NAME_SIZE];
    row_name(r, name);
    if (!row_runs(r->on, name))
        return;
    const target *aim = target_of(name);
    const measure by = aim ? aim->measure : SHARE_OF_LIMIT;
    field f = {.count = 0};
    enter(&f, job_isodrop, &f.subject);
    bool ready = job_prepare(&f.subject, r->on, r->what, r->type, r->elements, !r->in_cache) &&
                 check(&f.subject, job_isodrop, false);
    enter_limit(&f, r);
    ready = ready && enter_baseline(&f, r, name, by);
    if (!ready) {
        report_failure(name, failure_reason());
        return;
    }
    enter_peers(&f, r, name);
    race(f.entrants, f.count, r->how);
    report_field(&f, name, by);
}
