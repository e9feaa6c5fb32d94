/* Works out a call with the reference, element by element. */
#ifndef TESTS_SUPPORT_EVALUATE_H
#define TESTS_SUPPORT_EVALUATE_H

#include "../../calls/forms.h"
#include "streams.h"

#ifdef __cplusplus
extern "C" {
#endif

/* To standard error. The call need not be valid. */
void call_print(const api_call *call);

/* What the reference prepares once for a call, whose output must have a type that it takes. */
typedef struct call_constants {
    bool valid; /* false: the library must refuse one of the scalar arguments */
    ref_range range;
    ref_distribution distribution;
} call_constants;
call_constants call_constants_of(const api_call *call);

/* Whether a categorical draw or a permutation must be refused for its rows: it has rank 0, its last
 * axis is shared, or I32 cannot hold that axis's coordinates. */
bool call_has_bad_rows(const api_call *call);

/* The rest takes valid calls only, whose ids are in host memory. */

/* The place in each operand, and the global index, of the output's element e in row-major order.
 * In a categorical draw they are the place of the row's first logit, and the index of coordinate 0.
 */
typedef struct call_site {
    int64_t place[ROLE_COUNT];
    uint64_t index;
} call_site;
call_site call_site_of(const api_call *call, int64_t e);

/* Reads the inputs' entries of `value` and sets the outputs'. It ignores draw.device_key, and
 * takes no categorical draw, which needs a whole row. */
void call_evaluate(const api_call *call, const call_constants *constants, uint64_t index,
                   uint64_t value[ROLE_COUNT]);

/* Does the whole call. Its data, device_key and row keys must be in host memory too. */
void call_reference(const api_call *call);

#ifdef __cplusplus
}
#endif

#endif
