/* Divides a plan among OpenMP's threads, and keeps them from harming the program.
 *
 * The program uses the same worker threads, and a new worker inherits the float mode of the thread
 * that opens the region. So the region is opened in the program's float mode, and each thread
 * switches to the library's mode only for its part of the walk. */
#include "config.h"

#include "../core/float_mode.h"
#include "openmp.h"
#include "team.h"

#include <pthread.h>

static void walk_part(cpu_walk *walk, const plan *plan, uint64_t part, uint64_t parts) {
    float_mode programs;
    float_mode_enter(&programs);
    walk(plan, part, parts);
    float_mode_leave(&programs);
}

#ifdef USE_OPENMP

enum {
    GRAIN = 16384,       /* the fewest elements that pay for waking a thread */
    MOST_THREADS = 1024, /* a runtime ends the process when it cannot start a thread */
    PAUSE_SOFT = 1       /* omp_pause_soft */
};

/* ---- Forks ----
 *
 * libgomp keeps a pool of workers for each thread that has opened a region. Those workers do not
 * exist in a forked child, whose next region would wait for them for ever. So before a thread
 * forks, isodrop ends any pool that it has used on that thread. The next region, in the parent or
 * the child, starts a new pool. */

static _Thread_local int (*end_pool)(int kind); /* NULL: this thread has none to end */
static bool forked;

static void before_fork(void) {
    if (end_pool)
        (void)end_pool(PAUSE_SOFT);
    end_pool = NULL;
}

/* A child stays on one thread, since it may also have inherited a pool that only the program has
 * used. */
static void in_child(void) {
    forked = true;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, NULL, in_child);
}

static void note_pool(const openmp *runtime) {
    int (*const end)(int) = runtime->survives_fork ? NULL : runtime->pause;
    if (end_pool && end_pool != end) /* the program has since loaded a runtime of its own */
        (void)end_pool(PAUSE_SOFT);
    end_pool = end;
}

/* ---- Regions ---- */

typedef struct job {
    openmp runtime;
    cpu_walk *walk;
    const plan *plan;
    bool had_workers;
} job;

static void work(void *data) {
    job *job = data;
    const uint64_t team = (uint64_t)job->runtime.team_size(); /* 1 inside the caller's region */
    const uint64_t most_parts = job->plan->count / GRAIN;
    const uint64_t parts = team < most_parts ? team : most_parts;
    const uint64_t part = (uint64_t)job->runtime.thread_number();
    if (part == 0)
        job->had_workers = team > 1;
    if (part < parts)
        walk_part(job->walk, job->plan, part, parts);
}

/* False if the plan is better left to the calling thread. */
static bool walk_in_region(cpu_walk *walk, const plan *plan, int threads) {
    if (plan->count / GRAIN < 2 || threads == 1 || forked)
        return false;
    job job = {.walk = walk, .plan = plan};
    if (!isodrop_find_openmp(&job.runtime))
        return false;
    if (threads == 0 && job.runtime.max_threads)
        threads = job.runtime.max_threads();
    if (threads == 1)
        return false;
    /* Ask for the full team even if there are fewer parts. libgomp would end the threads that a
     * smaller team leaves out. */
    job.runtime.parallel(work, &job, threads < MOST_THREADS ? (unsigned)threads : MOST_THREADS, 0);
    if (job.had_workers)
        note_pool(&job.runtime);
    return true;
}

#else

static bool walk_in_region(cpu_walk *walk, const plan *plan, int threads) {
    (void)walk, (void)plan, (void)threads;
    return false;
}

#endif

void isodrop_walk_in_team(cpu_walk *walk, const plan *plan, int threads) {
    if (!walk_in_region(walk, plan, threads))
        walk_part(walk, plan, 0, 1);
}
