#include "config.h"

#include "failure.h"
#include "job.h"
#include "report.h"
#include "suites.h"

#include <getopt.h>
#include <stdlib.h>

enum { MIN_SIZE = 16, MAX_SIZE = 32, EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: isodrop-bench [OPTION]...\n"
    "Checks and times each operation beside its limit: the best plain copy, fill or add\n"
    "of as many bytes. Rows are named machine/operation/type/layout[/peer].\n"
    "\n"
    "  --filter REGEX  run only the rows whose name or target label matches, and their peers\n"
    "  --skip REGEX    leave out the rows and peers that match\n"
    "  --csv FILE      write the rows to FILE as well\n"
    "  --size N        large tensors have 2^N elements (16 to 32; the targets are for 28)\n"
    "  --effort X      spend X times as long on each row (default 1)\n"
    "  --help          print this text\n"
    "\n"
    "The columns are the median time, the limit's, the limit's as a share of it, and elements\n"
    "per second. ISODROP_BACKEND, ISODROP_CPU_ISA and OMP_NUM_THREADS choose what runs.\n"
    "The exit status is 1 if a row failed or none matched. A missed target is not a failure.\n";

typedef struct options {
    const char *filter, *skip, *csv;
    scale by;
} options;

static void refuse(const char *option, const char *cause) {
    fprintf(stderr, "isodrop-bench: %s: %s\n", option, cause);
    exit(EXIT_USAGE);
}

static const char *pattern_of(const char *option, const char *text) {
    if (!is_pattern(text))
        refuse(option, "not an extended regular expression");
    return text;
}

static double number_of(const char *option, const char *text, double least, double most) {
    char *end = NULL;
    const double value = strtod(text, &end);
    if (*end || !(value >= least && value <= most)) {
        fail("'%s' is not a number from %g to %g", text, least, most);
        refuse(option, failure_reason());
    }
    return value;
}

static options parse(int argc, char **argv) {
    static const struct option known[] = {{"filter", required_argument, NULL, 'f'},
                                          {"skip", required_argument, NULL, 'k'},
                                          {"csv", required_argument, NULL, 'c'},
                                          {"size", required_argument, NULL, 's'},
                                          {"effort", required_argument, NULL, 'e'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    options chosen = {.by = {28, 1}};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;)
        switch (option) {
        case 'f':
            chosen.filter = pattern_of("--filter", optarg);
            break;
        case 'k':
            chosen.skip = pattern_of("--skip", optarg);
            break;
        case 'c':
            chosen.csv = optarg;
            break;
        case 's':
            chosen.by.size = (int)number_of("--size", optarg, MIN_SIZE, MAX_SIZE);
            break;
        case 'e':
            chosen.by.effort = number_of("--effort", optarg, 0.01, 100);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            fputs(usage, stderr);
            exit(EXIT_USAGE);
        }
    if (optind < argc)
        refuse(argv[optind], "not an option");
    return chosen;
}

static void close_machine(machine *m) {
    if (m->context)
        release_buffers(m);
    isodrop_close(m->context);
}

int main(int argc, char **argv) {
    const options chosen = parse(argc, argv);
    FILE *csv = chosen.csv ? fopen(chosen.csv, "w") : NULL;
    if (chosen.csv && !csv) {
        perror(chosen.csv);
        return EXIT_FAILURE;
    }
    machine cpu = {.name = "cpu"}, gpu = {.name = "gpu"};
    printf("isodrop %s; large tensors have 2^%d elements\n", isodrop_version(), chosen.by.size);
    if (gpu_open(&gpu))
        printf("gpu: %s, %s\n", isodrop_device_name(gpu.context),
               isodrop_backend_name(isodrop_backend_of(gpu.context)));
    else
        printf("gpu: none (%s)\n", failure_reason());
    if (cpu_open(&cpu))
        printf("cpu: %s, %d threads (cpu1: one)\n", isodrop_device_name(cpu.context), cpu.threads);
    else
        printf("cpu: none (%s)\n", failure_reason());

    targets_for_gpu(isodrop_device_name(gpu.context));
    report_begin(chosen.filter, chosen.skip, csv);
    gpu_suite(&gpu, chosen.by);
    close_machine(&gpu);
    cpu_suite(&cpu, chosen.by);
    close_machine(&cpu);
    const bool passed = report_end();
    if (csv && (ferror(csv) | fclose(csv))) {
        perror(chosen.csv);
        return EXIT_FAILURE;
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
