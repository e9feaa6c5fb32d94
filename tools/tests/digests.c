/* Works out the digests of `isodrop verify` with the scalar reference, and no operation of the
 * library. Prints each that is not the known one. */
#include "../../tests/support/call.h"
#include "../cases.h"

#include <inttypes.h>
#include <stdio.h>

static const char *run_with_reference(const verify_case *c, unsigned char *block, void *unused) {
    static const call_op ops[] = {[CALL_BITS] = OP_BITS,
                                  [CALL_UNIFORM] = OP_UNIFORM,
                                  [CALL_UNIFORM_INT] = OP_UNIFORM_INT,
                                  [CALL_MASK] = OP_MASK,
                                  [CALL_FILL] = OP_FILL,
                                  [CALL_THRESHOLD] = OP_THRESHOLD,
                                  [CALL_TRAIN] = OP_TRAIN,
                                  [CALL_TEST] = OP_TEST,
                                  [CALL_BACKWARD] = OP_BACKWARD,
                                  [CALL_BACKWARD_MASKED] = OP_BACKWARD_MASKED,
                                  [CALL_BIAS_DROPOUT_ADD] = OP_BIAS_DROPOUT_ADD};
    static const int roles[] = {[X] = ROLE_X,
                                [BIAS] = ROLE_BIAS,
                                [RESIDUAL] = ROLE_RESIDUAL,
                                [MASK] = ROLE_MASK,
                                [OUT] = ROLE_OUT};
    (void)unused;
    const operation *op = c->operation;
    test_call call = {.op = ops[op->function],
                      .draw = c->draw,
                      .p = c->p,
                      .flags = op->flags,
                      .lo = op->lo,
                      .hi = op->hi,
                      .threshold = c->threshold,
                      .int_lo = (int64_t)op->lo,
                      .int_hi = (int64_t)op->hi};
    for (int i = 0; i < OPERANDS; i++) {
        call.given[roles[i]] = c->tensor[i].dtype != 0;
        call.tensor[roles[i]] = c->tensor[i];
        call.tensor[roles[i]].data = block + c->start[i];
    }
    if (c->device_key) {
        device_keys *keys = (device_keys *)block;
        keys->saved = keys->generator;
        keys->generator.offset += ADVANCE;
        call.draw.device_key = &keys->saved;
    }
    call_reference(&call);
    return NULL;
}

int main(void) {
    const outcome result = run_cases(run_with_reference, NULL);
    int failed = 0;
    for (int i = 0; i < DIGESTS; i++) {
        if (result.digests[i] != known_at(i)->digest) {
            printf("KNOWN(\"%s\", 0x%016" PRIx64 ")\n", known_at(i)->name, result.digests[i]);
            failed++;
        }
    }
    printf("digests: %d passed, %d failed\n", DIGESTS - failed, failed);
    return failed != 0;
}
