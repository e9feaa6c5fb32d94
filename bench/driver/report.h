/* Which rows run, and their table and CSV. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "targets.h"

#include <stdint.h>
#include <stdio.h>

enum { NAME_SIZE = 80 };

/* A figure that was not measured is NaN. */
typedef struct result {
    const char *name;
    int64_t elements;
    size_t bytes;
    double seconds, limit_seconds;
    double score; /* in the unit of the row's target */
} result;

/* Any of these may be NULL. */
void report_begin(const char *filter, const char *skip, FILE *csv);

bool report_excludes(const char *name);
bool report_wants(const char *name);

void report_result(result row);
void report_skip(const char *name, const char *reason);
void report_failure(const char *name, const char *reason);

/* Prints the totals. False if a row failed or none was chosen; a missed target is no failure. */
bool report_end(void);

#endif
