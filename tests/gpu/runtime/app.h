/* An application that uses the vendor's runtime itself, beside isodrop. The tests are plain C, and
 * are linked with its CUDA or its HIP build. An error of the runtime fails the running test. */
#ifndef TESTS_GPU_APP_H
#define TESTS_GPU_APP_H

#include <isodrop/isodrop.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

isodrop_backend app_backend(void);
int app_device_count(void);
int app_device(void);
void app_set_device(int device);
bool app_reaches_pageable_memory(void);

/* AMD's runtime is a shared library, so isodrop and the application have one last error. */
bool app_shares_last_error(void);
/* Leaves an error for app_take_error to find, and returns its code. */
int app_cause_error(void);
int app_take_error(void);

/* A stream that does not wait for the default one. */
void *app_stream_create(void);
void app_stream_destroy(void *stream);
void *app_stream_per_thread(void);
void app_wait(void *stream);
/* Later work of `stream` comes after the present work of `other`. */
void app_follow(void *stream, void *other);

typedef enum { APP_DEVICE, APP_PINNED, APP_MANAGED } app_memory;

/* NULL if the device has no memory of that kind. */
void *app_alloc(app_memory kind, size_t bytes);
void app_free(app_memory kind, void *memory);

/* These are queued on the stream, and do not wait. */
void *app_alloc_in_order(void *stream, size_t bytes);
void app_free_in_order(void *stream, void *memory);
void app_copy(void *stream, void *to, const void *from, size_t bytes);
void app_set(void *stream, void *to, int byte, size_t bytes);
/* A kernel for to[i] = from[n - 1 - i] + 1. It idles first, so that work which does not wait for
 * it overtakes it. */
void app_reverse_slowly(void *stream, float *to, const float *from, int n, int microseconds);
/* A kernel that traps. Returns once the runtime has reported that. */
void app_trap(void *stream);

typedef struct {
    void *executable; /* NULL if something broke the capture */
    size_t nodes, kernels;
} app_graph;

/* The strictest mode, in which an allocation or a wait on any thread breaks the capture. */
void app_capture_begin(void *stream);
app_graph app_capture_end(void *stream);
void app_graph_launch(void *stream, app_graph graph);
void app_graph_destroy(app_graph graph);

/* Fails the running test. The tests define it, which keeps cmocka's macros out of GPU code. */
void app_fail(const char *call, const char *error);

#ifdef __cplusplus
}
#endif

#endif
