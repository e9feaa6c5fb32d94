#include "config.h"

#include "footprint.h"
#include "row.h"

#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { STACK_BYTES = 1 << 21, PAINT = 0xa5, WARM_UP_ELEMENTS = 1 << 16 };

typedef struct probe {
    const job *job;
    const unsigned char *stack_top;
    bool ok;
    atomic_bool watched, done;
} probe;

static size_t heap_in_use(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void *run_probe(void *argument) {
    probe *p = argument;
    p->stack_top = __builtin_frame_address(0);
    while (!p->watched)
        sched_yield();
    p->ok = job_isodrop(p->job);
    p->done = true;
    return NULL;
}

/* The call runs in another thread, on a stack filled with PAINT, which shows how deep it went.
 * Meanwhile this thread watches the heap. */
static bool host_footprint(job *j, double *bytes) {
    static _Alignas(4096) unsigned char stack[STACK_BYTES];
    memset(stack, PAINT, sizeof stack);
    job_advance(j);
    probe p = {.job = j};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setstack(&attributes, stack, sizeof stack);
    error = error ? error : pthread_create(&thread, &attributes, run_probe, &p);
    pthread_attr_destroy(&attributes);
    if (error)
        return fail("cannot start a thread: %s", strerror(error));

    const size_t before = heap_in_use();
    size_t peak = before;
    p.watched = true;
    for (bool last = false; !last; sched_yield()) {
        last = p.done;
        const size_t now = heap_in_use();
        peak = now > peak ? now : peak;
    }
    pthread_join(thread, NULL);
    const unsigned char *deepest = stack;
    while (deepest < p.stack_top && *deepest == PAINT)
        deepest++;
    *bytes = (double)(p.stack_top - deepest) + (double)(peak - before);
    return p.ok;
}

static bool run_and_wait(job *j) {
    job_advance(j);
    return job_isodrop(j) && succeeded(isodrop_synchronize(j->on->context));
}

/* A small call comes first, since the driver loads a kernel's code into memory on its first use. */
static bool device_footprint(job *j, double *bytes) {
    job small;
    size_t before = 0, during = 0, after = 0;
    if (!job_prepare(&small, j->on, j->what, job_out(j)->dtype, WARM_UP_ELEMENTS, false) ||
        !run_and_wait(&small) || !j->on->free_memory(&before))
        return false;
    job_advance(j);
    if (!job_isodrop(j) || !j->on->free_memory(&during) || !run_and_wait(j) ||
        !j->on->free_memory(&after))
        return false;
    *bytes = (double)before - fmin((double)during, (double)after);
    return true;
}

static bool largest_footprint(machine *on, int type, int64_t elements, double *most) {
    for (const bench_case *what = cases; what->task; what++) {
        job j;
        double bytes = 0;
        if (form_has_type(&what->task->form, type) &&
            !(job_prepare(&j, on, what, type, elements, false) &&
              (on->free_memory ? device_footprint : host_footprint)(&j, &bytes)))
            return false;
        *most = fmax(*most, bytes);
    }
    return true;
}

void footprint_rows(machine *on, int64_t elements) {
    for (int type = ISODROP_F32; type <= ISODROP_BF16; type++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "%s/all/%s/memory", on->name, type_name(type));
        if (!row_runs(on, name))
            continue;
        double bytes = 0;
        if (largest_footprint(on, type, elements, &bytes))
            report_result((result){name, elements, 0, NAN, NAN, bytes / 1024});
        else
            report_failure(name, failure_reason());
    }
}
