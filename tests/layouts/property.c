/* Random cases against the reference. Case n depends only on n, so ISODROP_TEST_SEED=n runs a
 * failed case first, and a large n explores new ones. */
#include "../runner/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* What the backends' walks tell apart. All but the last two give every operand one layout. */
typedef enum style { DENSE, PITCHED, TILED, PERMUTED, MIXED, WILD, STYLE_COUNT } style;

static void shuffle(uint64_t *state, int *axes, int rank) {
    for (int i = rank - 1; i > 0; i--) {
        const int j = (int)random_between(state, 0, i), moved = axes[i];
        axes[i] = axes[j];
        axes[j] = moved;
    }
}

static void choose_axes(uint64_t *state, style kind, int *axes, int rank) {
    for (int i = 0; i < rank; i++)
        axes[i] = i;
    if (kind == DENSE || kind == PITCHED || rank < 2)
        return;
    if (random_one_in(state, 2)) {
        shuffle(state, axes, rank);
        return;
    }
    const int moved = (int)random_between(state, 0, rank - 2); /* as channels-last moves one */
    for (int i = moved; i < rank; i++)
        axes[i] = i + 1 < rank ? i + 1 : moved;
}

/* The rows and the axis that is contiguous in memory come first; the others share what is left. */
static void choose_shape(uint64_t *state, style kind, const int *axes, int rank, int64_t budget,
                         int64_t *shape) {
    static const int64_t rows[] = {1, 2, 3, 4, 7, 8, 12, 16, 24, 49, 64, 72, 197, 256, 1031, 1056};
    if (rank == 0)
        return;
    const int last = rank - 1, contiguous = axes[last];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = 1;
    shape[last] = random_one_in(state, 4) ? random_between(state, 1, 80) : RANDOM_PICK(state, rows);
    if (rank == 1 && random_one_in(state, 2))
        shape[last] = random_between(state, budget / 2, budget);
    budget /= shape[last];
    if (contiguous != last) {
        const int64_t most = budget < 8 ? 8 : budget > 136 ? 136 : budget;
        shape[contiguous] =
            kind == TILED ? 8 * random_between(state, 1, most / 8) : random_between(state, 1, most);
        budget /= shape[contiguous];
    }
    int others[ISODROP_MAX_RANK], count = 0;
    for (int axis = 0; axis < last; axis++)
        if (axis != contiguous)
            others[count++] = axis;
    shuffle(state, others, count);
    for (int i = 0; i < count && budget > 1; i++) {
        const int64_t most = i == count - 1 || budget < 4 ? budget : 4;
        shape[others[i]] = random_between(state, (most + 3) / 4, most);
        budget /= shape[others[i]];
    }
    if (random_one_in(state, 100))
        shape[random_between(state, 0, last)] = 0;
}

enum { ORDER_SIZE = 3 * ISODROP_MAX_RANK + 1 };

static void spell_order(uint64_t *state, style kind, const int *axes, int rank, char *order) {
    const char pad = kind == TILED || random_one_in(state, 2) ? 'a' : 'p';
    for (int i = 0; i < rank; i++) {
        *order++ = (char)('0' + axes[i]);
        if (kind == WILD && random_one_in(state, 2))
            *order++ = "--bbs"[random_between(state, 0, rank > 4 ? 3 : 4)];
        const bool pitch = kind == PITCHED && i == rank - 2;
        if (pitch || (kind != DENSE && i < rank - 1 && random_one_in(state, 8)))
            *order++ = pad;
    }
    *order = '\0';
}

/* Turns some axes of a bias or residual into broadcasts, and leaves out some leading ones. */
static void narrow(uint64_t *state, isodrop_tensor *tensor) {
    const int left_out = (int)random_between(state, 0, tensor->rank);
    const bool compact = random_one_in(state, 2);
    tensor->rank -= left_out;
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->shape[axis] = random_one_in(state, 3) ? 1 : tensor->shape[axis + left_out];
        tensor->strides[axis] = tensor->strides[axis + left_out];
    }
    if (compact)
        *tensor = isodrop_dense(NULL, (isodrop_dtype)tensor->dtype, tensor->rank, tensor->shape);
}

/* Gives or takes away each of a sampler's optional tensors, and changes every type. */
static void choose_sampler_operands(uint64_t *state, test_case *c) {
    const call_op op = c->call.op;
    for (int role = ROLE_A; role < ROLE_COUNT; role++) {
        int dtype;
        do
            dtype = (int)random_between(state, ISODROP_F32, ISODROP_I64);
        while (role == ROLE_OUT ? !call_takes_type(op, dtype)
                                : !call_takes_operand_type(op, role, dtype, ISODROP_F32));
        case_give(c, role, dtype);
        c->call.given[role] =
            call_needs(op, role) || (call_parameter(op, role) && random_one_in(state, 2));
    }
    c->has_row_keys = op == OP_CATEGORICAL && random_one_in(state, 3);
}

static void choose_operands(uint64_t *state, test_case *c, style kind, int *axes) {
    const int rank = call_placed(&c->call)->rank, dtype = c->call.tensor[ROLE_OUT].dtype;
    const bool fused = c->call.op == OP_BIAS_DROPOUT_ADD, samples = call_is_sampler(c->call.op);
    const int x_type = (int)random_between(state, ISODROP_F32, ISODROP_BF16);
    if (c->call.given[ROLE_X] && call_takes_x_type(c->call.op, x_type, dtype))
        c->call.tensor[ROLE_X].dtype = x_type;
    if (fused)
        c->call.given[ROLE_B] = !random_one_in(state, 4);
    if (c->call.given[ROLE_B])
        case_give(c, ROLE_B, dtype);
    if (samples)
        choose_sampler_operands(state, c);
    const bool own_bias = c->call.given[ROLE_A] && (samples || random_one_in(state, 2));
    if (own_bias)
        case_give(c, ROLE_A, c->call.tensor[ROLE_A].dtype);

    char order[ORDER_SIZE];
    const bool shifted = kind != TILED && random_one_in(state, 3);
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (role > 0 && kind >= MIXED && random_one_in(state, 2))
            choose_axes(state, (style)random_between(state, DENSE, PERMUTED), axes, rank);
        if (role == 0 || kind >= MIXED)
            spell_order(state, kind, axes, rank, order);
        if (role != ROLE_A || own_bias)
            case_lay_out(c, role, order);
        c->operand[role].shift = shifted ? (int)random_between(state, 0, 9) : 0;
    }
    if (own_bias && !random_one_in(state, 4))
        narrow(state, &c->call.tensor[ROLE_A]);
    if ((fused || samples) && c->call.given[ROLE_B] && random_one_in(state, 5))
        narrow(state, &c->call.tensor[ROLE_B]);
    if (random_one_in(state, 4))
        case_alias(c, ROLE_OUT, random_one_in(state, 3) ? ROLE_B : samples ? ROLE_A : ROLE_X);
}

static void choose_draw(uint64_t *state, test_case *c) {
    const isodrop_tensor *out = call_placed(&c->call);
    isodrop_draw *draw = &c->call.draw;
    draw->key = random_key(state, tensor_count(out));
    if (random_one_in(state, 4))
        draw->shared_axes = (uint32_t)random_between(state, 0, (1 << out->rank) - 1);
    if (call_has_rows(c->call.op) && out->rank > 0)
        draw->shared_axes &= ~(1U << (out->rank - 1));
    const bool shard = random_one_in(state, 2);
    const int64_t vast_axis = random_between(state, 0, 4 * out->rank);
    if (shard && out->rank > 0 && random_one_in(state, 2))
        c->id_axes =
            (uint32_t)(random_one_in(state, 2) ? 1U << random_between(state, 0, out->rank - 1)
                                               : random_between(state, 0, (1 << out->rank) - 1));
    uint64_t positions = 1;
    for (int axis = 0; axis < out->rank; axis++) {
        int64_t length = out->shape[axis];
        if (shard) {
            const int64_t spare = axis == vast_axis ? (int64_t)1 << 31 : 9;
            const int64_t extra = random_one_in(state, 2) ? random_between(state, 1, spare) : 0;
            draw->origin[axis] = random_between(state, 0, extra);
            draw->global_shape[axis] = length += extra + (length == 0);
        }
        positions *= draw->shared_axes >> axis & 1 ? 1 : (uint64_t)length;
    }
    if (random_one_in(state, 3))
        draw->count = positions + random_next(state) % 2;

    /* The same key in two parts, so that their sum still meets the carries. */
    c->has_device_key = random_one_in(state, 4);
    if (c->has_device_key) {
        c->device_key = random_key(state, 0);
        draw->key.offset -= c->device_key.offset;
    }
}

static double random_number(uint64_t *state, parameter_kind kind) {
    return ref_decode(ISODROP_F64, random_parameter(state, kind, ISODROP_F64));
}

static void choose_sampler_scalars(uint64_t *state, api_call *call) {
    do {
        call->a = random_number(state, parameter_kind_of(call->op, ROLE_A));
        call->b = random_number(state, SHAPE);
        call->p = random_number(state, CHANCE);
        call->count = (int64_t)random_parameter(state, TRIALS, ISODROP_I64);
    } while (!call_constants_of(call).valid);
}

static void choose_scalars(uint64_t *state, api_call *call) {
    const int dtype = call->tensor[ROLE_OUT].dtype;
    call->p = random_p(state);
    call->flags = (uint32_t)random_between(state, 0, ISODROP_CLASSIC | ISODROP_MULTIPLY);
    if (call->op == OP_UNIFORM_INT)
        random_int_range(state, dtype, &call->int_lo, &call->int_hi);
    if (!ref_is_float(dtype))
        return;
    call->threshold = ref_decode(ISODROP_F64, random_value(state, ISODROP_F64));
    do {
        const parameters chosen = random_parameters(state, dtype);
        call->mean = chosen.mean;
        call->std = chosen.std;
        call->lo = chosen.lo;
        call->hi = chosen.hi;
        if (call->op != OP_TRUNCATED_NORMAL)
            random_range(state, dtype, &call->lo, &call->hi);
    } while (!call_constants_of(call).valid);
}

/* The case is a sampler's, or any other call's. */
static test_case random_case(uint64_t seed, int64_t budget, bool samplers) {
    static const int ranks[] = {0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 5, 6, 7, 8};
    uint64_t state = random_next(&seed);
    const style kind = (style)random_between(&state, 0, STYLE_COUNT - 1);
    const int rank = RANDOM_PICK(&state, ranks);
    int axes[ISODROP_MAX_RANK] = {0};
    int64_t shape[ISODROP_MAX_RANK] = {0};
    choose_axes(&state, kind, axes, rank);
    choose_shape(&state, kind, axes, rank, budget, shape);
    test_case c;
    do
        c = case_variant((int)random_between(&state, 0, VARIANT_COUNT - 1), rank, shape);
    while (call_is_sampler(c.call.op) != samplers);
    choose_operands(&state, &c, kind, axes);
    choose_draw(&state, &c);
    (samplers ? choose_sampler_scalars : choose_scalars)(&state, &c.call);
    c.seed = random_next(&state);
    c.fenced = random_one_in(&state, 12);
    return c;
}

static void check_random_cases(test_target *target, int count, int64_t budget, bool samplers) {
    static const int thread_counts[] = {0, 1, 2, 3, 5, 16};
    const char *text = getenv("ISODROP_TEST_SEED");
    const uint64_t first = text ? strtoull(text, NULL, 0) : 0;
    for (uint64_t seed = first; seed - first < (uint64_t)count; seed++) {
        const int threads = thread_counts[seed % LENGTH(thread_counts)];
        const test_case c = random_case(seed, budget, samplers);
        assert_ok(isodrop_set_threads(target->context, threads));
        if (!expect_case(target, &c))
            fprintf(stderr, "  with %d threads, ISODROP_TEST_SEED=%" PRIu64 "\n", threads, seed);
    }
}

static void random_small_cases(test_target *target) {
    check_random_cases(target, test_is_quick() ? 800 : 12000, 1500, false);
}

static void random_medium_cases(test_target *target) {
    check_random_cases(target, test_is_quick() ? 60 : 800, 20000, false);
}

static void random_cases_for_several_threads(test_target *target) {
    check_random_cases(target, test_is_quick() ? 8 : 120, 400000, false);
}

static void random_small_samplers(test_target *target) {
    check_random_cases(target, test_is_quick() ? 150 : 4000, 400, true);
}

static void random_larger_samplers(test_target *target) {
    check_random_cases(target, test_is_quick() ? 6 : 100, test_is_quick() ? 5000 : 40000, true);
}

const test_entry property_tests[] = {
    TEST(random_small_cases, ON_BACKENDS),
    TEST(random_medium_cases, ON_BACKENDS),
    TEST(random_cases_for_several_threads, ON_BACKENDS),
    TEST(random_small_samplers, ON_BACKENDS),
    TEST(random_larger_samplers, ON_BACKENDS),
    {0},
};
