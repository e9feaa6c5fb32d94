/* The speed that the library aims for, by the name of the row. */
#ifndef BENCH_TARGETS_H
#define BENCH_TARGETS_H

#include <stdbool.h>

typedef enum measure {
    SHARE_OF_LIMIT,
    SHARE_OF_DENSE,
    ELEMENT_RATE,
    SPEED_OVER_SCALAR,
    SPEED_OVER_PEER,
    TIME_OVER_SCALAR,
    TIME_OVER_LAUNCH,
    EXTRA_MEMORY
} measure;

typedef struct target {
    const char *label;
    measure measure;
    double goal;
    const char *rows; /* an extended regular expression */
} target;

/* Some targets depend on the model of GPU. */
void targets_for_gpu(const char *device_name);

/* NULL if the row has none. */
const target *target_of(const char *row);

const char *target_unit(const target *aim);
bool target_is_ceiling(const target *aim);

/* For extended regular expressions. A match may be any part of the text. */
bool is_pattern(const char *pattern);
bool matches(const char *pattern, const char *text);

#endif
