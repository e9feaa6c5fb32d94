/* Works out the fingerprints of `isodrop verify` with the scalar reference, and not the library's
 * backends, and compares them with the known ones. The cases must also reach every GPU kernel.
 * With --print it writes tools/known.c instead. */
#include "../../tests/support/evaluate.h"
#include "../../tests/support/recorder.h"
#include "../cases.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *run_with_reference(const verify_case *c, unsigned char *block, void *unused) {
    (void)unused;
    if (c->device_key) {
        device_keys *keys = (device_keys *)block;
        keys->saved = keys->generator;
        keys->generator.offset += ADVANCE;
    }
    const api_call call = call_in_block(c, block);
    call_reference(&call);
    return call_invoke(recorder(), &call) == ISODROP_OK ? NULL : isodrop_last_error();
}

typedef struct tally {
    int passed, failed;
} tally;

static void compare(const operation *op, const fingerprint *found, void *state) {
    tally *count = state;
    const fingerprint *known = known_fingerprint(op, found->dtype);
    const bool same =
        known && known->digest == found->digest && strcmp(known->marks, found->marks) == 0;
    if (!same)
        printf("%s, %s: not the known fingerprint\n", op->name, type_name(found->dtype));
    ++*(same ? &count->passed : &count->failed);
}

static void print(const operation *op, const fingerprint *found, void *unused) {
    (void)unused;
    printf("    {\"%s\", ISODROP_", op->name);
    for (const char *letter = type_name(found->dtype); *letter; letter++)
        putchar(toupper((unsigned char)*letter));
    printf(", 0x%016" PRIx64 ",\n     \"%s\"},\n", found->digest, found->marks);
}

static outcome print_all(void) {
    puts("/* Written by tools/tests/digests --print, from the tests' reference and not the "
         "library. */\n"
         "#include \"cases.h\"\n\n"
         "// clang-format off\n"
         "const fingerprint known_fingerprints[] = {");
    const outcome result = run_cases(run_with_reference, print, NULL);
    puts("    {.operation = NULL},\n};\n// clang-format on");
    return result;
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--print") == 0)
        return print_all().error[0] != '\0';
    tally count = {0};
    const outcome result = run_cases(run_with_reference, compare, &count);
    printf("digests: %d passed, %d failed %s\n", count.passed, count.failed, result.error);
    return kernels_missed() != 0 || count.failed != 0 || result.error[0] != '\0';
}
