/* isodrop verify */
#include "cases.h"
#include "tool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct verification {
    unsigned required; /* bit b: backend b */
    int passed, failed;
} verification;

/* One device's run: which operations, types and walks have differed so far. */
typedef struct trial {
    isodrop_context *context;
    bool differs, operations[MOST_OPERATIONS], types[ISODROP_BIT + 1], walks[MOST_WALKS];
} trial;

/* `memory` is the case's block, on the context's device. */
static bool run_in(isodrop_context *context, const verify_case *c, void *memory) {
    device_keys *keys = memory;
    const api_call call = call_in_block(c, memory);
    return (!c->device_key ||
            isodrop_advance(context, &keys->generator, ADVANCE, &keys->saved) == ISODROP_OK) &&
           call_invoke(context, &call) == ISODROP_OK;
}

static const char *run_on_device(const verify_case *c, unsigned char *block, void *state) {
    static char error[400]; /* a copy, since isodrop_free may replace the last error */
    isodrop_context *context = ((trial *)state)->context;
    void *memory = NULL;
    const bool ran = isodrop_alloc(context, c->bytes, &memory) == ISODROP_OK &&
                     isodrop_upload(context, memory, block, c->bytes) == ISODROP_OK &&
                     run_in(context, c, memory) &&
                     isodrop_download(context, block, memory, c->bytes) == ISODROP_OK;
    snprintf(error, sizeof error, "%s", isodrop_last_error());
    isodrop_free(context, memory);
    return ran ? NULL : error;
}

static void compare(const operation *op, const fingerprint *found, void *state) {
    trial *t = state;
    const fingerprint *known = known_fingerprint(op, found->dtype);
    if (known && known->digest == found->digest)
        return;
    t->differs = t->operations[op - operations] = t->types[found->dtype] = true;
    for (int w = 0; known && walks[w].name; w++)
        t->walks[w] |= known->marks[w] != found->marks[w];
}

static const char *operation_name(int i) {
    return operations[i].name;
}

static const char *walk_name(int i) {
    return walks[i].name;
}

static void print_differences(const char *heading, const bool *differs, int count,
                              const char *(*name_of)(int)) {
    printf("    %s:", heading);
    const char *separator = " ";
    for (int i = 0; i < count; i++) {
        if (differs[i]) {
            printf("%s%s", separator, name_of(i));
            separator = ", ";
        }
    }
    printf("\n");
}

static bool gives_known_digests(const device *tested) {
    trial t = {.context = tested->context};
    const outcome result = run_cases(run_on_device, compare, &t);
    if (result.error[0] != '\0') {
        print_device(tested, "FAILED", result.error);
        return false;
    }
    char detail[320];
    snprintf(detail, sizeof detail, "%s, %d cases%s", isodrop_device_name(tested->context),
             result.cases, t.differs ? "; the digests differ for" : "");
    print_device(tested, t.differs ? "FAILED" : "ok", detail);
    if (t.differs) {
        print_differences("operations", t.operations, MOST_OPERATIONS, operation_name);
        print_differences("types", t.types, ISODROP_BIT + 1, type_name);
        print_differences("walks", t.walks, MOST_WALKS, walk_name);
    }
    return !t.differs;
}

static void verify_device(const device *found, void *state) {
    verification *tally = state;
    if (found->context) {
        if (gives_known_digests(found))
            tally->passed++;
        else
            tally->failed++;
        return;
    }
    /* --require=cpu needs no test: the portable instruction set is always there, and no CPU has all
     * the others. */
    const bool required = found->backend != ISODROP_CPU && tally->required >> found->backend & 1;
    const bool failed = required || found->status != ISODROP_ERROR_UNAVAILABLE;
    print_device(found, failed ? "FAILED" : "missing", isodrop_last_error());
    tally->failed += failed;
}

/* The bit of the first backend in a list. */
static unsigned parse_backend(const char *list) {
    const size_t length = strcspn(list, ",");
    for (isodrop_backend backend = ISODROP_CPU; backend <= ISODROP_HIP; backend++) {
        const char *name = isodrop_backend_name(backend);
        if (length == strlen(name) && strncmp(list, name, length) == 0)
            return 1U << backend;
    }
    exit(complain(EXIT_USAGE, "verify: --require: '%.*s' is not cpu, cuda or hip", (int)length,
                  list));
}

int verify_command(int argc, char **argv) {
    static const struct option options[] = {{"require", required_argument, NULL, 'r'},
                                            LAST_OPTIONS};
    verification tally = {0};
    while (next_option(argc, argv, options)) {
        tally.required |= parse_backend(optarg);
        for (const char *comma = optarg; (comma = strchr(comma, ','));)
            tally.required |= parse_backend(++comma);
    }
    visit_devices(verify_device, &tally);
    printf("\nverify: %d passed, %d failed\n", tally.passed, tally.failed);
    return tally.failed == 0 && tally.passed > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
