#include "failure.h"

#include <stdarg.h>
#include <stdio.h>

static char reason[REASON_SIZE];

bool fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return false;
}

bool succeeded(isodrop_status status) {
    return status == ISODROP_OK || fail("%s", isodrop_last_error());
}

const char *failure_reason(void) {
    return reason;
}
