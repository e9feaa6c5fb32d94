/* A backend that only notes the choice of src/gpu/choice.h. */
#include "config.h"

#include "recorder.h"

#include "../../calls/call.h"
#include "../../src/core/core.h"
#include "../../src/gpu/choice.h"

#include <stdio.h>
#include <string.h>

#define NAME_OF(name, ...) #name,
static const char *const operation_names[] = {OPERATION_TABLE(NAME_OF)};
static const char *const walk_names[] = {
    [WALK_DENSE] = "dense", [WALK_ROWS] = "rows",       [WALK_STAGED] = "staged",
    [WALK_TILES] = "tiles", [WALK_COLUMNS] = "columns", [WALK_GENERAL] = "general"};
enum {
    OPERATIONS = sizeof operation_names / sizeof operation_names[0],
    WALKS = sizeof walk_names / sizeof walk_names[0],
    TYPES = ISODROP_BIT + 1
};

/* By the types of the lead operand and of x. */
static bool reached[OPERATIONS][TYPES][TYPES][WALKS];
static gpu_walk latest;

static isodrop_status record(const target *where, const plan *plan, failure *why) {
    (void)where;
    (void)why;
    if (is_sampler(operations[plan->op])) /* one kernel serves all layouts */
        return ISODROP_OK;
    latest = choose_walk(plan, UINT32_MAX);
    reached[plan->op][plan->dtypes[plan_lead(plan)]][plan_x_type(plan)][latest] = true;
    return ISODROP_OK;
}

isodrop_context *recorder(void) {
    static const backend recording = {.abi = BACKEND_ABI, .run = record};
    static isodrop_context context = {.kind = ISODROP_CUDA, .backend = &recording};
    return &context;
}

const char *recorded_walk(void) {
    return walk_names[latest];
}

static int walks_missed(int op, int lead, int x) {
    int missed = 0;
    for (gpu_walk walk = 0; walk < (gpu_walk)WALKS; walk++)
        if (has_walk(operations[op], lead, walk) && !reached[op][lead][x][walk]) {
            fprintf(stderr, "not reached: %s, %s from %s, %s\n", operation_names[op],
                    type_name(lead), type_name(x), walk_names[walk]);
            missed++;
        }
    return missed;
}

int kernels_missed(void) {
    int missed = 0;
    for (int op = 0; op < OPERATIONS; op++)
        for (int lead = 0; lead < TYPES; lead++)
            for (int x = 0; x < TYPES && operations[op].types >> lead & 1; x++)
                if (paired_types(operations[op].x, lead) >> x & 1)
                    missed += walks_missed(op, lead, x);
    memset(reached, 0, sizeof reached);
    return missed;
}
