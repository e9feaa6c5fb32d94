#include "suites.h"
#include "footprint.h"
#include "row.h"

enum { SWEEP_FROM = 12, SWEEP_BEYOND = 2, SWEEP_MAX_RUNS = 64 };

static int64_t power_of_two(int exponent) {
    return (int64_t)1 << exponent;
}

/* Steps through every type of every case. Start with both `what` and `type` 0. */
static bool next_case(row *r) {
    for (r->what = r->what ? r->what : cases; r->what->task; r->what++, r->type = 0)
        while (++r->type <= ISODROP_BIT)
            if (form_has_type(&r->what->task->form, r->type))
                return true;
    return false;
}

static void time_float_types(row r) {
    for (r.type = ISODROP_F32; r.type <= ISODROP_BF16; r.type++)
        row_time(&r);
}

static void small_calls(machine *gpu, scale by) {
    static const struct {
        const char *variant;
        clock_kind clock;
        int runs;
    } kinds[] = {{"small-host", HOST_TIME, 128},
                 {"small-stream", STREAM_TIME, 512},
                 {"small-graph", GRAPH_TIME, 256}};
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        const rules how = {kinds[i].clock, kinds[i].runs, 0.004 * by.effort};
        time_float_types((row){gpu, dense_train, 0, 4096, kinds[i].variant, true, how});
    }
}

static void size_sweep(machine *gpu, scale by) {
    for (int type = ISODROP_F32; type <= ISODROP_BF16; type++)
        for (int size = SWEEP_FROM; size <= by.size + SWEEP_BEYOND; size++) {
            char variant[24];
            snprintf(variant, sizeof variant, "sweep-%d", size);
            /* No more runs than there are slots, or the later ones would hit the cache. */
            const int64_t slots = (int64_t)gpu->rotation_bytes / (type_bits(type) / 4) >> size;
            const int runs = slots < 1 ? 1 : slots < SWEEP_MAX_RUNS ? (int)slots : SWEEP_MAX_RUNS;
            const rules how = {COLD_GRAPH_TIME, runs, 0.0006 * by.effort};
            row_time(&(row){gpu, dense_train, type, power_of_two(size), variant, false, how});
        }
}

void gpu_suite(machine *gpu, scale by) {
    row r = {
        .on = gpu, .elements = power_of_two(by.size), .how = {STREAM_TIME, 1, 0.005 * by.effort}};
    while (next_case(&r))
        row_time(&r);
    small_calls(gpu, by);
    footprint_rows(gpu, power_of_two(by.size - 4));
    size_sweep(gpu, by);
}

static const target *target_of_row(const row *r) {
    char name[NAME_SIZE];
    row_name(r, name);
    return target_of(name);
}

/* A CPU takes long over a large tensor, so rows with no target leave out two of the types. */
static bool is_common(int type) {
    return type != ISODROP_F64 && type != ISODROP_F16;
}

static void all_cores(machine *cpu, scale by) {
    row r = {.on = cpu};
    while (next_case(&r)) {
        const target *aim = target_of_row(&r);
        const bool full_size = aim && aim->measure == SHARE_OF_LIMIT;
        r.elements = power_of_two(by.size - (full_size ? 0 : aim ? 2 : 3));
        r.how = (rules){STREAM_TIME, 1, (full_size ? 0.1 : 0.01) * by.effort};
        if (aim || is_common(r.type))
            row_time(&r);
    }
    const rules how = {STREAM_TIME, 2048, 0.005 * by.effort};
    time_float_types((row){cpu, dense_train, 0, 64, "small", true, how});
    time_float_types((row){cpu, dense_uniform, 0, 64, "small", true, how});
}

static void one_core(machine *cpu, scale by) {
    const rules how = {STREAM_TIME, 8, 0.008 * by.effort};
    time_float_types((row){cpu, dense_train, 0, 1 << 16, "in-cache", true, how});
    time_float_types((row){cpu, dense_uniform, 0, 1 << 16, "in-cache", true, how});
    time_float_types((row){cpu, dense_normal, 0, 1 << 16, "in-cache", true, how});
    row_time(&(row){cpu, dense_uniform, ISODROP_F32, 1 << 16, "beside-mkl", true, how});
    row_time(&(row){cpu, dense_normal, ISODROP_F32, 1 << 16, "beside-mkl", true, how});
    row r = {
        .on = cpu, .elements = power_of_two(by.size - 6), .how = {STREAM_TIME, 1, how.seconds}};
    while (next_case(&r))
        if (target_of_row(&r) || r.what == dense_train || r.what == dense_uniform)
            row_time(&r);
    footprint_rows(cpu, power_of_two(by.size - 8));
}

void cpu_suite(machine *cpu, scale by) {
    all_cores(cpu, by);
    cpu->name = "cpu1";
    cpu->threads = 1;
    isodrop_set_threads(cpu->context, 1);
    one_core(cpu, by);
}
