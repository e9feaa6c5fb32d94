/* What the caller does must not show in the results: threads, float modes, nesting and forks. */
#include "config.h"

#include "../runner/suite.h"

#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* Enough for 16 threads, in rows that end inside bytes of a bit mask. */
static void thread_counts(test_target *target) {
    static const char *const orders[] = {"012", "0p1p2", "021"};
    static const int counts[] = {1, 3, 16};
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        test_case c = case_variant(variant, 3, (const int64_t[]){11, 24, 1003});
        c.call.draw.key.offset = (uint64_t)variant;
        for (int role = 0; role < ROLE_COUNT; role++)
            if (role != ROLE_A)
                case_lay_out(&c, role, orders[variant % 3]);
        if (!sampled(16) || !affordable(&c))
            continue;
        case_image image = image_make(&c);
        for (size_t i = 0; i < LENGTH(counts); i++) {
            assert_ok(isodrop_set_threads(target->context, counts[i]));
            if (!expect_image(target, &image))
                fprintf(stderr, "  with %d threads\n", counts[i]);
        }
        image_free(&image);
    }
}

/* ---- Float modes ---- */

#if defined(__x86_64__)
enum { FLUSH_BITS = 0x8040, STATUS_BITS = 0x3f };
static unsigned control_register(void) {
    return _mm_getcsr() & ~(unsigned)STATUS_BITS;
}
static void set_control_register(unsigned bits) {
    _mm_setcsr(bits);
}
#elif defined(__aarch64__)
enum { FLUSH_BITS = 1 << 24 | 1 << 19 };
static unsigned control_register(void) {
    uint64_t bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return (unsigned)bits;
}
static void set_control_register(unsigned bits) {
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)bits));
}
#else
enum { FLUSH_BITS = 0 };
static unsigned control_register(void) {
    return 0;
}
static void set_control_register(unsigned bits) {
    (void)bits;
}
#endif

typedef struct float_mode {
    int rounding;
    unsigned flush;
} float_mode;

enum { TEAM = 2 };
static float_mode callers_mode;

static void enter_mode(float_mode mode) {
    fesetround(mode.rounding);
    set_control_register((control_register() & ~(unsigned)FLUSH_BITS) | mode.flush);
}

/* OpenMP's workers keep their own modes between regions, and the library is given the same ones. */
static void enter_mode_in_team(float_mode mode) {
    enter_mode(mode);
#ifdef _OPENMP
#pragma omp parallel num_threads(TEAM)
    enter_mode(mode);
#endif
}

static isodrop_status invoke_in_callers_mode(isodrop_context *context, const api_call *call) {
    enter_mode_in_team(callers_mode);
    const unsigned before = control_register();
    const isodrop_status status = call_invoke(context, call);
    bool restored = true;
#ifdef _OPENMP
#pragma omp parallel num_threads(TEAM) reduction(&& : restored)
#endif
    restored = restored && control_register() == before && fegetround() == callers_mode.rounding;
    enter_mode_in_team((float_mode){FE_TONEAREST, 0});
    assert_true(restored);
    return status;
}

static void check_in_every_mode(test_target *target, test_case *c) {
    static const float_mode modes[] = {
        {FE_UPWARD, 0}, {FE_DOWNWARD, 0}, {FE_TOWARDZERO, FLUSH_BITS}, {FE_TONEAREST, FLUSH_BITS}};
    c->invoke = invoke_in_callers_mode;
    case_image image = image_make(c);
    for (size_t i = 0; i < LENGTH(modes); i++) {
        callers_mode = modes[i];
        if (!expect_image(target, &image))
            fprintf(stderr, "  with rounding %#x, flush %#x\n", modes[i].rounding, modes[i].flush);
    }
    image_free(&image);
}

static void float_modes(test_target *target) {
    assert_ok(isodrop_set_threads(target->context, TEAM));
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        test_case c = case_variant(variant, 1, &(int64_t){variant % 3 ? 1003 : 70001});
        const int dtype = c.call.tensor[ROLE_OUT].dtype;
        const bool samples = call_is_sampler(c.call.op);
        if (!(ref_is_float(dtype) || samples) || !sampled(4))
            continue;
        if (affordable(&c))
            check_in_every_mode(target, &c);

        /* The scalars are prepared on the host, for a GPU too. */
        const double least = ref_decode(ref_is_float(dtype) ? dtype : ISODROP_F64, 1);
        c = case_variant(variant, 1, &(int64_t){1003});
        c.call.draw = isodrop_at(0, 0, ZERO_POSITION);
        c.call.p = DBL_TRUE_MIN;
        c.call.lo = -3 * least;
        c.call.hi = 5 * least;
        c.call.mean = least;
        c.call.std = c.call.threshold = 2 * least;
        c.call.a = c.call.op == OP_CATEGORICAL ? 0.3 : least;
        check_in_every_mode(target, &c);
    }
}

static void float_modes_survive_a_refusal(test_target *target) {
    test_case c = case_vector(OP_TRAIN, ISODROP_F32, 0);
    c.call.p = -DBL_TRUE_MIN; /* which a flush mode would let pass as 0 */
    callers_mode = (float_mode){FE_UPWARD, FLUSH_BITS};
    assert_int_equal(invoke_in_callers_mode(target->context, &c.call), ISODROP_ERROR_ARGUMENT);
}

/* ---- Several callers at once ---- */

enum { CALLERS = 8 };

typedef struct caller {
    test_target target; /* the shared context, and memory of its own */
    int number;
    bool right;
} caller;

static void *call_many(void *argument) {
    caller *self = argument;
    self->right = true;
    const int stride = test_is_quick() ? 5 * CALLERS : 2;
    for (int variant = self->number; variant < VARIANT_COUNT && self->right; variant += stride) {
        const int64_t n = variant < CALLERS ? 70001 : 900 + variant;
        test_case c = case_variant(VARIANT_COUNT - 1 - variant, 1, &n);
        c.call.draw.key.subsequence = (uint64_t)self->number;
        self->right = !affordable(&c) || check_case(&self->target, &c);
    }
    isodrop_free(self->target.context, self->target.arena);
    return NULL;
}

static caller new_caller(const test_target *target, int number) {
    return (caller){.target = {.name = target->name, .context = target->context}, .number = number};
}

static void many_threads_on_one_context(test_target *target) {
    caller callers[CALLERS];
    pthread_t threads[CALLERS];
    assert_ok(isodrop_set_threads(target->context, 2));
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = new_caller(target, i);
        assert_int_equal(pthread_create(&threads[i], NULL, call_many, &callers[i]), 0);
    }
    bool right = true;
    for (int i = 0; i < CALLERS; i++)
        right &= pthread_join(threads[i], NULL) == 0 && callers[i].right;
    assert_true(right);
}

/* The library asks for four threads, and a nested region gets one. */
static void inside_a_parallel_region(test_target *target) {
    assert_ok(isodrop_set_threads(target->context, 4));
#ifdef _OPENMP
    bool right = true;
#pragma omp parallel for num_threads(3) reduction(&& : right)
    for (int i = 0; i < 3; i++) {
        caller self = new_caller(target, i);
        call_many(&self);
        right = right && self.right;
    }
    assert_true(right);
#else
    skip();
#endif
}

/* pytorch#41197: libgomp's threads do not survive a fork, and a child waited for them for ever. */
static void after_a_fork(test_target *target) {
    const test_case c = case_vector(OP_TRAIN, ISODROP_F32, 1 << 20);
    case_image image = image_make(&c);
    assert_ok(isodrop_set_threads(target->context, 2));
    expect_image(target, &image);
    const pid_t child = fork();
    if (child == 0) {
        alarm(120);
        _exit(image_check(target, &image) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    assert_true(child > 0 && waitpid(child, &status, 0) == child);
    expect_image(target, &image);
    image_free(&image);
    assert_int_equal(status, 0);
}

const test_entry caller_tests[] = {
    TEST(thread_counts, ON_CPU),
    TEST(float_modes, ON_BACKENDS),
    TEST(float_modes_survive_a_refusal, ON_BACKENDS),
    TEST(many_threads_on_one_context, ON_BACKENDS),
    TEST(inside_a_parallel_region, ON_CPU),
    TEST(after_a_fork, ON_CPU),
    {0},
};
