/* After a kernel traps, the GPU is lost to the process, so this test has a process to itself.
 * It is for NVIDIA's GPUs: AMD's runtime may end the process at a trap. */
#include "fixture.h"

static int unless_device_error(isodrop_status status, const char *function) {
    if (status == ISODROP_ERROR_DEVICE && strstr(isodrop_last_error(), function))
        return 0;
    fprintf(stderr, "%s gave status %d (latest error: %s)\n", function, (int)status,
            isodrop_last_error());
    return 1;
}

static void device_errors_come_back_as_statuses(void **state) {
    const test_case c = case_vector(OP_TRAIN, ISODROP_F32, 1003);
    const case_image image = image_plan(&c);
    float host = 0;
    void *more = NULL;
    (void)state;
    assert_true(check_case(&gpu, &c));
    isodrop_context *context = gpu.context;
    void *memory = gpu.arena;
    const api_call call = image_call(&image, memory);

    app_trap(gpu_stream);
    int faults = unless_device_error(isodrop_synchronize(context), "isodrop_synchronize");
    faults += unless_device_error(call_invoke(context, &call), "isodrop_dropout_train");
    faults += unless_device_error(isodrop_advance(context, memory, 1, NULL), "isodrop_advance");
    faults += unless_device_error(isodrop_upload(context, memory, &host, 4), "isodrop_upload");
    faults += unless_device_error(isodrop_download(context, &host, memory, 4), "isodrop_download");
    faults += unless_device_error(isodrop_alloc(context, 1 << 24, &more), "isodrop_alloc");
    faults += unless_device_error(isodrop_free(context, memory), "isodrop_free");
    faults += UNLESS(more == NULL);
    isodrop_close(context);

    test_target cpu = {.name = "cpu"};
    assert_ok(isodrop_open(ISODROP_CPU, -1, &cpu.context));
    faults += UNLESS(check_case(&cpu, &c));
    target_close(&cpu);
    assert_int_equal(faults, 0);
}

int all_tests(void) {
    const struct CMUnitTest fault[] = {
        cmocka_unit_test_setup(device_errors_come_back_as_statuses, gpu_set_up),
    };
    return cmocka_run_group_tests(fault, NULL, NULL);
}
