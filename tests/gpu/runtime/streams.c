/* Stream order, and several streams and host threads at once. */
#include "chain.h"
#include "fixture.h"

#include <pthread.h>

enum { WORKERS = 8, SEEDS = 2 };
static chain expected[SEEDS];

static int work_out_chains(void **state) {
    int faults = 0;
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++)
        faults += chain_run(NULL, NULL, &expected[seed], seed);
    return faults;
}

static chain *zeroed_chains(int count) {
    chain *memory = target_arena(&gpu, count * sizeof(chain));
    assert_non_null(memory);
    app_set(gpu_stream, memory, 0, count * sizeof(chain));
    app_wait(gpu_stream);
    return memory;
}

/* With no wait of its own: the download must come after the stream's work. */
static int chain_differs(isodrop_context *context, const chain *memory, int seed) {
    chain found;
    return UNLESS_OK(isodrop_download(context, &found, memory, sizeof found)) ||
           UNLESS(memcmp(&found, &expected[seed], sizeof found) == 0);
}

static void check_chain_on(void *stream) {
    assert_ok(isodrop_set_stream(gpu.context, stream));
    for (int round = 0; round < 5 * SEEDS; round++) {
        chain *memory = zeroed_chains(1);
        assert_int_equal(chain_run(gpu.context, stream, memory, round % SEEDS), 0);
        assert_false(chain_differs(gpu.context, memory, round % SEEDS));
    }
}

static void order_holds_on_the_applications_stream(void **state) {
    (void)state;
    check_chain_on(gpu_stream);
}

static void order_holds_on_the_default_stream(void **state) {
    (void)state;
    check_chain_on(NULL);
}

static void order_holds_on_the_per_thread_stream(void **state) {
    (void)state;
    check_chain_on(app_stream_per_thread());
}

static void order_holds_in_a_graph(void **state) {
    chain *memory = zeroed_chains(1);
    (void)state;
    app_capture_begin(gpu_stream);
    app_set(gpu_stream, memory, 0, sizeof *memory);
    int faults = chain_run(gpu.context, gpu_stream, memory, 0);
    const app_graph graph = app_capture_end(gpu_stream);
    assert_non_null(graph.executable);
    for (int replay = 0; replay < 5; replay++) {
        app_graph_launch(gpu_stream, graph);
        faults += chain_differs(gpu.context, memory, 0);
    }
    app_graph_destroy(graph);
    assert_int_equal(faults, 0);
}

/* One context moves from stream to stream, and the application joins them with events. */
static void several_streams_run_at_once(void **state) {
    chain *memory = zeroed_chains(WORKERS);
    void *streams[WORKERS];
    int faults = 0;
    (void)state;
    for (int i = 0; i < WORKERS; i++) {
        streams[i] = app_stream_create();
        faults += UNLESS_OK(isodrop_set_stream(gpu.context, streams[i]));
        faults += chain_run(gpu.context, streams[i], &memory[i], i % SEEDS);
        app_follow(gpu_stream, streams[i]);
    }
    faults += UNLESS_OK(isodrop_set_stream(gpu.context, gpu_stream));
    for (int i = WORKERS - 1; i >= 0; i--) {
        faults += chain_differs(gpu.context, &memory[i], i % SEEDS);
        app_stream_destroy(streams[i]);
    }
    assert_int_equal(faults, 0);
}

typedef struct {
    chain *memory;
    bool shares_context;
    int seed, faults;
} worker;

static void *work(void *argument) {
    worker *w = argument;
    isodrop_context *own = NULL;
    void *stream = w->shares_context ? gpu_stream : app_stream_create();
    if (!w->shares_context)
        w->faults = UNLESS_OK(isodrop_open(app_backend(), -1, &own)) ||
                    UNLESS_OK(isodrop_set_stream(own, stream));
    isodrop_context *context = w->shares_context ? gpu.context : own;
    w->faults += chain_run(context, stream, w->memory, w->seed);
    w->faults += chain_differs(context, w->memory, w->seed);
    isodrop_close(own);
    if (!w->shares_context)
        app_stream_destroy(stream);
    return NULL;
}

static void check_threads(bool share_context) {
    chain *memory = zeroed_chains(WORKERS);
    pthread_t threads[WORKERS];
    worker workers[WORKERS];
    int faults = 0;
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = (worker){&memory[i], share_context, i % SEEDS, 0};
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(threads[i], NULL);
        faults += workers[i].faults;
    }
    assert_int_equal(faults, 0);
}

static void threads_each_have_a_context_and_a_stream(void **state) {
    (void)state;
    check_threads(false);
}

static void threads_share_one_context(void **state) {
    (void)state;
    check_threads(true);
}

/* The host sees pinned memory change, and so whether a call waited for a slow kernel. */
static void blocking_calls_come_after_the_streams_work(void **state) {
    enum { DELAY = 20000 };
    float *seen = app_alloc(APP_PINNED, 2 * sizeof(float));
    float *source = seen + 1, value = 0;
    void *device = NULL;
    (void)state;
    assert_ok(isodrop_alloc(gpu.context, sizeof value, &device));
    assert_ok(isodrop_upload(gpu.context, device, &value, sizeof value));
    *seen = 0;

    app_reverse_slowly(gpu_stream, seen, device, 1, DELAY);
    int faults = UNLESS_OK(isodrop_synchronize(gpu.context));
    faults += UNLESS(*seen == 1);

    /* An upload neither overtakes the kernel, nor reads its source after it has returned. */
    *source = 10;
    *seen = 0;
    app_reverse_slowly(gpu_stream, seen, device, 1, DELAY);
    faults += UNLESS_OK(isodrop_upload(gpu.context, device, source, sizeof value));
    *source = -1;
    faults += UNLESS(*seen == 1);

    app_reverse_slowly(gpu_stream, device, device, 1, DELAY);
    faults += UNLESS_OK(isodrop_download(gpu.context, seen, device, sizeof value));
    faults += UNLESS(*seen == 11);

    app_reverse_slowly(gpu_stream, seen, device, 1, DELAY);
    faults += UNLESS_OK(isodrop_free(gpu.context, device));
    faults += UNLESS(*seen == 12);

    app_free(APP_PINNED, seen);
    assert_int_equal(faults, 0);
}

int stream_tests(void) {
    const struct CMUnitTest streams[] = {
        STREAM_TEST(order_holds_on_the_applications_stream),
        STREAM_TEST(order_holds_on_the_default_stream),
        STREAM_TEST(order_holds_on_the_per_thread_stream),
        STREAM_TEST(order_holds_in_a_graph),
        STREAM_TEST(several_streams_run_at_once),
        STREAM_TEST(threads_each_have_a_context_and_a_stream),
        STREAM_TEST(threads_share_one_context),
        STREAM_TEST(blocking_calls_come_after_the_streams_work),
    };
    return cmocka_run_group_tests(streams, work_out_chains, NULL);
}
