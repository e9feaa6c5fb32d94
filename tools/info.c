/* isodrop info */
#include "tool.h"

#include <stdio.h>
#include <stdlib.h>

static void describe(const device *found, void *unused) {
    (void)unused;
    if (found->context)
        print_device(found, "present", isodrop_device_name(found->context));
    else
        print_device(found, "missing", isodrop_last_error());
}

int info_command(int argc, char **argv) {
    static const struct option options[] = {LAST_OPTIONS};
    next_option(argc, argv, options);

    printf("isodrop %s\n", isodrop_version());
    isodrop_context *chosen = NULL;
    if (isodrop_open(ISODROP_AUTO, -1, &chosen) == ISODROP_OK)
        printf("default: %s (%s)\n\n", isodrop_backend_name(isodrop_backend_of(chosen)),
               isodrop_device_name(chosen));
    else
        printf("default: none (%s)\n\n", isodrop_last_error());
    isodrop_close(chosen);

    visit_devices(describe, NULL);
    return EXIT_SUCCESS;
}
