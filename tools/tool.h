/* The commands of the isodrop tool, and what they share. It uses the public API only. */
#ifndef TOOLS_TOOL_H
#define TOOLS_TOOL_H

#include <getopt.h>
#include <isodrop/isodrop.h>

enum { EXIT_USAGE = 2 };

/* argv[0] is the command's name. Each returns the exit status. */
int info_command(int argc, char **argv);
int verify_command(int argc, char **argv);
int bits_command(int argc, char **argv);

/* Prints to standard error, and returns status. */
int complain(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The `val` of the next option, with its value in optarg; 0 after the last. Ends the program on
 * --help and on bad usage. A command's list ends with LAST_OPTIONS. */
int next_option(int argc, char **argv, const struct option *options);
// clang-format off
#define LAST_OPTIONS {"help", no_argument, NULL, 'h'}, {NULL, 0, NULL, 0}
// clang-format on

/* A GPU, an instruction set of the CPU, or a GPU backend that has no device. */
typedef struct device {
    isodrop_backend backend;
    char label[32];           /* "cuda 0", "cpu avx2", "hip" */
    isodrop_status status;    /* of opening it */
    isodrop_context *context; /* NULL if that failed; isodrop_last_error says why */
} device;

/* Opens each device in turn, and visits it. Overwrites the variable ISODROP_CPU_ISA. */
void visit_devices(void (*visit)(const device *, void *state), void *state);

/* One line of a command's table. */
void print_device(const device *shown, const char *verdict, const char *detail);

#endif
