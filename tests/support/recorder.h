/* Finds the GPU kernel that a call would launch, with no GPU. The calls' memory is never touched.
 */
#ifndef TESTS_SUPPORT_RECORDER_H
#define TESTS_SUPPORT_RECORDER_H

#include <isodrop/isodrop.h>

/* A context for operations only. It is not to be closed, and is for one thread. */
isodrop_context *recorder(void);

/* "dense", "rows", "staged", "tiles", "columns" or "general": of the latest call that had work to
 * do. */
const char *recorded_walk(void);

/* Prints each kernel that no call has reached since it was last asked, and returns their number. */
int kernels_missed(void);

#endif
