/* The cases of `isodrop verify`: every operation, in every type, in every `walk`. Here a walk is a
 * layout, chosen to reach one of the backends' walks. */
#ifndef TOOLS_CASES_H
#define TOOLS_CASES_H

#include "../calls/forms.h"

typedef struct operation {
    const char *name;
    call_form form;
} operation;

typedef struct walk {
    const char *name;
    call_layout layout;
    bool in_place, device_key;
    uint64_t offset;
    unsigned only; /* bit o: use it with call_op o; 0: with all but the samplers */
} walk;

/* Each list ends with an entry that has no name. */
extern const operation operations[];
extern const walk walks[];
enum { MOST_OPERATIONS = 96, MOST_WALKS = 64 };

/* Everything that a case reads or writes lies in one block of memory, which starts with these keys.
 * If the case has a device_key, the runner first calls isodrop_advance on them with the count
 * ADVANCE, and the call's device_key is `saved`. */
typedef struct device_keys {
    isodrop_key generator, saved;
} device_keys;
enum { ADVANCE = 1000003 };

typedef struct verify_case {
    api_call call; /* with no pointers */
    bool device_key;
    size_t start[ROLE_COUNT], ids_start[ISODROP_MAX_RANK], keys_start; /* in the block; 0: absent */
    size_t bytes;                                                      /* of the block */
} verify_case;

/* The case's call, with its pointers set into `block`, which is the case's memory or a copy of
 * it. */
api_call call_in_block(const verify_case *c, void *block);

/* Runs a case on its block, in place. Returns NULL, or why it could not. */
typedef const char *case_runner(const verify_case *, unsigned char *block, void *state);

/* The results of one operation in one type. Each has its own fingerprint, so that adding an
 * operation changes no existing one. The digest covers all walks, and decides whether the check
 * passes. The marks only help to find a fault: each is six bits of one walk's digest. */
typedef struct fingerprint {
    const char *operation;
    int dtype;
    uint64_t digest;
    char marks[MOST_WALKS + 1];
} fingerprint;

/* Ends with an entry that has no operation. */
extern const fingerprint known_fingerprints[];

/* NULL if none is known. */
const fingerprint *known_fingerprint(const operation *op, int dtype);

typedef struct outcome {
    int cases;
    char error[512]; /* "" if every case ran */
} outcome;

/* Runs every case, and gives `found` each fingerprint in turn. It stops at the first error. */
typedef void fingerprint_visitor(const operation *op, const fingerprint *print, void *state);
outcome run_cases(case_runner *run, fingerprint_visitor *found, void *state);

#endif
