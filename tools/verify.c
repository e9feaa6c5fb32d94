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

static isodrop_status invoke(isodrop_context *context, const verify_case *c,
                             const isodrop_draw *draw, const isodrop_tensor *const t[OPERANDS]) {
    const operation *op = c->operation;
    switch (op->function) {
    case CALL_BITS:
        return isodrop_bits(context, draw, t[OUT]);
    case CALL_UNIFORM:
        return isodrop_uniform(context, draw, op->lo, op->hi, t[OUT]);
    case CALL_UNIFORM_INT:
        return isodrop_uniform_int(context, draw, (int64_t)op->lo, (int64_t)op->hi, t[OUT]);
    case CALL_MASK:
        return isodrop_mask(context, draw, c->p, t[OUT]);
    case CALL_FILL:
        return isodrop_fill(context, op->lo, t[OUT]);
    case CALL_THRESHOLD:
        return isodrop_threshold(context, c->threshold, op->lo, op->hi, t[X], t[OUT]);
    case CALL_TRAIN:
        return isodrop_dropout_train(context, draw, c->p, op->flags, t[X], t[OUT], t[MASK]);
    case CALL_TEST:
        return isodrop_dropout_test(context, c->p, op->flags, t[X], t[OUT]);
    case CALL_BACKWARD:
        return isodrop_dropout_backward(context, draw, c->p, op->flags, t[X], t[OUT]);
    case CALL_BACKWARD_MASKED:
        return isodrop_dropout_backward_masked(context, c->p, op->flags, t[MASK], t[X], t[OUT]);
    case CALL_BIAS_DROPOUT_ADD:
        return isodrop_bias_dropout_add(context, draw, c->p, op->flags, t[X], t[BIAS], t[RESIDUAL],
                                        t[OUT], t[MASK]);
    }
    return ISODROP_ERROR_ARGUMENT;
}

/* `memory` is the case's block, on the context's device. */
static isodrop_status run_in(isodrop_context *context, const verify_case *c, void *memory) {
    isodrop_tensor tensors[OPERANDS];
    const isodrop_tensor *given[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        tensors[i] = c->tensor[i];
        tensors[i].data = (char *)memory + c->start[i];
        given[i] = tensors[i].dtype ? &tensors[i] : NULL;
    }
    isodrop_draw draw = c->draw;
    if (c->device_key) {
        device_keys *keys = memory;
        draw.device_key = &keys->saved;
        const isodrop_status status =
            isodrop_advance(context, &keys->generator, ADVANCE, &keys->saved);
        if (status != ISODROP_OK)
            return status;
    }
    return invoke(context, c, &draw, given);
}

static const char *run_on_device(const verify_case *c, unsigned char *block, void *context) {
    static char error[400]; /* kept, since freeing may fail too and replace it */
    void *memory = NULL;
    const bool ran = isodrop_alloc(context, c->bytes, &memory) == ISODROP_OK &&
                     isodrop_upload(context, memory, block, c->bytes) == ISODROP_OK &&
                     run_in(context, c, memory) == ISODROP_OK &&
                     isodrop_download(context, block, memory, c->bytes) == ISODROP_OK;
    snprintf(error, sizeof error, "%s", isodrop_last_error());
    isodrop_free(context, memory);
    return ran ? NULL : error;
}

static bool differs(const outcome *result, int i) {
    return result->digests[i] != known_at(i)->digest;
}

static void print_differences(const outcome *result, const char *heading, int first, int count) {
    printf("    %s:", heading);
    const char *separator = " ";
    for (int i = first; i < first + count; i++) {
        if (differs(result, i)) {
            printf("%s%s", separator, known_at(i)->name);
            separator = ", ";
        }
    }
    printf("\n");
}

static bool gives_known_digests(const device *tested) {
    const outcome result = run_cases(run_on_device, tested->context);
    if (result.error[0] != '\0') {
        print_device(tested, "FAILED", result.error);
        return false;
    }
    bool same = true;
    for (int i = 0; i < DIGESTS; i++)
        same = same && !differs(&result, i);

    char detail[320];
    snprintf(detail, sizeof detail, "%s, %d cases%s", isodrop_device_name(tested->context),
             result.cases, same ? "" : "; the digests differ for");
    print_device(tested, same ? "ok" : "FAILED", detail);
    if (!same) {
        print_differences(&result, "operations", 0, OPERATIONS);
        print_differences(&result, "types", OPERATIONS, TYPES);
        print_differences(&result, "walks", OPERATIONS + TYPES, WALKS);
    }
    return same;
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
    /* No CPU has every instruction set, and the portable one is always there. */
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
