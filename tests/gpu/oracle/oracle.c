/* isodrop_bits on every target against the vendors' own generators. */
#include "../test.h"

#include "oracle.h"

enum { N = 1003 };

typedef struct {
    const char *name;
    void (*words)(isodrop_key key, uint32_t *words, int n);
    const char *only_target; /* set where the words go to that target's memory */
} oracle;

static const oracle oracles[] = {
#ifdef HAVE_CURAND
    {"cuRAND", curand_words, NULL},
    {"cuRAND in a kernel", curand_words_on_device, "cuda"},
#endif
#ifdef HAVE_HIPRAND
    {"hipRAND", hiprand_words, NULL},
#endif
};

typedef struct {
    const oracle *oracle;
    const char *target;
    char title[64];
} pairing;

static int differences(test_target *target, const oracle *oracle, isodrop_key key) {
    uint32_t expected[N] = {0}, found[N] = {0};
    uint32_t *memory = target_arena(target, sizeof found);
    assert_non_null(memory);
    assert_ok(isodrop_upload(target->context, memory, found, sizeof found));
    oracle->words(key, oracle->only_target ? memory : expected, N);
    if (oracle->only_target)
        assert_ok(isodrop_download(target->context, expected, memory, sizeof expected));

    const isodrop_draw draw = isodrop_at(key.seed, key.subsequence, key.offset);
    const isodrop_tensor out = isodrop_vector(memory, ISODROP_U32, N);
    assert_ok(isodrop_upload(target->context, memory, found, sizeof found));
    assert_ok(isodrop_bits(target->context, &draw, &out));
    assert_ok(isodrop_download(target->context, found, memory, sizeof found));
    for (int i = 0; i < N; i++)
        if (found[i] != expected[i]) {
            fprintf(stderr, "key {%#llx, %#llx, %#llx}: word %d is %#x, not %#x\n",
                    (unsigned long long)key.seed, (unsigned long long)key.subsequence,
                    (unsigned long long)key.offset, i, found[i], expected[i]);
            return 1;
        }
    return 0;
}

static void bits_are_the_standard_stream(void **state) {
    /* None reaches position 2^64, where ours wraps and theirs goes on. */
    static const isodrop_key keys[] = {{0, 0, 0},
                                       {42, 1, 44126572},
                                       {0x243f6a8885a308d3, 0xffffffff, (1ULL << 32) - 500},
                                       {1ULL << 32, 1ULL << 32, (1ULL << 34) - 500},
                                       {UINT64_MAX, UINT64_MAX, UINT64_MAX - 2 * N}};
    const pairing *pair = *state;
    test_target target;
    int faults = 0;
    require_target(pair->target, &target);
    for (int i = 0; i < COUNT(keys); i++)
        for (isodrop_key key = keys[i]; key.offset < keys[i].offset + 4; key.offset++)
            faults += differences(&target, pair->oracle, key);
    target_close(&target);
    assert_int_equal(faults, 0);
}

int main(void) {
    pairing pairs[COUNT(oracles) * TARGET_COUNT];
    struct CMUnitTest tests[COUNT(pairs)];
    size_t count = 0;
    for (const oracle *oracle = oracles; oracle < oracles + COUNT(oracles); oracle++)
        for (int t = 0; t < TARGET_COUNT; t++) {
            if (oracle->only_target && strcmp(oracle->only_target, target_names[t]) != 0)
                continue;
            pairing *pair = &pairs[count];
            *pair = (pairing){.oracle = oracle, .target = target_names[t]};
            snprintf(pair->title, sizeof pair->title, "%s against %s", pair->target, oracle->name);
            tests[count++] = (struct CMUnitTest){.name = pair->title,
                                                 .test_func = bits_are_the_standard_stream,
                                                 .initial_state = pair};
        }
    return _cmocka_run_group_tests("oracles", tests, count, NULL, NULL) != 0;
}
