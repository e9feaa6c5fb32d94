/* The loop of every operation over contiguous elements, made from the table of operations. The
 * compiler vectorises each from its scalar formula.
 *
 * compute.h includes this text once for each compute type: REAL is the type, REALS names its
 * constants in the plan, and NAMED appends 32 or 64 to a name. */

/* The arguments of element i. Everything is read before the formula chooses among it, since a load
 * under a condition would not vectorise. */
ALWAYS_INLINE NAMED(element) NAMED(element_at)(form f, const arguments *a, size_t i) {
    NAMED(element) e = {.dtype = f.out};
    const int words = f.row.source == STORED_KEEP ? 1 : source_words(f.row.source, f.out);
    e.w0 = words > 0 ? a->words[0][i] : 0;
    e.w1 = words > 1 ? a->words[1][i] : 0;
    e.w2 = words > 2 ? a->words[2][i] : 0;
    e.w3 = words > 3 ? a->words[3][i] : 0;
    e.kept = isodrop_word_keeps(e.w0, a->threshold);
    e.z = NAMED(normal_of)(e.w0, e.w1);
    if (reads_patterns(f.row)) {
        e.pattern = load_pattern(a->inputs[X], (ptrdiff_t)i, dtype_size(f.out));
        return e;
    }
    if (f.row.inputs >> X & 1)
        e.x = NAMED(load_real)(a->inputs[X], i, x_type(f));
    if (f.row.inputs >> A & 1)
        e.a = NAMED(load_real)(a->inputs[A], i, loop_type(f.out));
    if (f.row.inputs >> B & 1)
        e.b = NAMED(load_real)(a->inputs[B], i, loop_type(f.out));
    return e;
}

/* A formula returns a value or a pattern. */
#define STORE(f, out, i, result)                                                                   \
    _Generic(result, REAL : NAMED(store_real), uint64_t : store_result)(f, out, i, result)

/* A loop vectorises only if its form is constant, so each form that an operation allows has its own
 * copy of the loop. These three macros choose among the copies. The first test in each is a
 * compile-time constant, which removes the forms that the operation does not allow. */
#define CHOOSE_VARIANT(name, type, mixed)                                                          \
    if (variant_count > 2 && plan->variant == 2)                                                   \
        NAMED(each_##name)((form){operations[OP_##name], type, mixed, 2}, &c, &own, out);          \
    else if (variant_count > 1 && plan->variant)                                                   \
        NAMED(each_##name)((form){operations[OP_##name], type, mixed, 1}, &c, &own, out);          \
    else                                                                                           \
        NAMED(each_##name)((form){operations[OP_##name], type, mixed, 0}, &c, &own, out);

#define CHOOSE_MIXED(name, type)                                                                   \
    if (may_mix && (type) != ISODROP_F64 && loop_type(plan->dtypes[X]) != (type)) {                \
        CHOOSE_VARIANT(name, type, true)                                                           \
    } else {                                                                                       \
        CHOOSE_VARIANT(name, type, false)                                                          \
    }

#define CHOOSE_TYPE(name, type)                                                                    \
    if (out_types >> (type)&1 && ((type) == ISODROP_F64) == (sizeof(REAL) == 8) &&                 \
        made_type(plan) == (type)) {                                                               \
        CHOOSE_MIXED(name, type)                                                                   \
    }

/* The loop works on local copies of its arguments, so that the compiler sees that no store changes
 * them. */
#define DEFINE_LOOP(name, source, x, a_rule, b_rule, result, types, tuning, variants)              \
    ALWAYS_INLINE void NAMED(each_##name)(form f, const NAMED(constants) * c, const arguments *a,  \
                                          void *out) {                                             \
        EACH(i, a->count)                                                                          \
        STORE(f, out, i, NAMED(formula_##name)(c, NAMED(element_at)(f, a, i), f.variant));         \
    }                                                                                              \
    FLATTEN static void NAMED(loop_##name)(const plan *plan, const arguments *a, void *out) {      \
        enum { out_types = MADE_TYPES(result, types), may_mix = (x) == MIXED };                    \
        enum { variant_count = (variants) };                                                       \
        const NAMED(constants) c = plan->constants.REALS;                                          \
        const arguments own = *a;                                                                  \
        EVERY_TYPE(CHOOSE_TYPE, name)                                                              \
    }
OPERATION_TABLE(DEFINE_LOOP)

#define NAME_LOOP(name, ...) NAMED(loop_##name),
static loop *const NAMED(loops)[] = {OPERATION_TABLE(NAME_LOOP)};

#undef STORE
#undef CHOOSE_VARIANT
#undef CHOOSE_MIXED
#undef CHOOSE_TYPE
#undef DEFINE_LOOP
#undef NAME_LOOP
#undef REAL
#undef REALS
#undef NAMED
