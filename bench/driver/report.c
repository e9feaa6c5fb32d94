#include "report.h"

#include <inttypes.h>
#include <math.h>

typedef enum verdict { MET, MISSED, NO_TARGET, SKIPPED, FAILED, VERDICTS } verdict;
static const char *const verdict_names[VERDICTS] = {"met", "MISSED", "", "SKIP", "FAIL"};

static struct {
    const char *filter, *skip;
    FILE *csv;
    int counts[VERDICTS], rows;
} report;

void report_begin(const char *filter, const char *skip, FILE *csv) {
    report.filter = filter;
    report.skip = skip;
    report.csv = csv;
    printf("%-44s %8s %8s %5s %6s  %s\n", "row", "us", "limit us", "%", "G/s", "target");
    if (csv)
        fputs("name,target,verdict,elements,bytes,us,limit_us,score,goal,unit\n", csv);
}

static bool names(const char *pattern, const char *name) {
    const target *aim = target_of(name);
    return matches(pattern, name) || (aim && matches(pattern, aim->label));
}

bool report_excludes(const char *name) {
    return report.skip && names(report.skip, name);
}

bool report_wants(const char *name) {
    return (!report.filter || names(report.filter, name)) && !report_excludes(name);
}

/* Flushes, so that the rows so far survive a crash or a time limit. */
static void finish_row(const result *row, const target *aim, verdict outcome) {
    report.counts[outcome]++;
    report.rows++;
    putchar('\n');
    fflush(stdout);
    if (!report.csv)
        return;
    fprintf(report.csv, "%s,%s,%s,%" PRId64 ",%zu,%.6g,%.6g,%.6g,%g,%s\n", row->name,
            aim ? aim->label : "", verdict_names[outcome], row->elements, row->bytes,
            row->seconds * 1e6, row->limit_seconds * 1e6, row->score, aim ? aim->goal : NAN,
            aim ? target_unit(aim) : "");
    fflush(report.csv);
}

static void print_figure(int width, double value) {
    if (isnan(value))
        printf(" %*s", width, "-");
    else
        printf(" %*.*f", width, value < 1 ? 3 : value < 10 ? 2 : value < 1000, value);
}

void report_result(result row) {
    const target *aim = target_of(row.name);
    verdict outcome = NO_TARGET;
    printf("%-44s", row.name);
    print_figure(8, row.seconds * 1e6);
    print_figure(8, row.limit_seconds * 1e6);
    print_figure(5, 100 * row.limit_seconds / row.seconds);
    print_figure(6, (double)row.elements / row.seconds / 1e9);
    if (aim && !isnan(row.score)) {
        const bool ceiling = target_is_ceiling(aim);
        outcome = (ceiling ? row.score <= aim->goal : row.score >= aim->goal) ? MET : MISSED;
        printf("  %-3s %-6s", aim->label, verdict_names[outcome]);
        if (aim->measure == SHARE_OF_LIMIT || aim->measure == ELEMENT_RATE)
            putchar(' '); /* the score has a column already */
        else
            printf(" %.4g", row.score);
        printf("%s%g%s", ceiling ? "<=" : ">=", aim->goal, target_unit(aim));
    }
    finish_row(&row, aim, outcome);
}

static void report_reason(const char *name, verdict outcome, const char *reason) {
    printf("%-44s %s%s%s", name, verdict_names[outcome], reason ? ": " : "", reason ? reason : "");
    finish_row(&(result){name, 0, 0, NAN, NAN, NAN}, target_of(name), outcome);
}

void report_skip(const char *name, const char *reason) {
    report_reason(name, SKIPPED, reason);
}

void report_failure(const char *name, const char *reason) {
    report_reason(name, FAILED, reason);
}

bool report_end(void) {
    printf("%d rows: %d met, %d missed, %d with no target, %d skipped, %d failed\n", report.rows,
           report.counts[MET], report.counts[MISSED], report.counts[NO_TARGET],
           report.counts[SKIPPED], report.counts[FAILED]);
    return report.rows > 0 && report.counts[FAILED] == 0;
}
