#include "chain.h"

#include "../../support/random.h"
#include "fixture.h"

/* The links up to ADD_NOISE move the sum to its other buffer. */
typedef enum {
    APP_REVERSE,
    APP_COPY,
    REVERSE,
    ADD_NOISE,
    APP_SET_MASK,
    ADVANCE,
    DRAW_NOISE,
    DROP_NOISE,
    DRAW_MASK,
    APPLY_MASK,
    LINK_KINDS
} link_kind;

static api_call library_link(link_kind kind, chain *m, float *from, float *to, int link) {
    static const call_op ops[LINK_KINDS] = {
        [REVERSE] = OP_TEST,       [ADD_NOISE] = OP_BIAS_DROPOUT_ADD,
        [DRAW_NOISE] = OP_UNIFORM, [DROP_NOISE] = OP_TRAIN,
        [DRAW_MASK] = OP_MASK,     [APPLY_MASK] = OP_BACKWARD_MASKED};
    const isodrop_tensor mask = isodrop_vector(m->mask, ISODROP_BIT, CHAIN_N);
    api_call call = call_on_floats(ops[kind], isodrop_at(3, link, 0), m->noise,
                                   kind <= ADD_NOISE ? to : m->noise, CHAIN_N);
    call.p = 0.1;
    call.draw.device_key = link % 3 ? &m->saved : NULL;
    if (kind == REVERSE) {
        call.tensor[ROLE_X].data = from + CHAIN_N - 1;
        call.tensor[ROLE_X].strides[0] = -1;
    } else if (kind == ADD_NOISE) {
        call.given[ROLE_B] = true;
        call.tensor[ROLE_B] = isodrop_vector(from, ISODROP_F32, CHAIN_N);
    } else if (kind == DRAW_MASK) {
        call.tensor[ROLE_OUT] = mask;
    } else if (kind == DROP_NOISE || kind == APPLY_MASK) {
        call.given[ROLE_MASK] = true;
        call.tensor[ROLE_MASK] = mask;
    }
    return call;
}

int chain_run(isodrop_context *context, void *stream, chain *m, uint64_t seed) {
    int faults = 0, side = 0;
    for (int link = 0; link < CHAIN_LINKS && !faults; link++) {
        /* A slow start lets the queue fill, so that the kernels behind it run back to back. */
        link_kind kind = link ? (link_kind)(random_next(&seed) % LINK_KINDS) : APP_REVERSE;
        if (link % 4 == 3) /* so that the sum records what the other links did */
            kind = ADD_NOISE;
        float *from = m->sum[side], *to = m->sum[!side];
        side ^= kind <= ADD_NOISE;

        if (kind == APP_REVERSE && context) {
            app_reverse_slowly(stream, to, from, CHAIN_N, link ? 20 : 3000);
        } else if (kind == APP_REVERSE) {
            for (int i = 0; i < CHAIN_N; i++)
                to[i] = from[CHAIN_N - 1 - i] + 1;
        } else if (kind == APP_COPY && context) {
            app_copy(stream, to, from, sizeof m->sum[0]);
        } else if (kind == APP_COPY) {
            memcpy(to, from, sizeof m->sum[0]);
        } else if (kind == APP_SET_MASK && context) {
            app_set(stream, m->mask, 0x6d, sizeof m->mask);
        } else if (kind == APP_SET_MASK) {
            memset(m->mask, 0x6d, sizeof m->mask);
        } else if (kind == ADVANCE && context) {
            faults += UNLESS_OK(isodrop_advance(context, &m->generator, CHAIN_N, &m->saved));
        } else if (kind == ADVANCE) {
            m->saved = isodrop_take(&m->generator, CHAIN_N).key;
        } else {
            const api_call call = library_link(kind, m, from, to, link);
            faults += UNLESS_OK(perform(context, &call));
        }
    }
    return faults;
}
