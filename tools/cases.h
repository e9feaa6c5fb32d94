/* The cases of `isodrop verify`: every operation, in every type, over every walk. */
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
    unsigned only; /* bit o: it runs with call_op o; 0: with all that are not samplers */
} walk;

/* Each list ends with an entry that has no name. */
extern const operation operations[];
extern const walk walks[];
enum { MOST_OPERATIONS = 96, MOST_WALKS = 64 };

/* Everything that a case reads or writes lies in one block of memory, which starts with these.
 * With device_key, a runner advances the generator by ADVANCE and draws from the saved key. */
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

/* The case's call on a copy of its block. */
api_call call_in_block(const verify_case *c, void *block);

/* Runs a case on its block, in place. Returns NULL, or why it could not. */
typedef const char *case_runner(const verify_case *, unsigned char *block, void *state);

/* What one operation gives in one type, so that adding another changes none. The digest covers all
 * walks and decides. The marks only point at a fault: each is six bits of one walk's digest. */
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
