#include "fixture.h"

test_target gpu;
void *gpu_stream;

void app_fail(const char *call, const char *error) {
    fail_msg("%s: %s", call, error);
}

int gpu_set_up(void **state) {
    (void)state;
    app_take_error(); /* of an earlier test that failed */
    gpu_stream = app_stream_create();
    return target_open(isodrop_backend_name(app_backend()), &gpu) != TARGET_READY ||
           UNLESS_OK(isodrop_set_stream(gpu.context, gpu_stream));
}

int gpu_tear_down(void **state) {
    (void)state;
    target_close(&gpu);
    app_stream_destroy(gpu_stream);
    return 0;
}

api_call call_on_floats(call_op op, isodrop_draw draw, float *x, float *out, int n) {
    api_call call = case_vector(op, ISODROP_F32, n).call;
    call.draw = draw;
    call.tensor[ROLE_X].data = x;
    call.tensor[ROLE_OUT].data = out;
    return call;
}

isodrop_status perform(isodrop_context *context, const api_call *call) {
    if (context)
        return call_invoke(context, call);
    call_reference(call);
    return ISODROP_OK;
}

int exercise_library(int device, bool with_failures, bool (*intact)(void)) {
#define STEP(expected, call)                                                                       \
    (faults += UNLESS_GIVES(expected, call),                                                       \
     faults += unless(intact(), "intact after " #call, __FILE__, __LINE__))
    const isodrop_key start = {1, 2, 3};
    isodrop_key advanced = {0};
    test_target own = {.name = isodrop_backend_name(app_backend())};
    void *key = NULL;
    int faults = 0;

    const int devices = isodrop_device_count(app_backend());
    faults += UNLESS(devices > 0 && intact());
    STEP(ISODROP_OK, isodrop_open(app_backend(), device, &own.context));
    if (!own.context)
        return faults;
    STEP(ISODROP_OK, isodrop_set_stream(own.context, NULL));
    STEP(ISODROP_OK, isodrop_alloc(own.context, sizeof start, &key));
    STEP(ISODROP_OK, isodrop_upload(own.context, key, &start, sizeof start));
    STEP(ISODROP_OK, isodrop_advance(own.context, key, 4, NULL));
    STEP(ISODROP_OK, isodrop_synchronize(own.context));
    STEP(ISODROP_OK, isodrop_download(own.context, &advanced, key, sizeof advanced));
    STEP(ISODROP_OK, isodrop_free(own.context, key));
    faults += UNLESS(advanced.offset == 7);

    for (call_op op = 0; op < OP_COUNT; op++) {
        int dtype = ISODROP_F32;
        while (!call_takes_type(op, dtype))
            dtype++;
        const test_case c = case_vector(op, dtype, 1003);
        faults += UNLESS(check_case(&own, &c));
        faults += UNLESS(intact());
    }
    if (with_failures) {
        isodrop_context *none = NULL;
        STEP(ISODROP_ERROR_MEMORY, isodrop_alloc(own.context, (size_t)1 << 60, &key));
        STEP(ISODROP_ERROR_ARGUMENT, isodrop_open(app_backend(), devices, &none));
        /* Those failures must not stick to the next call. */
        const test_case c = case_vector(OP_BITS, ISODROP_U32, 1003);
        faults += UNLESS(check_case(&own, &c));
    }
    target_close(&own);
    return faults + UNLESS(intact());
#undef STEP
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const target_outcome outcome = target_open(isodrop_backend_name(app_backend()), &gpu);
    target_close(&gpu);
    return outcome == TARGET_READY ? all_tests() != 0 : (int)outcome;
}
