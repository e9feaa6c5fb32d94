#include "functions.h"

#define DESCRIBE_DRAW(name, place) {DRAW, #name, offsetof(arguments, place)},
#define DESCRIBE_FLAGS(name, place) {FLAGS, #name, offsetof(arguments, place)},
#define DESCRIBE_REAL(name, place) {REAL, #name, offsetof(arguments, place)},
#define DESCRIBE_INTEGER(name, place) {INTEGER, #name, offsetof(arguments, place)},
#define DESCRIBE_KEYS(name, place) {KEYS, #name, AT_KEYS},
#define DESCRIBE_MAY_READ(name, place) {MAY_READ, #name, AT_##place},
#define DESCRIBE_MAY_WRITE(name, place) {MAY_WRITE, #name, AT_##place},
#define DESCRIBE_BROADCASTS(name, place) {BROADCASTS, #name, AT_##place},
#define DESCRIBE_READS(name, place) {READS, #name, AT_##place},
#define DESCRIBE_WRITES(name, place) {WRITES, #name, AT_##place},
#define DESCRIBE(tag, name, operation, preparation, ...)                                           \
    [CALL_##tag] = {#name, {EACH_PARAMETER(DESCRIBE_, __VA_ARGS__)}},

const function functions[FUNCTIONS] = {
    [CALL_ADVANCE] = {"advance", {{WRITES, "generator", AT_X}, {MAY_WRITE, "saved", AT_OUT}}},
    [CALL_SYNCHRONIZE] = {"synchronize", {{READS, "any array of the device", AT_X}}},
    CALL_TABLE(DESCRIBE)};

static void *data_of(const isodrop_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

#define PASS_DRAW(name, place) , &given->place
#define PASS_FLAGS(name, place) , given->place
#define PASS_REAL PASS_FLAGS
#define PASS_INTEGER PASS_FLAGS
#define PASS_KEYS(name, place) , data_of(given->operand[AT_KEYS])
#define PASS_READS(name, place) , given->operand[AT_##place]
#define PASS_WRITES PASS_READS
#define PASS_MAY_READ PASS_READS
#define PASS_MAY_WRITE PASS_READS
#define PASS_BROADCASTS PASS_READS
#define INVOKE(tag, name, operation, preparation, ...)                                             \
    case CALL_##tag:                                                                               \
        return isodrop_##name(context EACH_PARAMETER(PASS_, __VA_ARGS__));

isodrop_status invoke(function_tag tag, isodrop_context *context, const arguments *given) {
    switch (tag) {
        CALL_TABLE(INVOKE)
    case CALL_ADVANCE:
        return isodrop_advance(context, data_of(given->operand[AT_X]), given->draw.count,
                               data_of(given->operand[AT_OUT]));
    default:
        return isodrop_synchronize(context);
    }
}
