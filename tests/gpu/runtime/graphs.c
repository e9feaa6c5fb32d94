/* Capture and replay. */
#include "fixture.h"

/* Ends the capture and launches the graph, which must be from 1 to `most` kernels and nothing else.
 */
static int launch_captured(size_t most) {
    const app_graph graph = app_capture_end(gpu_stream);
    if (UNLESS(graph.executable != NULL))
        return 1;
    const int faults =
        UNLESS(graph.nodes >= 1 && graph.nodes <= most) + UNLESS(graph.kernels == graph.nodes);
    app_graph_launch(gpu_stream, graph);
    app_wait(gpu_stream);
    app_graph_destroy(graph);
    return faults;
}

static isodrop_status invoke_in_graph(isodrop_context *context, const api_call *call) {
    app_capture_begin(gpu_stream);
    const isodrop_status status = call_invoke(context, call);
    const size_t most = call->op == OP_CATEGORICAL ? 3 : 1;
    return launch_captured(most) && !status ? ISODROP_ERROR_DEVICE : status;
}

/* Kernels load lazily, so each is captured here at its first use in the process. */
static void each_operation_is_one_kernel_even_at_first_use(void **state) {
    static const struct {
        const char *in, *out;
        int shift;
        uint32_t shared_axes, id_axes;
        bool shard, device_key;
    } layouts[] = {
        {.in = "0123", .out = "0123"},
        {.in = "0123", .out = "0123", .shift = 1},
        {.in = "0123", .out = "0123", .device_key = true},
        {.in = "0123", .out = "0123", .shard = true},
        {.in = "0123", .out = "0123", .shared_axes = 0xc},
        {.in = "0123", .out = "0123", .id_axes = 1},
        {.in = "0231", .out = "0231", .id_axes = 0xa},
        {.in = "01a23", .out = "01a23"},
        {.in = "0231", .out = "0231"},
        {.in = "0231", .out = "0123", .device_key = true},
        {.in = "3-2b10", .out = "1p03-2s"},
    };
    const int64_t shape[4] = {2, 32, 8, 8};
    int faults = 0;
    (void)state;
    for (int i = 0; i < COUNT(layouts); i++)
        for (int variant = 0; variant < VARIANT_COUNT && faults < 10; variant++) {
            test_case c = case_variant(variant, 4, shape);
            c.invoke = invoke_in_graph;
            case_lay_out(&c, ROLE_X, layouts[i].in);
            case_lay_out(&c, ROLE_B, layouts[i].in);
            case_lay_out(&c, ROLE_MASK, layouts[i].out);
            case_lay_out(&c, ROLE_OUT, layouts[i].out);
            c.operand[ROLE_X].shift = c.operand[ROLE_OUT].shift = layouts[i].shift;
            c.call.draw.shared_axes = layouts[i].shared_axes;
            c.has_device_key = layouts[i].device_key;
            c.device_key = (isodrop_key){5, 6, 7};
            for (int axis = 0; axis < 4 && layouts[i].shard; axis++) {
                c.call.draw.global_shape[axis] = shape[axis] + 3;
                c.call.draw.origin[axis] = 1;
            }
            case_give_ids(&c, layouts[i].id_axes);
            faults += !check_case(&gpu, &c);
        }
    assert_int_equal(faults, 0);
}

static isodrop_status invoke_in_graph_twice(isodrop_context *context, const api_call *call) {
    app_capture_begin(gpu_stream);
    int faults = UNLESS_OK(call_invoke(context, call));
    const app_graph graph = app_capture_end(gpu_stream);
    if (UNLESS(graph.executable != NULL))
        return ISODROP_ERROR_DEVICE;
    faults += UNLESS(graph.nodes <= 3 && graph.kernels == graph.nodes);
    for (int replay = 0; replay < 2; replay++)
        app_graph_launch(gpu_stream, graph);
    app_wait(gpu_stream);
    app_graph_destroy(graph);
    return faults ? ISODROP_ERROR_DEVICE : ISODROP_OK;
}

/* Warps share a long row through `choices`, and a replay finds the last results there. */
static void long_rows_of_logits_can_be_replayed(void **state) {
    (void)state;
    for (int dtype = ISODROP_I32; dtype <= ISODROP_I64; dtype++) {
        test_case c = case_dense(OP_CATEGORICAL, dtype, 2, (const int64_t[]){2, 70001});
        case_give(&c, ROLE_MASK, ISODROP_F64);
        c.invoke = invoke_in_graph_twice;
        assert_true(check_case(&gpu, &c));
    }
}

static isodrop_status invoke_on_new_context(isodrop_context *unused, const api_call *call) {
    isodrop_context *context = NULL;
    (void)unused;
    app_capture_begin(gpu_stream);
    int faults = UNLESS(isodrop_device_count(app_backend()) > 0);
    faults += UNLESS_OK(isodrop_open(app_backend(), -1, &context));
    faults += UNLESS(*isodrop_device_name(context) != '\0');
    faults += UNLESS_OK(isodrop_set_stream(context, gpu_stream));
    faults += UNLESS_OK(call_invoke(context, call));
    isodrop_close(context); /* the graph must not need it */
    return faults + launch_captured(1) ? ISODROP_ERROR_DEVICE : ISODROP_OK;
}

static void a_context_opens_and_closes_during_capture(void **state) {
    test_case c = case_vector(OP_TRAIN, ISODROP_F32, 1003);
    (void)state;
    c.invoke = invoke_on_new_context;
    assert_true(check_case(&gpu, &c));
}

static isodrop_status invoke_among_idle_calls(isodrop_context *context, const api_call *call) {
    float *x = call->tensor[ROLE_X].data;
    const api_call empty = call_on_floats(OP_TRAIN, call->draw, NULL, NULL, 0);
    const api_call in_place = call_on_floats(OP_TEST, call->draw, x, x, 8);
    api_call refused = *call;
    refused.p = 1.5;
    app_capture_begin(gpu_stream);
    int faults = UNLESS_OK(call_invoke(context, &empty));
    faults += UNLESS_OK(call_invoke(context, &in_place));
    faults += UNLESS_GIVES(ISODROP_ERROR_ARGUMENT, call_invoke(context, &refused));
    faults += UNLESS_OK(call_invoke(context, call));
    return faults + launch_captured(1) ? ISODROP_ERROR_DEVICE : ISODROP_OK;
}

static void idle_and_refused_calls_add_no_node(void **state) {
    test_case c = case_vector(OP_TRAIN, ISODROP_F32, 1003);
    (void)state;
    c.invoke = invoke_among_idle_calls;
    assert_true(check_case(&gpu, &c));
}

static isodrop_status invoke_beside_capture(isodrop_context *context, const api_call *call) {
    void *other = app_stream_create();
    app_capture_begin(other);
    int faults = UNLESS_OK(call_invoke(context, call));
    const app_graph graph = app_capture_end(other);
    faults += UNLESS(graph.executable != NULL && graph.nodes == 0);
    app_graph_destroy(graph);
    app_stream_destroy(other);
    return faults ? ISODROP_ERROR_DEVICE : ISODROP_OK;
}

static void an_eager_call_leaves_another_streams_capture_alone(void **state) {
    test_case c = case_vector(OP_TRAIN, ISODROP_F32, 1003);
    (void)state;
    c.invoke = invoke_beside_capture;
    assert_true(check_case(&gpu, &c));
}

/* ---- A training step of two dropout layers ---- */

enum { N = 4099, STEPS = 3 };

typedef struct {
    float x[N], hidden[N], y[N], dy[N], dhidden[N], dx[N];
} layers;

typedef struct {
    isodrop_key generator, saved[2];
    layers data;
} model;

static int pass(isodrop_context *context, call_op op, isodrop_draw draw, float *from, float *to) {
    const api_call call = call_on_floats(op, draw, from, to, N);
    return UNLESS_OK(perform(context, &call));
}

static int backward(isodrop_context *context, const isodrop_draw draws[2], layers *l) {
    const int faults = pass(context, OP_BACKWARD, draws[1], l->dy, l->dhidden);
    return faults + pass(context, OP_BACKWARD, draws[0], l->dhidden, l->dx);
}

static int eager_step(isodrop_context *context, isodrop_key *generator, layers *l) {
    isodrop_draw draws[2];
    draws[0] = isodrop_take(generator, N);
    draws[1] = isodrop_take(generator, N);
    int faults = pass(context, OP_TRAIN, draws[0], l->x, l->hidden);
    faults += pass(context, OP_TRAIN, draws[1], l->hidden, l->y);
    return faults + backward(context, draws, l);
}

/* One advance for the step, or one for each layer, which then falls between the first layer's
 * forward and its backward. */
static int device_step(model *m, int advances) {
    isodrop_draw draws[2] = {isodrop_at(0, 0, 0), isodrop_at(0, 0, advances == 1 ? N : 0)};
    draws[0].device_key = &m->saved[0];
    draws[1].device_key = &m->saved[advances - 1];
    int faults = UNLESS_OK(isodrop_advance(gpu.context, &m->generator, 2 * N / advances, m->saved));
    faults += pass(gpu.context, OP_TRAIN, draws[0], m->data.x, m->data.hidden);
    if (advances == 2)
        faults += UNLESS_OK(isodrop_advance(gpu.context, &m->generator, N, &m->saved[1]));
    faults += pass(gpu.context, OP_TRAIN, draws[1], m->data.hidden, m->data.y);
    return faults + backward(gpu.context, draws, &m->data);
}

static void check_replays(int advances) {
    static model expected, found;
    static layers previous;
    /* The second step carries out of the low word of the block number. */
    expected = (model){.generator = {42, 7, ((uint64_t)1 << 34) - 3 * N}};
    for (int i = 0; i < N; i++)
        expected.data.x[i] = expected.data.dy[i] = (float)(i + 1);
    model *device = target_arena(&gpu, 2 * sizeof(model));
    assert_non_null(device);
    model *replayed = device, *eager = device + 1;
    assert_ok(isodrop_upload(gpu.context, replayed, &expected, sizeof expected));
    assert_ok(isodrop_upload(gpu.context, eager, &expected, sizeof expected));

    app_capture_begin(gpu_stream);
    int faults = device_step(replayed, advances);
    const app_graph graph = app_capture_end(gpu_stream);
    assert_non_null(graph.executable);
    faults += UNLESS(graph.nodes == 4U + advances && graph.kernels == graph.nodes);

    for (int step = 0; step < STEPS; step++) {
        isodrop_key generator = expected.generator;
        previous = expected.data;
        faults += eager_step(NULL, &expected.generator, &expected.data);

        faults += eager_step(gpu.context, &generator, &eager->data);
        assert_ok(isodrop_download(gpu.context, &found, eager, sizeof found));
        faults += UNLESS(memcmp(&found.data, &expected.data, sizeof(layers)) == 0);

        app_graph_launch(gpu_stream, graph);
        assert_ok(isodrop_download(gpu.context, &found, replayed, sizeof found));
        faults += UNLESS(memcmp(&found.data, &expected.data, sizeof(layers)) == 0);
        faults += UNLESS(memcmp(&found.generator, &generator, sizeof generator) == 0);
        faults += UNLESS(memcmp(found.data.hidden, previous.hidden, sizeof previous.hidden) != 0);
    }
    app_graph_destroy(graph);
    assert_int_equal(faults, 0);
}

static void replays_equal_eager_steps(void **state) {
    (void)state;
    check_replays(1);
}

static void a_later_advance_does_not_change_backward(void **state) {
    (void)state;
    check_replays(2);
}

int graph_tests(void) {
    const struct CMUnitTest graphs[] = {
        STREAM_TEST(each_operation_is_one_kernel_even_at_first_use),
        STREAM_TEST(long_rows_of_logits_can_be_replayed),
        STREAM_TEST(replays_equal_eager_steps),
        STREAM_TEST(a_later_advance_does_not_change_backward),
        STREAM_TEST(a_context_opens_and_closes_during_capture),
        STREAM_TEST(idle_and_refused_calls_add_no_node),
        STREAM_TEST(an_eager_call_leaves_another_streams_capture_alone),
    };
    return cmocka_run_group_tests(graphs, NULL, NULL);
}
