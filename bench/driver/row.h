/* One row of the report: a call that is checked, and then timed beside its peers and beside its
 * limit, the fastest plain move of as many bytes. */
#ifndef BENCH_ROW_H
#define BENCH_ROW_H

#include "race.h"
#include "report.h"

typedef struct row {
    machine *on;
    const bench_case *what;
    int type;
    int64_t elements;
    const char *variant; /* stands for the layout in the name, unless NULL */
    bool in_cache;
    rules how;
} row;

/* machine/operation/type/layout */
void row_name(const row *r, char name[NAME_SIZE]);

/* Whether a row is chosen and has a machine to run on. Reports it as skipped if it has none. */
bool row_runs(const machine *on, const char *name);

void row_time(const row *r);

#endif
