/* compare LIBRARY: holds a build of subject.c to the reference, with subnormals kept and flushed.
 */
#include "../gpu/test.h"

#include "../gpu/philox/compare.h"
#include "../gpu/philox/flush.h"
#include "../support/streams.h"
#include "subject.h"

#include <dlfcn.h>

static test_target cpu;
static const subject *tested;
static bool flushes;

static void probe_in_mode(const probe_input *in, probe_output *out, int n) {
    flush_subnormals(flushes);
    tested->probe_each(in, out, n);
    flush_subnormals(false);
}

static void single_calls(void **state) {
    (void)state;
    probe_compare(cpu.context, probe_in_mode, !flushes);
}

static const isodrop_key key = {2026, 7, 3};

/* Counts the types, of the first `types`, in which the series is not the reference's. */
static int differences(const series *found, const call_form *form, int types) {
    static double expected[LENGTH];
    const struct {
        int dtype;
        const void *values;
    } parts[] = {{ISODROP_F64, found->f64},
                 {ISODROP_F32, found->f32},
                 {ISODROP_F16, found->f16},
                 {ISODROP_BF16, found->bf16}};
    int count = 0;
    for (int i = 0; i < types; i++) {
        api_call call = call_of(form, parts[i].dtype, 1, (const int64_t[]){LENGTH});
        call.draw.key = key;
        call.tensor[ROLE_OUT].data = expected;
        call_reference(&call);
        if (UNLESS(!memcmp(parts[i].values, expected, LENGTH * type_size(parts[i].dtype)))) {
            call_print(&call);
            count++;
        }
    }
    return count;
}

static void check_loops(const parameters *given) {
    static drawn out;
    flush_subnormals(flushes);
    tested->draw(key, given, &out);
    flush_subnormals(false);

    const parameters p = given ? *given : (parameters)CONSTANTS;
    const int types = given ? 4 : 2;
    call_form form = {OP_UNIFORM, .mean = p.mean, .std = p.std, .lo = p.lo, .hi = p.hi};
    int count = differences(&out.uniform, &form, types);
    form.op = OP_NORMAL;
    count += differences(&out.normal, &form, types);
    form.op = OP_LOG_NORMAL;
    count += differences(&out.log_normal, &form, types);
    form.op = OP_EXPONENTIAL;
    count += differences(&out.exponential, &form, types);
    form.op = OP_TRUNCATED_NORMAL;
    form.hi = p.cut;
    count += differences(&out.truncated_normal, &form, types);
    assert_int_equal(count, 0);
}

static void loops(void **state) {
    static const parameters cases[] = {{1, 1, 0, 1, INFINITY},
                                       {0.3, 2.1, -1, 0, 0},
                                       {1e-6, 1e-6, -1e-6, 0, 0},
                                       {7, 1.3, -0.1, 0.3, 2.9}};
    (void)state;
    for (int i = 0; i < COUNT(cases); i++)
        check_loops(&cases[i]);
    check_loops(NULL);
}

static void loops_over_streams(void **state) {
    static streamed out;
    double expected[LENGTH];
    int row = 0, count = 0;
    (void)state;
    flush_subnormals(flushes);
    tested->draw_streams(key, &out);
    flush_subnormals(false);

#define CHECK_ROW(call, reference)                                                                 \
    for (int i = 0; i < LENGTH; i++) {                                                             \
        ref_stream s = ref_stream_at(key, i);                                                      \
        (void)s;                                                                                   \
        expected[i] = (double)(reference);                                                         \
    }                                                                                              \
    count +=                                                                                       \
        unless(!memcmp(out.values[row++], expected, sizeof expected), #call, __FILE__, __LINE__);
    STREAM_LOOPS(CHECK_ROW)
#undef CHECK_ROW
    assert_int_equal(row, STREAM_LOOP_COUNT);
    assert_int_equal(count, 0);
}

/* Fast math makes this 1, and IEEE arithmetic 0. */
static void later_code_keeps_its_flags(void **state) {
    (void)state;
    assert_true(tested->sum_after(1, 1e30) == tested->sum_before(1, 1e30));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(single_calls), cmocka_unit_test(loops),
                                       cmocka_unit_test(loops_over_streams),
                                       cmocka_unit_test(later_code_keeps_its_flags)};
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    tested = library ? dlsym(library, "the_subject") : NULL;
    if (!tested) {
        fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "usage: compare LIBRARY");
        return 2;
    }
    flush_subnormals(false); /* a library that was linked with fast math has turned it on */
    if (target_open("host", &cpu) != TARGET_READY)
        return 2;
    int failed = cmocka_run_group_tests_name("subnormals kept", tests, NULL, NULL);
    flushes = true;
    failed += cmocka_run_group_tests_name("subnormals flushed", tests, NULL, NULL);
    target_close(&cpu);
    return failed != 0;
}
