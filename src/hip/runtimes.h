/* Finds the copies of HIP's runtime in the process. PyTorch's wheels bring their own, and the
 * streams and pointers of one copy mean nothing to another. Both the core and the module use this
 * file. */
#ifndef ISODROP_HIP_RUNTIMES_H
#define ISODROP_HIP_RUNTIMES_H

#include <link.h>
#include <string.h>

typedef struct hip_runtimes {
    int count;            /* up to 2 */
    const char *paths[2]; /* in the order of loading */
} hip_runtimes;

static inline int note_hip_runtime(struct dl_phdr_info *object, size_t size, void *runtimes) {
    hip_runtimes *found = (hip_runtimes *)runtimes;
    const char *slash = strrchr(object->dlpi_name, '/');
    (void)size;
    if (strstr(slash ? slash : object->dlpi_name, "libamdhip64"))
        found->paths[found->count++] = object->dlpi_name;
    return found->count == 2;
}

static inline hip_runtimes loaded_hip_runtimes(void) {
    hip_runtimes found = {0, {NULL, NULL}};
    dl_iterate_phdr(note_hip_runtime, &found);
    return found;
}

#endif
