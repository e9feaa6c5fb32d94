/* Loads the GPU backends. Each is loaded at most once, and never unloaded. */
#include "config.h"

#include "core.h"
#ifdef HIP_RUNTIME
#include "../hip/runtimes.h"
#endif

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNAVAILABLE(why, ...) FAIL(why, ISODROP_ERROR_UNAVAILABLE, __VA_ARGS__)

typedef struct module {
    const char *name;
    bool built;
    const backend *table;
    failure why; /* why the module did not load, if `table` is NULL */
} module;

static module cuda = {.name = "cuda",
#ifdef HAVE_CUDA
                      .built = true
#endif
};

static module hip = {.name = "hip",
#ifdef HAVE_HIP
                     .built = true
#endif
};

/* NULL in the static library, where dladdr would only repeat argv[0]. */
static const char *library_folder;

#ifdef PIC
/* Runs when the library is loaded, because the loader may know it by a relative path, which a later
 * chdir would break. */
__attribute__((constructor)) static void find_library_folder(void) {
    static char path[PATH_MAX];
    Dl_info self;
    if (dladdr(&library_folder, &self) && realpath(self.dli_fname, path))
        library_folder = dirname(path);
}
#endif

/* The folder of an installed library's modules, relative to the library's own folder. */
#define RELEASE_FOLDER "/" PACKAGE "-" PACKAGE_VERSION

static bool find_in(const char *folder, const char *subfolder, const module *module,
                    char path[PATH_MAX]) {
    char given[PATH_MAX];
    return folder &&
           snprintf(given, sizeof given, "%s%s/isodrop-%s.so", folder, subfolder, module->name) <
               PATH_MAX &&
           realpath(given, path);
}

/* Whoever starts a set-user-ID program must not choose the code that it loads. */
static const char *trusted_variable(const char *name) {
#ifdef __APPLE__
    return issetugid() ? NULL : getenv(name);
#else
    return secure_getenv(name);
#endif
}

static isodrop_status find(const module *module, char path[PATH_MAX], failure *why) {
    const char *override = trusted_variable("ISODROP_MODULE_DIR");
    if (override && *override)
        return find_in(override, "", module, path)
                   ? ISODROP_OK
                   : UNAVAILABLE(why,
                                 "%s: module isodrop-%s.so is missing from %s (ISODROP_MODULE_DIR)",
                                 module->name, module->name, override);
    /* In a build folder and in a Python wheel, the modules lie beside the library. */
    if (find_in(library_folder, RELEASE_FOLDER, module, path) ||
        find_in(library_folder, "", module, path) || find_in(MODULE_DIR, "", module, path))
        return ISODROP_OK;
    return UNAVAILABLE(why, "%s: module isodrop-%s.so is missing from %s%s%s", module->name,
                       module->name, library_folder ? library_folder : "",
                       library_folder ? RELEASE_FOLDER ", its parent and " : "", MODULE_DIR);
}

/* If the process holds a HIP runtime with the soname that the module needs, the module shares it.
 * If it holds one with another soname, loading the module would bring in a second runtime, to which
 * the application's streams and pointers mean nothing. */
static isodrop_status check_one_runtime(const module *module, failure *why) {
#ifdef HIP_RUNTIME
    if (module != &hip || dlopen(HIP_RUNTIME, RTLD_LAZY | RTLD_NOLOAD))
        return ISODROP_OK;
    const hip_runtimes others = loaded_hip_runtimes();
    if (others.count > 0)
        return UNAVAILABLE(
            why,
            "hip: the process holds another HIP runtime (%s) than the module's (%s); "
            "build isodrop against that one",
            others.paths[0], HIP_RUNTIME);
#endif
    (void)module, (void)why;
    return ISODROP_OK;
}

static isodrop_status load(module *module, failure *why) {
    char path[PATH_MAX];
    if (!module->built)
        return UNAVAILABLE(why, "%s: not built; configure isodrop --with-%s", module->name,
                           module->name);
    TRY(find(module, path, why));
    TRY(check_one_runtime(module, why));
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const backend *table = handle ? dlsym(handle, "isodrop_module") : NULL;
    if (!table)
        return UNAVAILABLE(why, "%s: the module does not load: %s", module->name, dlerror());
    if (table->abi != BACKEND_ABI)
        return UNAVAILABLE(why, "%s: module %.512s is of the wrong version: %#x, not %#x",
                           module->name, path, table->abi, BACKEND_ABI);
    module->table = table;
    return ISODROP_OK;
}

static void load_cuda(void) {
    (void)load(&cuda, &cuda.why);
}
static void load_hip(void) {
    (void)load(&hip, &hip.why);
}

isodrop_status isodrop_load_module(isodrop_backend kind, const backend **table, failure *why) {
    static pthread_once_t cuda_once = PTHREAD_ONCE_INIT, hip_once = PTHREAD_ONCE_INIT;
    const bool is_cuda = kind == ISODROP_CUDA;
    pthread_once(is_cuda ? &cuda_once : &hip_once, is_cuda ? load_cuda : load_hip);
    const module *module = is_cuda ? &cuda : &hip;
    *table = module->table;
    if (*table)
        return ISODROP_OK;
    *why = module->why;
    return ISODROP_ERROR_UNAVAILABLE;
}
