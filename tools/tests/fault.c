/* Linked into a copy of the tool with --wrap, to spoil isodrop_fill for f16 rows with an odd pitch.
 * FAULT=value flips one bit, FAULT=padding writes between rows, and FAULT=error fails the call. */
#include <isodrop/isodrop.h>
#include <stdlib.h>
#include <string.h>

isodrop_status __real_isodrop_fill(isodrop_context *context, double value,
                                   const isodrop_tensor *out);

isodrop_status __wrap_isodrop_fill(isodrop_context *context, double value,
                                   const isodrop_tensor *out) {
    const char *fault = getenv("FAULT");
    const isodrop_status status = __real_isodrop_fill(context, value, out);
    if (!fault || out->dtype != ISODROP_F16 || out->rank != 2 || out->strides[0] != 133)
        return status;
    if (strcmp(fault, "error") == 0)
        return __real_isodrop_fill(context, value, NULL);

    uint16_t *victim = (uint16_t *)out->data + out->shape[1] - (strcmp(fault, "value") == 0);
    uint16_t bits = 0;
    isodrop_download(context, &bits, victim, sizeof bits);
    bits ^= 1;
    return isodrop_upload(context, victim, &bits, sizeof bits);
}
