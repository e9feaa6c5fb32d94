/* A user's program, as C99 and as C++. Prints the header's version, then the library's. */
#include <isodrop/isodrop.h>
#include <isodrop/philox.h>
#include <isodrop/streams.h>
#include <stdio.h>

int main(void) {
    /* Random123's published answer for a zero counter and key. */
    const uint32_t expected = 0x6627e8d5;
    uint32_t word = 0;
    const isodrop_draw draw = isodrop_at(0, 0, 0);
    const isodrop_tensor out = isodrop_vector(&word, ISODROP_U32, 1);
    int64_t count = -1;
    const isodrop_tensor counts = isodrop_vector(&count, ISODROP_I64, 1);
    isodrop_stream s = isodrop_stream_at(draw.key, 0);
    isodrop_context *context = NULL;
    if (isodrop_open(ISODROP_CPU, 0, &context) != ISODROP_OK ||
        isodrop_bits(context, &draw, &out) != ISODROP_OK ||
        isodrop_poisson(context, &draw, 1e6, NULL, &counts) != ISODROP_OK)
        fprintf(stderr, "%s\n", isodrop_last_error());
    isodrop_close(context);
    if (word != expected || isodrop_word(draw.key, 0, 0) != expected ||
        isodrop_next_poisson(&s, 1e6) != count)
        return 1;
    printf("%d.%d.%d %s\n", ISODROP_VERSION_MAJOR, ISODROP_VERSION_MINOR, ISODROP_VERSION_PATCH,
           isodrop_version());
    return 0;
}
