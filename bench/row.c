#include "row.h"
#include "check.h"

#include <math.h>
#include <string.h>

/* Entrant 0 is the library. The limit's ways follow, then a baseline if the target has one, and
 * then the peers. */
typedef struct field {
    call subject, baseline;
    entrant entrants[MAX_ENTRANTS];
    char names[MAX_ENTRANTS][NAME_SIZE]; /* of those that get a row of their own */
    int count, after_ways, first_peer;
} field;

void row_name(const row *r, char name[NAME_SIZE]) {
    snprintf(name, NAME_SIZE, "%s/%s/%s/%s", r->on->name, r->what->name, type_name(r->type),
             r->variant ? r->variant : r->what->layout.name);
}

bool row_runs(const machine *on, const char *name) {
    if (!report_wants(name))
        return false;
    if (!on->context)
        report_skip(name, NULL);
    return on->context != NULL;
}

static entrant *enter(field *f, runner *run, call *c) {
    f->entrants[f->count] = (entrant){.run = run, .call = c};
    return &f->entrants[f->count++];
}

static void enter_limit(field *f, const row *r) {
    if (r->how.clock == HOST_TIME)
        enter(f, r->on->launch_nothing, &f->subject);
    else
        for (const plain_way *way = r->on->ways; way < r->on->ways + MAX_WAYS; way++)
            if (way->run && (way->adds || !f->subject.residual.dtype))
                enter(f, way->run, &f->subject);
    f->after_ways = f->count;
}

static bool enter_baseline(field *f, const row *r, const char *name, measure by) {
    if (by != SHARE_OF_DENSE && by != SPEED_OVER_SCALAR && by != TIME_OVER_SCALAR)
        return true;
    const bool dense = by == SHARE_OF_DENSE;
    if (!dense && r->what == dense_uniform && r->type == ISODROP_F32) /* here it is a peer, too */
        snprintf(f->names[f->count], NAME_SIZE, "%.60s/random123", name);
    const entrant *e = enter(f, dense ? call_isodrop : scalar_fill, &f->baseline);
    return call_prepare(e->call, r->on, dense ? dense_train : dense_uniform,
                        dense ? r->type : ISODROP_F32, f->subject.elements, !r->in_cache) &&
           check(e->call, e->run, false);
}

static bool competes(const peer *p, const row *r) {
    const bool mask_suits = r->what->mask == (p->op == BACKWARD_MASKED ? ISODROP_BIT : 0);
    const bool variant_suits = !r->variant || (p->in_sweep && r->how.clock == COLD_GRAPH_TIME);
    return p->name && p->op == r->what->operation && p->types >> r->type & 1 && mask_suits &&
           variant_suits && strcmp(r->what->layout.name, "dense") == 0;
}

static void enter_peers(field *f, const row *r, const char *name) {
    call *c = &f->subject;
    f->first_peer = f->count;
    for (const peer *p = r->on->peers; p < r->on->peers + MAX_PEERS; p++) {
        if (!competes(p, r))
            continue;
        char *own_name = f->names[f->count];
        snprintf(own_name, NAME_SIZE, "%.60s/%s", name, p->name);
        if (report_excludes(own_name))
            continue;
        if (!p->prepare(c)) {
            report_skip(own_name, failure_reason());
            continue;
        }
        entrant *e = enter(f, p->run, c);
        if (!check(c, p->run, true))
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
    const call *c = &f->subject;
    const double limit = fastest(f, 1, f->after_ways);
    report_result(
        (result){name, c->elements, c->bytes, f->entrants[0].seconds, limit, score(f, by)});
    for (int i = f->after_ways; i < f->count; i++) {
        if (!f->names[i][0])
            continue;
        const entrant *e = &f->entrants[i];
        if (e->failure[0])
            report_failure(f->names[i], e->failure);
        else
            report_result((result){f->names[i], c->elements, c->bytes, e->seconds, limit, NAN});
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
    enter(&f, call_isodrop, &f.subject);
    bool ready = call_prepare(&f.subject, r->on, r->what, r->type, r->elements, !r->in_cache) &&
                 check(&f.subject, call_isodrop, false);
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
