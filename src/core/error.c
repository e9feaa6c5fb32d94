/* The thread's last error. */
#include "config.h"

#include "core.h"

static _Thread_local char last_error[sizeof(failure) + 64];

const char *isodrop_last_error(void) {
    return last_error;
}

isodrop_status isodrop_report(const char *function, isodrop_status status, const failure *why) {
    if (status != ISODROP_OK)
        (void)snprintf(last_error, sizeof last_error, "%s: %s", function, why->text);
    return status;
}
