#include "test.h"

#include "child.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

child_result child_run(int (*body)(const void *argument), const void *argument) {
    child_result result = {0};
    FILE *output = tmpfile();
    assert_non_null(output);
    fflush(NULL);
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        /* At a crash, cmocka's handlers would go on to the next test inside the child. */
        const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
        for (int i = 0; i < COUNT(crashes); i++)
            signal(crashes[i], SIG_DFL);
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(output), STDERR_FILENO);
        const int faults = body(argument);
        fflush(NULL);
        _exit(faults != 0);
    }
    assert_int_equal(waitpid(child, &result.status, 0), child);
    assert_true(pread(fileno(output), result.output, sizeof result.output - 1, 0) >= 0);
    fclose(output);
    return result;
}
