/* The HIP module in a process with several GPUs, with another copy of the runtime, and at exit.
 * Each scene runs in a child, which loads the module afresh. ISODROP_AMD_GPUS must name one GPU
 * that the module has code for. Start it in the build folder. */
#include "../gpu/test.h"

#include "../gpu/child.h"

#include <dlfcn.h>

/* Copies of the stand-in that are laid out as in a PyTorch wheel, under a name with no version. The
 * first has the module's soname, and the second does not. */
#define BUNDLED_ALIKE "tests/amd/wheel-alike/libamdhip64.so"
#define BUNDLED_OTHER "tests/amd/wheel-other/libamdhip64.so"

#define UNBUILT "gfx803"

static void play(int (*scene)(const void *), const void *argument) {
    const child_result child = child_run(scene, argument);
    assert_string_equal(child.output, "");
    assert_int_equal(child.status, 0);
}

static void add_gpu(const char *name) {
    char list[256];
    snprintf(list, sizeof list, "%s,%s", getenv("ISODROP_AMD_GPUS"), name);
    setenv("ISODROP_AMD_GPUS", list, 1);
}

/* A function of the runtime that the module uses. */
static void *hip_function(const char *name) {
    return dlsym(dlopen(HIP_RUNTIME, RTLD_NOW), name);
}

static int unless_error_has(const char *text) {
    return unless(strstr(isodrop_last_error(), text), text, isodrop_last_error(), __LINE__);
}

static int unless_unavailable(int device, const char *cause) {
    isodrop_context *context = NULL;
    const int faults =
        UNLESS_GIVES(ISODROP_ERROR_UNAVAILABLE, isodrop_open(ISODROP_HIP, device, &context));
    return faults + unless_error_has(cause);
}

static isodrop_status write_bits(isodrop_context *context, void *memory, uint64_t offset) {
    const isodrop_tensor out = isodrop_vector(memory, ISODROP_U32, 1);
    const isodrop_draw draw = isodrop_at(20111115, 0, offset);
    return isodrop_bits(context, &draw, &out);
}

/* C++26 fixes the 10,000th word of this seed. */
static int unless_draws_into(isodrop_context *context, void *memory) {
    uint32_t word = 0;
    return UNLESS_OK(write_bits(context, memory, 9999)) ||
           UNLESS_OK(isodrop_download(context, &word, memory, sizeof word)) ||
           UNLESS(word == 1955073260);
}

typedef struct {
    isodrop_context *context;
    void *memory;
} gpu;

static int unless_works(int device, gpu *opened) {
    return UNLESS_OK(isodrop_open(ISODROP_HIP, device, &opened->context)) ||
           UNLESS_OK(isodrop_alloc(opened->context, sizeof(uint32_t), &opened->memory)) ||
           unless_draws_into(opened->context, opened->memory);
}

/* ---- Several GPUs ---- */

static int two_gpus(const void *unused) {
    gpu first, second;
    int current = -1;
    (void)unused;
    add_gpu(getenv("ISODROP_AMD_GPUS"));
    if (unless_works(0, &first) || unless_works(1, &second))
        return 1;
    int (*get_device)(int *) = hip_function("hipGetDevice");
    const int faults =
        UNLESS(get_device(&current) == 0 && current == 0) +
        UNLESS_GIVES(ISODROP_ERROR_ARGUMENT, write_bits(first.context, second.memory, 0));
    return faults + unless_error_has("device 0 cannot reach the memory of device 1");
}

static void each_gpu_keeps_to_its_memory_and_the_current_one_is_restored(void **state) {
    (void)state;
    play(two_gpus, NULL);
}

static int only_an_unbuilt_gpu(const void *unused) {
    isodrop_context *context = NULL;
    (void)unused;
    setenv("ISODROP_AMD_GPUS", UNBUILT, 1);
    int faults = unless_unavailable(0, "it is " UNBUILT) + unless_error_has(HIP_ARCHITECTURES);
    faults += UNLESS_OK(isodrop_open(ISODROP_AUTO, -1, &context));
    return faults + UNLESS(isodrop_backend_of(context) != ISODROP_HIP);
}

static int an_unbuilt_gpu_beside_a_built_one(const void *unused) {
    gpu built;
    int version = 0;
    (void)unused;
    add_gpu(UNBUILT);
    int (*get_version)(int *) = hip_function("hipRuntimeGetVersion"); /* HIP starts first */
    const int faults = UNLESS(get_version(&version) == 0) + unless_unavailable(1, "it is " UNBUILT);
    if (version / 10000000 < 7)
        return faults + unless_works(0, &built);
    return faults + unless_unavailable(0, "device 1 (interpreted " UNBUILT ")") +
           unless_error_has("HIP_VISIBLE_DEVICES");
}

static void a_gpu_without_code_is_named_and_nothing_crashes(void **state) {
    (void)state;
    play(only_an_unbuilt_gpu, NULL);
    play(an_unbuilt_gpu_beside_a_built_one, NULL);
}

/* ---- Exit ---- */

static gpu global;

static void destroy_global(void) {
    int faults = UNLESS_GIVES(ISODROP_ERROR_DEVICE, write_bits(global.context, global.memory, 0));
    faults += unless_error_has("exiting");
    faults += unless_unavailable(0, "exiting");
    faults += UNLESS_OK(isodrop_free(global.context, global.memory));
    isodrop_close(global.context);
    if (faults)
        _Exit(1);
}

static void use_global(void) {
    if (unless_draws_into(global.context, global.memory))
        _Exit(1);
}

/* Handlers run in reverse, and the runtime's comes between these two. */
static int handlers_around_the_runtime(const void *unused) {
    (void)unused;
    exit(atexit(destroy_global) || unless_works(0, &global) || atexit(use_global));
}

static void memory_can_be_freed_after_the_runtime_is_gone(void **state) {
    (void)state;
    play(handlers_around_the_runtime, NULL);
}

/* ---- Beside PyTorch ---- */

static int unless_allocates(void *runtime, void **memory) {
    int (*allocate)(void **, size_t) = runtime ? dlsym(runtime, "hipMalloc") : NULL;
    return UNLESS(allocate && allocate(memory, sizeof(uint32_t)) == 0);
}

static int the_same_soname_first(const void *unused) {
    gpu ours;
    void *theirs = NULL;
    (void)unused;
    return unless_allocates(dlopen(BUNDLED_ALIKE, RTLD_NOW), &theirs) || unless_works(0, &ours) ||
           unless_draws_into(ours.context, theirs);
}

static int another_soname_first(const void *unused) {
    (void)unused;
    return UNLESS(dlopen(BUNDLED_OTHER, RTLD_NOW) != NULL) ||
           unless_unavailable(0, "another HIP runtime") || unless_error_has(BUNDLED_OTHER);
}

static void a_runtime_that_came_first_is_shared_or_refused(void **state) {
    (void)state;
    play(the_same_soname_first, NULL);
    play(another_soname_first, NULL);
}

static int isodrop_first(const void *bundled) {
    gpu ours;
    void *theirs = NULL;
    if (unless_works(0, &ours) || unless_allocates(dlopen(bundled, RTLD_NOW), &theirs))
        return 1;
    int faults = UNLESS_GIVES(ISODROP_ERROR_DEVICE, write_bits(ours.context, theirs, 0));
    faults += unless_error_has("another HIP runtime") + unless_error_has(bundled);
    faults += unless_unavailable(0, "another HIP runtime");
    faults += unless_draws_into(ours.context, ours.memory); /* what it had stays usable */
    return faults + UNLESS_OK(isodrop_free(ours.context, ours.memory));
}

static void a_runtime_that_comes_later_is_noticed(void **state) {
    (void)state;
    play(isodrop_first, BUNDLED_ALIKE);
    play(isodrop_first, BUNDLED_OTHER);
}

int main(void) {
    const struct CMUnitTest process[] = {
        cmocka_unit_test(each_gpu_keeps_to_its_memory_and_the_current_one_is_restored),
        cmocka_unit_test(a_gpu_without_code_is_named_and_nothing_crashes),
        cmocka_unit_test(memory_can_be_freed_after_the_runtime_is_gone),
        cmocka_unit_test(a_runtime_that_came_first_is_shared_or_refused),
        cmocka_unit_test(a_runtime_that_comes_later_is_noticed),
    };
    return UNLESS(getenv("ISODROP_AMD_GPUS") != NULL) ||
           cmocka_run_group_tests(process, NULL, NULL) != 0;
}
