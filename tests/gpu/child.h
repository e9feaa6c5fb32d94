/* Runs part of a test in a process of its own. */
#ifndef TESTS_GPU_CHILD_H
#define TESTS_GPU_CHILD_H

typedef struct {
    int status;        /* from waitpid: 0 if the body returned 0 */
    char output[8192]; /* the start of its standard output and error */
} child_result;

/* The body must not use cmocka's assertions. */
child_result child_run(int (*body)(const void *argument), const void *argument);

#endif
