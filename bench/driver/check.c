#include "check.h"

#include "../../tests/support/evaluate.h"
#include "failure.h"

#include <inttypes.h>
#include <math.h>

enum { SAMPLES = 64 };

typedef struct sample {
    int64_t element;
    call_site site;
    uint64_t found[ROLE_COUNT];
} sample;

/* The job's call as the reference needs it: with the device key added, and with its ids on the
 * host. */
static api_call host_call_of(const job *j) {
    api_call call = j->call;
    call.draw.key = j->whole_key;
    call.draw.ids[0] = call.draw.ids[0] ? j->on->host_ids : NULL;
    return call;
}

static char *address_of(const isodrop_tensor *t, int64_t place) {
    return (char *)t->data + place * type_bits(t->dtype) / 8;
}

static bool load(const job *j, int role, sample *s) {
    const isodrop_tensor *t = &j->call.tensor[role];
    const int64_t place = s->site.place[role];
    char bytes[8];
    if (!succeeded(
            isodrop_download(j->on->context, bytes, address_of(t, place), type_size(t->dtype))))
        return false;
    s->found[role] = ref_load(t->dtype, bytes, t->dtype == ISODROP_BIT ? place % 8 : 0);
    return true;
}

/* Overwrites an output element, so that a call that skips it is noticed. It writes a NaN, an
 * integer out of range, or a byte of a bit mask that drops everything. */
static bool spoil(const job *j, int role, const sample *s) {
    const isodrop_tensor *t = &j->call.tensor[role];
    const uint64_t bits = t->dtype == ISODROP_BIT ? 0 : UINT64_MAX;
    return succeeded(isodrop_upload(j->on->context, address_of(t, s->site.place[role]), &bits,
                                    type_size(t->dtype)));
}

/* The first element, the last, and others spread evenly by steps of the golden ratio. */
static int64_t sampled_element(int64_t elements, int i) {
    return i == 1 ? elements - 1 : (int64_t)(fmod(i * 0.6180339887498949, 1) * (double)elements);
}

static bool is_exact(const api_call *call, const call_constants *constants, const sample *s) {
    sample right = *s;
    call_evaluate(call, constants, s->site.index, right.found);
    for (int role = 0; role < ROLE_COUNT; role++)
        if (call->given[role] && s->found[role] != right.found[role])
            return fail("%s[%" PRId64 "] is %#" PRIx64 ", not %#" PRIx64,
                        call_parameter(call->op, role), s->element, s->found[role],
                        right.found[role]);
    return true;
}

/* A peer that reads an x is a dropout, and one that does not is a generator. */
static bool is_possible(const api_call *call, const sample *s) {
    const int type = call->tensor[ROLE_OUT].dtype;
    const double y = ref_decode(type, s->found[ROLE_OUT]);
    const double kept = ref_decode(type, s->found[ROLE_X]) / (1 - call->p);
    const bool possible =
        call->given[ROLE_X] ? y == 0 || fabs(y / kept - 1) < 0.02 : y >= call->lo && y <= call->hi;
    return possible || fail("element %" PRId64 " cannot be %.17g", s->element, y);
}

bool check(job *j, runner *run, bool own_numbers) {
    sample samples[SAMPLES];
    job_advance(j);
    const api_call call = host_call_of(j);
    const call_constants constants = call_constants_of(&call);
    for (int i = 0; i < SAMPLES; i++) {
        const int64_t element = sampled_element(j->elements, i);
        samples[i] = (sample){element, .site = call_site_of(&call, element)};
        for (int role = 0; role < ROLE_COUNT; role++)
            if (call_writes(&call, role) && !spoil(j, role, &samples[i]))
                return false;
    }
    if (!run(j))
        return false;
    int zeros = 0;
    for (sample *s = samples; s < samples + SAMPLES; s++) {
        for (int role = 0; role < ROLE_COUNT; role++)
            if (call.given[role] && !load(j, role, s))
                return false;
        if (!(own_numbers ? is_possible(&call, s) : is_exact(&call, &constants, s)))
            return false;
        zeros += s->found[ROLE_OUT] == 0;
    }
    return !own_numbers || zeros < SAMPLES / 2 || fail("%d of %d samples are 0", zeros, SAMPLES);
}
