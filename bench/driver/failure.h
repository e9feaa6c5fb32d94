/* A step that fails returns false, and leaves its reason here. */
#ifndef BENCH_FAILURE_H
#define BENCH_FAILURE_H

#include <isodrop/isodrop.h>
#include <stdbool.h>

enum { REASON_SIZE = 256 };

/* Returns false. */
__attribute__((format(printf, 1, 2))) bool fail(const char *format, ...);

/* Whether a call of the library succeeded. */
bool succeeded(isodrop_status status);

const char *failure_reason(void);

#endif
