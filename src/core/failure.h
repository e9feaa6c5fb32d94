/* Why something failed. It travels in the caller's buffer, since a module imports nothing from the
 * core, and since a failure that AUTO passes over must leave the thread's last error alone. */
#ifndef ISODROP_CORE_FAILURE_H
#define ISODROP_CORE_FAILURE_H

#include <isodrop/isodrop.h>

#include <stdio.h>

typedef struct failure {
    char text[768];
} failure;

/* Writes the printf-style reason, and has the value of the status. */
#define FAIL(why, status, ...)                                                                     \
    ((void)snprintf((why)->text, sizeof(why)->text, __VA_ARGS__), (status))

/* The reason reads "argument: cause". */
#define REFUSE(why, ...) FAIL(why, ISODROP_ERROR_ARGUMENT, __VA_ARGS__)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const isodrop_status tried = (call);                                                       \
        if (tried != ISODROP_OK)                                                                   \
            return tried;                                                                          \
    } while (0)

#endif
