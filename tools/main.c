/* The command line. */
#include "tool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: isodrop COMMAND [OPTION]...\n"
    "\n"
    "  info      List the devices and instruction sets, and why any is missing.\n"
    "\n"
    "  verify    Run every operation on every one present, and compare with known digests.\n"
    "    --require=LIST     fail unless these backends are present: cpu,cuda,hip\n"
    "\n"
    "  bits      Write the random stream to standard output, as raw 32-bit words.\n"
    "    --seed=N, --subsequence=N, --offset=N\n"
    "                       the key, in decimal or as 0x... (default: 0)\n"
    "    --count=N          how many words (default: until the reader stops)\n"
    "\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 on success, 1 on a difference or a failure, 2 on bad usage.\n";

int complain(int status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("isodrop: ", stderr);
    vfprintf(stderr, format, values);
    fputs(status == EXIT_USAGE ? "\nTry 'isodrop --help'.\n" : "\n", stderr);
    va_end(values);
    return status;
}

/* Output that was lost, to a full disk say, turns success into failure. */
static int finish(int status) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain(EXIT_FAILURE, "cannot write to standard output");
    return status;
}

static int print_help(void) {
    fputs(help, stdout);
    return finish(EXIT_SUCCESS);
}

int next_option(int argc, char **argv, const struct option *options) {
    const char *word = argv[optind];
    const int option = getopt_long(argc, argv, "+:", options, NULL);
    if (option == 'h')
        exit(print_help());
    if (option == ':')
        exit(complain(EXIT_USAGE, "%s: %s needs a value", argv[0], word));
    if (option == '?')
        exit(complain(EXIT_USAGE, "%s: unknown option '%s'", argv[0], word));
    if (option == -1 && optind < argc)
        exit(complain(EXIT_USAGE, "%s: unexpected argument '%s'", argv[0], argv[optind]));
    return option == -1 ? 0 : option;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int (*run)(int, char **);
    } commands[] = {{"info", info_command}, {"verify", verify_command}, {"bits", bits_command}};

    if (argc < 2)
        return complain(EXIT_USAGE, "a command is needed: info, verify or bits");
    if (strcmp(argv[1], "--help") == 0)
        return print_help();
    if (strcmp(argv[1], "--version") == 0) {
        printf("isodrop %s\n", isodrop_version());
        return finish(EXIT_SUCCESS);
    }
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return finish(commands[i].run(argc - 1, argv + 1));
    return complain(EXIT_USAGE, "unknown command '%s'", argv[1]);
}
