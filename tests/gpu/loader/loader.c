/* Finding, refusing and choosing GPU modules. The outcome of loading lasts as long as the process,
 * so each scene runs in a child, in which the library must print nothing.
 * Start it in the build folder, where it finds the fake modules. */
#include "../test.h"

#include "../child.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

static const bool built[] = {
    [ISODROP_CPU] = true,
#ifdef HAVE_CUDA
    [ISODROP_CUDA] = true,
#endif
#ifdef HAVE_HIP
    [ISODROP_HIP] = true,
#else
    [ISODROP_HIP] = false,
#endif
};

static const char *const files[] = {"isodrop-cuda.so", "isodrop-hip.so", "libamdhip64.so.99"};
static char fakes[PATH_MAX], folder[] = "/tmp/isodrop-loader-XXXXXX";

/* Children work in an empty folder, which ISODROP_MODULE_DIR names. */
static int enter_folder(void **state) {
    (void)state;
    return UNLESS(realpath("tests/gpu/loader/.libs", fakes) && mkdtemp(folder) && !chdir(folder)) ||
           setenv("ISODROP_MODULE_DIR", folder, 1) || unsetenv("ISODROP_BACKEND");
}

static int remove_folder(void **state) {
    (void)state;
    return rmdir(folder);
}

static int place(const char *fake, const char *file) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", fakes, fake ? fake : "");
    return fake && UNLESS(access(path, R_OK) == 0 && symlink(path, file) == 0);
}

static int place_modules(const char *cuda, const char *hip) {
    return place(cuda, files[0]) + place(hip, files[1]);
}

static void play(int (*scene)(const void *), const void *argument) {
    const child_result child = child_run(scene, argument);
    for (int i = 0; i < COUNT(files); i++)
        unlink(files[i]);
    assert_string_equal(child.output, "");
    assert_int_equal(child.status, 0);
}

/* ---- What a scene checks ---- */

static int unless_error_has(const char *text) {
    if (strstr(isodrop_last_error(), text))
        return 0;
    fprintf(stderr, "\"%s\" lacks \"%s\"\n", isodrop_last_error(), text);
    return 1;
}

/* Asking for `asked` fails because `named` cannot run: for this cause, if it is built at all. */
static int unless_unavailable(isodrop_backend asked, isodrop_backend named, const char *cause) {
    isodrop_context *context = NULL;
    cause = built[named] ? cause : "not built";
    int faults = UNLESS_GIVES(ISODROP_ERROR_UNAVAILABLE, isodrop_open(asked, -1, &context));
    faults += UNLESS(!context) + unless_error_has("isodrop_open: ") + unless_error_has(cause);
    faults += UNLESS(isodrop_device_count(asked) == 0);
    return faults + unless_error_has("isodrop_device_count: ") + unless_error_has(cause);
}

static int unless_opens(isodrop_backend asked, isodrop_backend expected) {
    isodrop_context *context = NULL;
    int faults = UNLESS_OK(isodrop_open(asked, -1, &context));
    faults += UNLESS(isodrop_backend_of(context) == expected);
    faults += UNLESS(isodrop_device_count(asked) == (expected == ISODROP_CPU ? 1 : 3));
    isodrop_close(context);
    return faults;
}

typedef struct {
    const char *part;
    int count;
} search;

static int note_object(struct dl_phdr_info *object, size_t size, void *argument) {
    search *wanted = argument;
    (void)size;
    wanted->count += strstr(object->dlpi_name, wanted->part) != NULL;
    return 0;
}

static int objects_named(const char *part) {
    search wanted = {part, 0};
    dl_iterate_phdr(note_object, &wanted);
    return wanted.count;
}

/* ---- Scenes ---- */

typedef struct {
    const char *fake, *cause;
} flaw;

static int flawed_modules(const void *argument) {
    const flaw *flaw = argument;
    int faults = place_modules(flaw->fake, flaw->fake) + unless_opens(ISODROP_AUTO, ISODROP_CPU);
    faults += UNLESS(*isodrop_last_error() == '\0');
    for (isodrop_backend gpu = ISODROP_CUDA; gpu <= ISODROP_HIP; gpu++) {
        faults += unless_unavailable(gpu, gpu, flaw->cause);
        setenv("ISODROP_BACKEND", isodrop_backend_name(gpu), 1);
        faults += unless_unavailable(ISODROP_AUTO, gpu, flaw->cause);
    }
    return faults;
}

static void auto_passes_over_a_flawed_module_and_naming_it_says_why(void **state) {
    static const flaw flaws[] = {{NULL, "missing"},
                                 {"stale.so", "wrong version"},
                                 {"other.so", "isodrop_module"},
                                 {"../other.la", "does not load"}, /* a text file */
                                 {"empty.so", "no device"}};
    (void)state;
    for (int i = 0; i < COUNT(flaws); i++)
        play(flawed_modules, &flaws[i]);
}

static int choice_of_auto(const void *cuda_fake) {
    const bool cuda_works = built[ISODROP_CUDA] && strcmp(cuda_fake, "working.so") == 0;
    const isodrop_backend second = built[ISODROP_HIP] ? ISODROP_HIP : ISODROP_CPU;
    const int faults = place_modules(cuda_fake, "working.so");
    return faults + unless_opens(ISODROP_AUTO, cuda_works ? ISODROP_CUDA : second);
}

static void auto_takes_cuda_then_hip_then_the_cpu(void **state) {
    (void)state;
    play(choice_of_auto, "working.so");
    play(choice_of_auto, "stale.so");
    play(choice_of_auto, "empty.so");
}

/* Whether the reason starts with `first`, and has `lines` lines of which the last starts with
 * `last`. */
static int unless_reason(isodrop_backend asked, int lines, const char *first, const char *last) {
    isodrop_context *context = NULL;
    int faults = UNLESS_OK(isodrop_open(asked, -1, &context)), found = 0;
    const char *reason = isodrop_auto_reason(context), *line = reason;
    for (const char *c = reason; *c; c++)
        if (c == reason || c[-1] == '\n')
            found++, line = c;
    faults += UNLESS(found == lines) + UNLESS(strncmp(reason, first, strlen(first)) == 0);
    faults += UNLESS(strncmp(line, last, strlen(last)) == 0);
    isodrop_close(context);
    return faults;
}

static int reasons_with_no_gpu(const void *unused) {
    const char *cuda = built[ISODROP_CUDA] ? "fake: no device" : "cuda: not built";
    const char *hip =
        built[ISODROP_HIP] ? "hip: module isodrop-hip.so is missing" : "hip: not built";
    int faults = place_modules("empty.so", NULL) + unless_reason(ISODROP_AUTO, 2, cuda, hip);
    (void)unused;
    faults += unless_reason(ISODROP_CPU, 0, "", "") + UNLESS(*isodrop_auto_reason(NULL) == '\0');
    setenv("ISODROP_BACKEND", "cpu", 1);
    return faults + unless_reason(ISODROP_AUTO, 1, "ISODROP_BACKEND: is cpu", "");
}

static int no_reason_with_cuda(const void *unused) {
    (void)unused;
    const int faults = place_modules("working.so", NULL);
    return built[ISODROP_CUDA] ? faults + unless_reason(ISODROP_AUTO, 0, "", "") : faults;
}

static void auto_says_why_it_passed_over_a_gpu(void **state) {
    (void)state;
    play(reasons_with_no_gpu, NULL);
    play(no_reason_with_cuda, NULL);
}

static int choice_by_variable(const void *unused) {
    isodrop_context *context = NULL;
    int faults = place_modules("working.so", "working.so");
    (void)unused;
    for (isodrop_backend kind = ISODROP_CPU; kind <= ISODROP_HIP; kind++) {
        setenv("ISODROP_BACKEND", isodrop_backend_name(kind), 1);
        faults += built[kind] ? unless_opens(ISODROP_AUTO, kind)
                              : unless_unavailable(ISODROP_AUTO, kind, "not built");
        faults += unless_opens(ISODROP_CPU, ISODROP_CPU);
        /* Modules load on first need, and the CPU needs none. */
        faults += UNLESS(objects_named("working.so") == 0 || kind != ISODROP_CPU);
    }
    setenv("ISODROP_BACKEND", "opencl", 1);
    faults += UNLESS_GIVES(ISODROP_ERROR_ARGUMENT, isodrop_open(ISODROP_AUTO, -1, &context));
    faults += unless_error_has("ISODROP_BACKEND") + unless_error_has("opencl");
    return faults + unless_opens(ISODROP_CPU, ISODROP_CPU);
}

static void isodrop_backend_steers_auto_only(void **state) {
    (void)state;
    play(choice_by_variable, NULL);
}

static int late_module(const void *unused) {
    (void)unused;
    int faults = unless_unavailable(ISODROP_CUDA, ISODROP_CUDA, "missing");
    faults += place_modules("working.so", NULL);
    return faults + unless_unavailable(ISODROP_CUDA, ISODROP_CUDA, "missing");
}

static void the_first_outcome_is_kept(void **state) {
    (void)state;
    play(late_module, NULL);
}

/* The real modules, which lie beside the library, while fakes lie in the working folder. */
static int real_modules(const void *unused) {
    int faults = place_modules("working.so", "working.so");
    (void)unused;
    unsetenv("ISODROP_MODULE_DIR");
    for (isodrop_backend gpu = ISODROP_CUDA; gpu <= ISODROP_HIP; gpu++) {
        isodrop_context *context = NULL;
        if (isodrop_open(gpu, -1, &context) != ISODROP_OK) {
            const bool no_driver = strstr(isodrop_last_error(), "no driver");
            faults += unless_unavailable(gpu, gpu, no_driver ? "no driver" : "no device");
        }
        isodrop_close(context);
    }
    return faults + UNLESS(objects_named("working.so") == 0);
}

static void real_modules_load_and_the_working_folder_is_not_searched(void **state) {
    (void)state;
    play(real_modules, NULL);
}

#ifdef HAVE_CUDA
/* The loader takes a library that is already open under the driver's soname for the driver. */
static int old_driver(const void *unused) {
    char path[PATH_MAX + 32];
    (void)unused;
    unsetenv("ISODROP_MODULE_DIR");
    snprintf(path, sizeof path, "%s/libcuda.so.1", fakes);
    int faults = UNLESS(dlopen(path, RTLD_NOW) != NULL);
    faults += unless_unavailable(ISODROP_CUDA, ISODROP_CUDA, "the driver is for CUDA 11.4");
    return faults + unless_error_has("needs one for CUDA 1") + unless_error_has(".0 or later");
}

static void an_old_driver_is_named_with_both_versions(void **state) {
    (void)state;
    play(old_driver, NULL);
}
#endif

#ifdef HIP_RUNTIME
static int other_hip_runtime(const void *unused) {
    (void)unused;
    unsetenv("ISODROP_MODULE_DIR");
    int faults = place("other.so", files[2]);
    faults += UNLESS(dlopen("./libamdhip64.so.99", RTLD_NOW) != NULL);
    faults += unless_unavailable(ISODROP_HIP, ISODROP_HIP, "another HIP runtime");
    faults += unless_error_has(files[2]) + unless_error_has(HIP_RUNTIME);
    return faults + UNLESS(objects_named("libamdhip64") == 1 && objects_named(files[1]) == 0);
}

static void a_process_with_another_hip_runtime_gets_no_second(void **state) {
    (void)state;
    play(other_hip_runtime, NULL);
}
#endif

int main(void) {
    const struct CMUnitTest loader[] = {
        cmocka_unit_test(auto_passes_over_a_flawed_module_and_naming_it_says_why),
        cmocka_unit_test(auto_takes_cuda_then_hip_then_the_cpu),
        cmocka_unit_test(auto_says_why_it_passed_over_a_gpu),
        cmocka_unit_test(isodrop_backend_steers_auto_only),
        cmocka_unit_test(the_first_outcome_is_kept),
        cmocka_unit_test(real_modules_load_and_the_working_folder_is_not_searched),
#ifdef HAVE_CUDA
        cmocka_unit_test(an_old_driver_is_named_with_both_versions),
#endif
#ifdef HIP_RUNTIME
        cmocka_unit_test(a_process_with_another_hip_runtime_gets_no_second),
#endif
    };
    return cmocka_run_group_tests(loader, enter_folder, remove_folder) != 0;
}
