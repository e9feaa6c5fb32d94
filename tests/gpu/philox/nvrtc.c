/* The inline headers under NVRTC, which has no system headers. Compiling needs no GPU. */
#include "../test.h"

#include "../driver.h"
#include "compare.h"

#include <nvrtc.h>

/* The build turns each header into a string. */
static const struct {
    const char *name, *text;
} headers[] = {
#include "tests/gpu/nvrtc_headers.inc"
};

static const char source[] =
    "#include \"probe.h\"\n"
    "extern \"C\" __global__ void probe_each(const probe_input *in, probe_output *out) {\n"
    "    probe(&in[blockIdx.x], &out[blockIdx.x]);\n"
    "}\n";

/* NVRTC looks a header up by its name as written. Users write the folder, and the headers include
 * each other without it, so each goes by both names. */
static nvrtcProgram create_program(void) {
    char paths[COUNT(headers)][64];
    const char *names[2 * COUNT(headers)], *texts[2 * COUNT(headers)];
    for (int i = 0; i < COUNT(headers); i++) {
        snprintf(paths[i], sizeof paths[i], "isodrop/%s", headers[i].name);
        names[2 * i] = headers[i].name;
        names[2 * i + 1] = paths[i];
        texts[2 * i] = texts[2 * i + 1] = headers[i].text;
    }
    nvrtcProgram program = NULL;
    assert_int_equal(nvrtcCreateProgram(&program, source, "probe.cu", COUNT(names), texts, names),
                     NVRTC_SUCCESS);
    return program;
}

/* Machine code, to be given to test_free. A warning fails the test too. */
static char *compile(int architecture, bool fast_math) {
    char target[32];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *const options[] = {target, "--use_fast_math"};
    nvrtcProgram program = create_program();
    size_t bytes = 0;
    const nvrtcResult result = nvrtcCompileProgram(program, fast_math ? 2 : 1, options);

    assert_int_equal(nvrtcGetProgramLogSize(program, &bytes), NVRTC_SUCCESS);
    char *log = test_malloc(bytes);
    assert_int_equal(nvrtcGetProgramLog(program, log), NVRTC_SUCCESS);
    assert_string_equal(log, "");
    test_free(log);
    assert_int_equal(result, NVRTC_SUCCESS);

    assert_int_equal(nvrtcGetCUBINSize(program, &bytes), NVRTC_SUCCESS);
    char *code = test_malloc(bytes);
    assert_int_equal(nvrtcGetCUBIN(program, code), NVRTC_SUCCESS);
    nvrtcDestroyProgram(&program);
    return code;
}

static void it_compiles_with_no_warning(void **state) {
    char *code = compile(80, false);
    (void)state;
    assert_memory_equal(code, "\177ELF", 4);
    test_free(code);
}

static CUfunction kernel;

static void launch(const probe_input *in, probe_output *out, int n) {
    void *arguments[] = {&in, &out};
    assert_int_equal(DRIVER(cuLaunchKernel)(kernel, n, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL),
                     CUDA_SUCCESS);
}

static int attribute_of(CUdevice device, CUdevice_attribute attribute) {
    int value = 0;
    assert_int_equal(DRIVER(cuDeviceGetAttribute)(&value, attribute, device), CUDA_SUCCESS);
    return value;
}

static void check_run(bool fast_math) {
    test_target gpu;
    CUdevice device = 0;
    CUcontext primary = NULL;
    CUmodule module = NULL;
    require_target("cuda", &gpu);
    assert_int_equal(DRIVER(cuDeviceGet)(&device, isodrop_device_of(gpu.context)), CUDA_SUCCESS);
    assert_int_equal(DRIVER(cuDevicePrimaryCtxRetain)(&primary, device), CUDA_SUCCESS);
    assert_int_equal(DRIVER(cuCtxSetCurrent)(primary), CUDA_SUCCESS);

    char *code = compile(10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                         fast_math);
    assert_int_equal(DRIVER(cuModuleLoadData)(&module, code), CUDA_SUCCESS);
    assert_int_equal(DRIVER(cuModuleGetFunction)(&kernel, module, "probe_each"), CUDA_SUCCESS);
    probe_compare(gpu.context, launch, !fast_math);
    assert_int_equal(DRIVER(cuModuleUnload)(module), CUDA_SUCCESS);
    test_free(code);
    target_close(&gpu);
}

static void every_function_in_a_kernel(void **state) {
    (void)state;
    check_run(false);
}

static void all_but_subnormals_under_fast_math(void **state) {
    (void)state;
    check_run(true);
}

int main(void) {
    const struct CMUnitTest philox_under_nvrtc[] = {
        cmocka_unit_test(it_compiles_with_no_warning),
        cmocka_unit_test(every_function_in_a_kernel),
        cmocka_unit_test(all_but_subnormals_under_fast_math),
    };
    return cmocka_run_group_tests(philox_under_nvrtc, NULL, NULL) != 0;
}
