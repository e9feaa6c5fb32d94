/* Memory that the library did not allocate. */
#include "fixture.h"

enum { BYTES = 1 << 16, N = 1003 };

/* Every operation, with all its operands, ids and device key in this memory. */
static int faults_in(void *memory) {
    test_target borrowed = {gpu.name, gpu.context, memory, BYTES};
    const int64_t n = N;
    int faults = 0;
    for (int variant = 0; variant < VARIANT_COUNT && faults < 3; variant++) {
        test_case c = case_variant(variant, 1, &n);
        c.has_device_key = true;
        c.device_key = (isodrop_key){5, 6, 7};
        case_give_ids(&c, (uint32_t)variant % 2);
        assert_true(image_plan(&c).bytes <= BYTES);
        faults += !check_case(&borrowed, &c);
    }
    return faults;
}

static void check_kind(app_memory kind) {
    void *memory = app_alloc(kind, BYTES);
    if (!memory)
        skip();
    const int faults = faults_in(memory);
    app_free(kind, memory);
    assert_int_equal(faults, 0);
}

static void the_applications_device_memory_works(void **state) {
    (void)state;
    check_kind(APP_DEVICE);
}

static void pinned_memory_works(void **state) {
    (void)state;
    check_kind(APP_PINNED);
}

static void managed_memory_works(void **state) {
    (void)state;
    check_kind(APP_MANAGED);
}

static void memory_that_a_graph_allocates_works(void **state) {
    static float expected[N], found[N];
    const isodrop_draw draw = isodrop_at(5, 6, 7);
    void *result = target_arena(&gpu, sizeof found);
    (void)state;

    app_capture_begin(gpu_stream);
    float *own = app_alloc_in_order(gpu_stream, sizeof found);
    const api_call call = call_on_floats(OP_UNIFORM, draw, NULL, own, N);
    const isodrop_status status = perform(gpu.context, &call);
    app_copy(gpu_stream, result, own, sizeof found);
    app_free_in_order(gpu_stream, own);
    const app_graph graph = app_capture_end(gpu_stream);
    assert_int_equal(status, ISODROP_OK);
    assert_non_null(graph.executable);
    app_graph_launch(gpu_stream, graph);
    assert_int_equal(isodrop_download(gpu.context, found, result, sizeof found), ISODROP_OK);
    app_graph_destroy(graph);

    const api_call reference = call_on_floats(OP_UNIFORM, draw, NULL, expected, N);
    perform(NULL, &reference);
    assert_memory_equal(found, expected, sizeof found);
}

static int unless_refused(isodrop_status status, const char *argument) {
    char named[64];
    snprintf(named, sizeof named, ": %s", argument);
    if (status == ISODROP_ERROR_ARGUMENT && strstr(isodrop_last_error(), named))
        return 0;
    fprintf(stderr, "%s in plain host memory gave status %d (latest error: %s)\n", argument,
            (int)status, isodrop_last_error());
    return 1;
}

/* One argument at a time is in host memory, and the others are on the device. */
static int faults_in_refusing(void *host) {
    static unsigned char found[BYTES];
    test_case c = case_vector(OP_BIAS_DROPOUT_ADD, ISODROP_F32, N);
    case_give(&c, ROLE_A, ISODROP_F32);
    case_give(&c, ROLE_B, ISODROP_F32);
    case_give(&c, ROLE_MASK, ISODROP_BIT);
    case_image image = image_make(&c);
    void *device = target_arena(&gpu, BYTES);
    int faults = UNLESS_OK(isodrop_upload(gpu.context, device, image.before, image.bytes));

    for (int role = 0; role < ROLE_COUNT; role++) {
        api_call call = image_call(&image, device);
        call.tensor[role].data = host;
        faults += unless_refused(call_invoke(gpu.context, &call), call_parameter(call.op, role));
    }
    api_call call = image_call(&image, device);
    call.draw.device_key = host;
    faults += unless_refused(call_invoke(gpu.context, &call), "draw");
    call = image_call(&image, device);
    call.draw.global_shape[0] = N;
    call.draw.ids[0] = host;
    faults += unless_refused(call_invoke(gpu.context, &call), "draw");
    const isodrop_draw draw = isodrop_at(5, 6, 7);
    const isodrop_tensor choice = isodrop_dense(call.tensor[ROLE_OUT].data, ISODROP_I32, 0, NULL);
    faults += unless_refused(
        isodrop_categorical(gpu.context, &draw, host, 1, NULL, &call.tensor[ROLE_X], &choice, NULL),
        "row_keys");
    faults += unless_refused(isodrop_advance(gpu.context, host, 1, device), "generator");
    faults += unless_refused(isodrop_advance(gpu.context, device, 1, host), "saved");
    faults += unless_refused(isodrop_upload(gpu.context, host, image.before, 4), "to");
    faults += unless_refused(isodrop_download(gpu.context, found, host, 4), "from");

    faults += UNLESS_OK(isodrop_download(gpu.context, found, device, image.bytes));
    faults += UNLESS(memcmp(found, image.before, image.bytes) == 0);
    image_free(&image);
    return faults;
}

static void plain_host_memory_works_only_where_the_gpu_reaches_it(void **state) {
    const bool reached = app_reaches_pageable_memory();
    void *host = aligned_alloc(64, BYTES);
    (void)state;
    assert_non_null(host);
    print_message("this GPU %s pageable memory\n", reached ? "reaches" : "does not reach");
    const int faults = reached ? faults_in(host) : faults_in_refusing(host);
    free(host);
    assert_int_equal(faults, 0);
}

int memory_tests(void) {
    const struct CMUnitTest memory[] = {
        STREAM_TEST(the_applications_device_memory_works),
        STREAM_TEST(pinned_memory_works),
        STREAM_TEST(managed_memory_works),
        STREAM_TEST(memory_that_a_graph_allocates_works),
        STREAM_TEST(plain_host_memory_works_only_where_the_gpu_reaches_it),
    };
    return cmocka_run_group_tests(memory, NULL, NULL);
}
