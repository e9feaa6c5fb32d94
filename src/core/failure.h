/* The message that says why something failed. It is written to a buffer that the caller passes, and
 * not straight to the thread's last error. That is because a module imports nothing from the core,
 * and because a failure that ISODROP_AUTO passes over must leave the last error alone. */
#ifndef ISODROP_CORE_FAILURE_H
#define ISODROP_CORE_FAILURE_H

#include <isodrop/isodrop.h>

#include <stdio.h>

typedef struct failure {
    char text[768];
} failure;

/* Writes the printf-style reason to `why`, and evaluates to `status`. */
#define FAIL(why, status, ...)                                                                     \
    ((void)snprintf((why)->text, sizeof(why)->text, __VA_ARGS__), (status))

/* Fails with ISODROP_ERROR_ARGUMENT. Write the reason as "argument: cause". */
#define REFUSE(why, ...) FAIL(why, ISODROP_ERROR_ARGUMENT, __VA_ARGS__)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const isodrop_status tried = (call);                                                       \
        if (tried != ISODROP_OK)                                                                   \
            return tried;                                                                          \
    } while (0)

#endif
