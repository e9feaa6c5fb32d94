/* Finds an OpenMP runtime when the CPU backend first wants threads.
 *
 * The library is not linked to one, because loading a second runtime harms a program. Under
 * OMP_PROC_BIND the second one binds the main thread to one core, and it cannot tell when it is
 * called from a parallel region of the first. So the program's runtime is used if there is one, and
 * only otherwise is one loaded. */
#include "config.h"

#include "openmp.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Guards `known`, and every scan of the loaded libraries: a fork in the middle of a scan would
 * leave the child's loader locked. It is never held across dlopen or dlsym. Those take the loader's
 * lock, under which another library's constructor may call isodrop, and that would deadlock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void lock_across_forks(void) {
    pthread_atfork(lock, unlock, unlock);
}

static bool is_complete(const openmp *runtime) {
    return runtime->parallel && runtime->team_size && runtime->thread_number;
}

/* Takes all the functions from one library, since another runtime's thread numbers would divide the
 * work wrongly. The library is never closed. */
static bool take_from(const char *name, int mode, openmp *runtime) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL | mode);
    if (!library) {
        (void)dlerror(); /* clears the error, which the program would otherwise see */
        return false;
    }
    *(void **)&runtime->parallel = dlsym(library, "GOMP_parallel");
    *(void **)&runtime->team_size = dlsym(library, "omp_get_num_threads");
    *(void **)&runtime->thread_number = dlsym(library, "omp_get_thread_num");
    *(void **)&runtime->max_threads = dlsym(library, "omp_get_max_threads");
    *(void **)&runtime->pause = dlsym(library, "omp_pause_resource_all");
    runtime->survives_fork = dlsym(library, "__kmpc_fork_call") != NULL;
    (void)dlerror();
    return is_complete(runtime);
}

/* The runtime that the program's own regions call. */
static bool take_global(openmp *runtime) {
    Dl_info owner;
    const void *parallel = dlsym(RTLD_DEFAULT, "GOMP_parallel");
    (void)dlerror();
    return parallel && dladdr(parallel, &owner) && take_from(owner.dli_fname, RTLD_NOLOAD, runtime);
}

#ifdef __linux__

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

static const char *const usual_names[] = {"libgomp.so.1", "libomp.so.5", "libomp.so",
                                          "libiomp5.so"};

/* Weak, so that they bring no runtime into a program. They find one that is linked statically. */
__attribute__((weak)) void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned);
__attribute__((weak)) int omp_get_num_threads(void);
__attribute__((weak)) int omp_get_thread_num(void);
__attribute__((weak)) int omp_get_max_threads(void);
__attribute__((weak)) int omp_pause_resource_all(int);

static bool take_linked(openmp *runtime) {
    *runtime = (openmp){GOMP_parallel,       omp_get_num_threads,    omp_get_thread_num,
                        omp_get_max_threads, omp_pause_resource_all, false};
    return is_complete(runtime);
}

typedef struct scan {
    int skip; /* how many runtimes to pass over */
    char path[PATH_MAX];
} scan;

/* Python's wheels rename their copies, as in libgomp-a34b3233.so.1. */
static int note_runtime(struct dl_phdr_info *object, size_t size, void *data) {
    scan *scan = data;
    const char *slash = strrchr(object->dlpi_name, '/');
    const char *name = slash ? slash + 1 : object->dlpi_name;
    (void)size;
    const bool named =
        !strncmp(name, "libgomp", 7) || !strncmp(name, "libomp", 6) || !strncmp(name, "libiomp", 7);
    if (!named || scan->skip-- > 0)
        return 0;
    (void)snprintf(scan->path, sizeof scan->path, "%s", object->dlpi_name);
    return 1;
}

/* Finds a runtime that came with a library opened RTLD_LOCAL, as Python opens its extensions. Each
 * candidate is opened only after the scan, since the scan holds a lock of the loader. */
static bool take_local(const openmp *unwanted, openmp *runtime) {
    for (int passed = 0;; passed++) {
        scan scan = {.skip = passed};
        lock();
        const bool found = dl_iterate_phdr(note_runtime, &scan);
        unlock();
        if (!found)
            return false;
        if (take_from(scan.path, RTLD_NOLOAD, runtime) && runtime->parallel != unwanted->parallel)
            return true;
    }
}

static int note_loads(struct dl_phdr_info *object, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = object->dlpi_adds;
    return 1;
}

/* Changes whenever the process loads a library. Never 0. */
static unsigned long long libraries_loaded(void) {
    unsigned long long loads = 0;
    dl_iterate_phdr(note_loads, &loads);
    return loads + 1;
}

/* A program linked with -static cannot safely load a library that starts threads. In such a program
 * AT_BASE is 0. It is also 0 in a dynamic program that was started as `ld.so program`, but there
 * dladdr can find this library. */
static bool can_load_libraries(void) {
    Dl_info self;
    return getauxval(AT_BASE) || dladdr(usual_names, &self);
}

/* Whether the process came from a fork with no exec since: the kernel's PF_FORKNOEXEC, in the
 * seventh field after the name. */
static bool born_of_fork(void) {
    char text[256] = "";
    const int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const char *field = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(file);
    for (int i = 0; i < 7 && field; i++)
        field = strchr(field + 1, ' ');
    return field && strtoul(field, NULL, 10) & 0x40;
}

#else /* macOS: libraries are global, and the runtime is LLVM's, which survives a fork. */

static const char *const usual_names[] = {"libomp.dylib"};

static bool take_linked(openmp *runtime) {
    (void)runtime;
    return false;
}
static bool take_local(const openmp *unwanted, openmp *runtime) {
    (void)unwanted, (void)runtime;
    return false;
}
static unsigned long long libraries_loaded(void) {
    return 1;
}
static bool can_load_libraries(void) {
    return true;
}
static bool born_of_fork(void) {
    return false;
}

#endif

static bool take_shared(const openmp *own, openmp *runtime) {
    return (take_global(runtime) && runtime->parallel != own->parallel) || take_linked(runtime) ||
           take_local(own, runtime);
}

static bool load_own(openmp *runtime) {
    for (size_t i = 0; i < sizeof usual_names / sizeof *usual_names && can_load_libraries(); i++)
        if (take_from(usual_names[i], 0, runtime))
            return true;
    return false;
}

/* What the searches have found. */
static struct finding {
    /* The program's runtime, and one that this file has loaded. In each, `parallel` is NULL until
     * it is found. */
    openmp shared, own;
    bool inherited;              /* `shared` may wait for threads that were lost in a fork */
    unsigned long long searched; /* libraries_loaded() at the latest search; 0 before the first */
} known;

static void search(struct finding *found) {
    openmp runtime;
    if (take_shared(&found->own, &runtime)) {
        found->shared = runtime;
        /* A runtime that an earlier search did not find was loaded after any fork, so it has lost
         * no threads. */
        found->inherited = !found->searched && !runtime.survives_fork && born_of_fork();
    } else if (!found->searched && load_own(&runtime)) {
        found->own = runtime;
    }
}

/* A program may load its runtime late, as Python does with `import torch`. So until the program's
 * own runtime is found, the search is repeated whenever a new library has been loaded. */
bool isodrop_find_openmp(openmp *runtime) {
    lock();
    struct finding found = known;
    const unsigned long long before = found.searched;
    const unsigned long long loads = found.shared.parallel ? before : libraries_loaded();
    unlock();

    if (loads != before) {
        search(&found);
        found.searched = loads;
        lock();
        if (known.searched == before) /* else another thread has searched meanwhile */
            known = found;
        found = known;
        unlock();
    }
    *runtime = found.shared.parallel ? found.shared : found.own;
    return runtime->parallel && !found.inherited;
}
