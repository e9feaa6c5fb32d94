/* isodrop bits */
#define _POSIX_C_SOURCE 200809L
#include "tool.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 1 << 16 }; /* words */

typedef struct request {
    isodrop_key generator;
    uint64_t count;
    bool endless;
} request;

/* strtoull alone would take a sign, and read a leading 0 as octal. */
static uint64_t parse_number(const char *option, const char *text) {
    char *end = NULL;
    errno = 0;
    const uint64_t value = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || errno != 0)
        exit(complain(EXIT_USAGE, "bits: %s: '%s' is not a number from 0 to 2^64 - 1", option,
                      text));
    return value;
}

static request parse_request(int argc, char **argv) {
    static const struct option options[] = {{"seed", required_argument, NULL, 's'},
                                            {"subsequence", required_argument, NULL, 'q'},
                                            {"offset", required_argument, NULL, 'o'},
                                            {"count", required_argument, NULL, 'c'},
                                            LAST_OPTIONS};
    request asked = {.endless = true};
    for (int option; (option = next_option(argc, argv, options));) {
        if (option == 's') {
            asked.generator.seed = parse_number("--seed", optarg);
        } else if (option == 'q') {
            asked.generator.subsequence = parse_number("--subsequence", optarg);
        } else if (option == 'o') {
            asked.generator.offset = parse_number("--offset", optarg);
        } else {
            asked.count = parse_number("--count", optarg);
            asked.endless = false;
        }
    }
    return asked;
}

static int stream(isodrop_context *context, void *on_device, request asked) {
    static uint32_t words[CHUNK];
    while (asked.endless || asked.count > 0) {
        const size_t n = asked.endless || asked.count > CHUNK ? CHUNK : (size_t)asked.count;
        const isodrop_draw draw = isodrop_take(&asked.generator, n);
        const isodrop_tensor out = isodrop_vector(on_device, ISODROP_U32, (int64_t)n);
        if (isodrop_bits(context, &draw, &out) != ISODROP_OK ||
            isodrop_download(context, words, on_device, n * sizeof words[0]) != ISODROP_OK)
            return complain(EXIT_FAILURE, "bits: %s", isodrop_last_error());
        if (fwrite(words, sizeof words[0], n, stdout) != n) {
            clearerr(stdout);
            /* A statistical test suite closes the pipe when it has read enough. */
            return errno == EPIPE ? EXIT_SUCCESS
                                  : complain(EXIT_FAILURE, "bits: %s", strerror(errno));
        }
        asked.count -= n;
    }
    return EXIT_SUCCESS;
}

int bits_command(int argc, char **argv) {
    const request asked = parse_request(argc, argv);
    if (isatty(STDOUT_FILENO))
        return complain(EXIT_USAGE, "bits: the output is binary; send it to a pipe or a file");
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IONBF, 0);

    isodrop_context *context = NULL;
    void *on_device = NULL;
    int status;
    /* One thread outruns a pipe; more would only spin while they wait for the reader. */
    if (isodrop_open(ISODROP_AUTO, -1, &context) == ISODROP_OK &&
        isodrop_set_threads(context, 1) == ISODROP_OK &&
        isodrop_alloc(context, CHUNK * sizeof(uint32_t), &on_device) == ISODROP_OK) {
        status = stream(context, on_device, asked);
        isodrop_free(context, on_device);
    } else {
        status = complain(EXIT_FAILURE, "bits: %s", isodrop_last_error());
    }
    isodrop_close(context);
    return status;
}
