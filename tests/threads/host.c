/* A program that hosts the library: `host SCENE [RUNTIME]` exits with 0 if the scene goes as it
 * should. It is built with and without OpenMP, and scenes.sh runs each scene in a new process,
 * since they concern what happens first. RUNTIME names an OpenMP runtime for dlopen. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <isodrop/isodrop.h>
#include <isodrop/philox.h>

#include <dirent.h>
#include <dlfcn.h>
#include <fenv.h>
#include <float.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)

/* scenes.sh sets OMP_NUM_THREADS to TEAM. */
enum { TEAM = 3, COUNT = 150000, SKIPPED = 77 };

static void require(bool holds, const char *condition, int line) {
    if (!holds) {
        fprintf(stderr, "host.c:%d: not so: %s\n", line, condition);
        _exit(EXIT_FAILURE);
    }
}

#ifdef LIBRARY /* this build does not link the library, but opens that file at the first call */
static void *library_function(const char *name) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library);
    return dlsym(library, name);
}
#define CALL(function) ((__typeof__(function) *)library_function(#function))
#else
#define CALL(function) function
#endif

/* Compares with philox.h, which needs neither the library nor threads. */
static void draw(int64_t count) {
    uint32_t *words = calloc((size_t)count, sizeof *words);
    const isodrop_draw at = isodrop_at(1, 2, 3);
    const isodrop_tensor out = CALL(isodrop_vector)(words, ISODROP_U32, count);
    isodrop_context *context = NULL;
    REQUIRE(CALL(isodrop_open)(ISODROP_CPU, 0, &context) == ISODROP_OK);
    REQUIRE(CALL(isodrop_bits)(context, &at, &out) == ISODROP_OK);
    for (int64_t i = 0; i < count; i += 97)
        REQUIRE(words[i] == isodrop_word(at.key, (uint64_t)i, 0));
    CALL(isodrop_close)(context);
    free(words);
}

static int threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    REQUIRE(tasks);
    for (const struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* A thread that has been joined stays listed for a moment. */
static bool threads_come_to(int count) {
    while (threads() > count)
        usleep(1000);
    return threads() == count;
}

static int count_runtime(struct dl_phdr_info *object, size_t size, void *count) {
    (void)size;
    *(int *)count += strstr(object->dlpi_name, "omp.so") || strstr(object->dlpi_name, "omp-");
    return 0;
}

static int runtimes(void) {
    int count = 0;
    dl_iterate_phdr(count_runtime, &count);
    return count;
}

static void in_a_child(void (*scene)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        scene();
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* ---- The program's own regions: compiled, or in a runtime that it opens as Python would ---- */

static const char *runtime_name;

#ifdef _OPENMP
static void load_runtime(void) {}

static void region(void (*work)(void *), void *data) {
#pragma omp parallel
    work(data);
}
#else
static void (*parallel)(void (*work)(void *), void *data, unsigned threads, unsigned flags);

static void load_runtime(void) {
    void *runtime = dlopen(runtime_name, RTLD_NOW | RTLD_LOCAL);
    if (!runtime)
        _exit(SKIPPED);
    *(void **)&parallel = dlsym(runtime, "GOMP_parallel");
}

static void region(void (*work)(void *), void *data) {
    load_runtime();
    parallel(work, data, 0, 0);
}
#endif

static void count_member(void *members) {
    ++*(atomic_int *)members;
}

static void whole_team_runs(void) {
    atomic_int members = 0;
    region(count_member, &members);
    REQUIRE(members == TEAM);
}

/* ---- Scenes ---- */

static void no_runtime_until_threads(void) {
    REQUIRE(runtimes() == 0);
    (void)CALL(isodrop_device_count)(ISODROP_CUDA);
    draw(1000);
    REQUIRE(runtimes() == 0 && threads() == 1);
    draw(COUNT);
    REQUIRE(runtimes() == 1 && threads() == TEAM);
}

static void has_threads(void) {
    draw(COUNT);
    REQUIRE(threads() == TEAM);
}

static void shares_the_runtime(void) {
    whole_team_runs();
    const int before = runtimes();
    draw(COUNT);
    REQUIRE(runtimes() == before && threads() == TEAM);
}

static void moves_to_a_later_runtime(void) {
    draw(COUNT);
    whole_team_runs();
    draw(COUNT);
    REQUIRE(threads_come_to(TEAM));
}

static void draw_in_region(void *data) {
    (void)data;
    draw(COUNT);
    REQUIRE(threads() == TEAM);
}

static void nested_call_adds_no_threads(void) {
    region(draw_in_region, NULL);
}

/* Under OMP_PROC_BIND, each member has a processor of its own while there are enough. */
static void note_processor(void *processors) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    cpu_set_t mine, *all = processors;
    REQUIRE(sched_getaffinity(0, sizeof mine, &mine) == 0);
    pthread_mutex_lock(&lock);
    CPU_OR(all, all, &mine);
    pthread_mutex_unlock(&lock);
}

static void threads_stay_spread(void) {
    cpu_set_t used, allowed;
    REQUIRE(sched_getaffinity(getppid(), sizeof allowed, &allowed) == 0);
    if (CPU_COUNT(&allowed) < 2)
        _exit(SKIPPED);
    CPU_ZERO(&used);
    draw(COUNT);
    region(note_processor, &used);
    REQUIRE(CPU_COUNT(&used) > 1);
}

static void require_programs_mode(void *data) {
    (void)data;
    volatile float one = 1, tiny = FLT_MIN;
    REQUIRE(one + tiny > one);
#if defined(__x86_64__) || defined(__aarch64__)
    REQUIRE(tiny / 2 == 0);
#endif
}

static void workers_inherit_float_modes(void) {
    load_runtime();
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8000);
#elif defined(__aarch64__)
    __asm__ volatile("mrs x0, fpcr\n\torr x0, x0, #0x1000000\n\tmsr fpcr, x0" : : : "x0");
#endif
    draw(COUNT);
    region(require_programs_mode, NULL);
}

static void draw_alone(void) {
    draw(COUNT);
    REQUIRE(threads() == 1);
}

static void draw_and_open_a_region(void) {
    in_a_child(draw_alone);
    draw_alone();
    whole_team_runs();
}

static void child_opens_a_region(void) {
    load_runtime();
    for (int round = 0; round < 2; round++) {
        draw(COUNT);
        in_a_child(draw_and_open_a_region);
    }
    whole_team_runs();
}

static void child_draws(void) {
    whole_team_runs();
    in_a_child(draw_alone);
}

static void *keep_drawing(void *stop) {
    while (!*(atomic_bool *)stop)
        draw(COUNT);
    return NULL;
}

static void forks_while_another_thread_draws(void) {
    atomic_bool stop = false;
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, keep_drawing, &stop) == 0);
    for (int round = 0; round < 10; round++)
        in_a_child(draw_alone);
    stop = true;
    REQUIRE(pthread_join(other, NULL) == 0);
}

#ifdef LIBRARY
static void large_draw(void) {
    draw(COUNT);
}

static void child_loads_the_library(void) {
    whole_team_runs();
    in_a_child(large_draw);
}

static void child_of_a_serial_parent_has_threads(void) {
    in_a_child(has_threads);
}
#endif

int main(int argc, char **argv) {
#define SCENE(name)                                                                                \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
        SCENE(no_runtime_until_threads),
        SCENE(has_threads),
        SCENE(shares_the_runtime),
        SCENE(moves_to_a_later_runtime),
        SCENE(nested_call_adds_no_threads),
        SCENE(threads_stay_spread),
        SCENE(workers_inherit_float_modes),
        SCENE(child_opens_a_region),
        SCENE(child_draws),
        SCENE(forks_while_another_thread_draws),
#ifdef LIBRARY
        SCENE(child_loads_the_library),
        SCENE(child_of_a_serial_parent_has_threads),
#endif
    };
    alarm(120);
    runtime_name = argc > 2 ? argv[2] : "libgomp.so.1";
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].run();
            return EXIT_SUCCESS;
        }
    fputs("usage: host SCENE [RUNTIME]\n", stderr);
    return 2;
}
