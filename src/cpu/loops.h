/* The loop of every operation over contiguous elements, made from the table of operations. The
 * compiler vectorises each from its scalar formula.
 *
 * segment.h includes this text once for each compute type: REAL is the type, REALS names its
 * constants in the plan, and NAMED appends 32 or 64 to a name. */

/* The arguments of element i. Everything is read before the formula chooses among it, since a load
 * under a condition would not vectorise. */
ALWAYS_INLINE NAMED(element)
    NAMED(element_at)(operation row, const arguments *a, size_t i, isodrop_dtype dtype) {
    NAMED(element) e = {.dtype = dtype};
    const int words = row.source == STORED_KEEP ? 1 : source_words(row.source, dtype);
    e.w0 = words > 0 ? a->words[0][i] : 0;
    e.w1 = words > 1 ? a->words[1][i] : 0;
    e.w2 = words > 2 ? a->words[2][i] : 0;
    e.w3 = words > 3 ? a->words[3][i] : 0;
    e.kept = isodrop_word_keeps(e.w0, a->threshold);
    e.z = NAMED(normal_of)(e.w0, e.w1);
    if (reads_patterns(row)) {
        e.pattern = load_pattern(a->inputs[X], i, dtype_size(dtype));
        return e;
    }
    e.x = row.inputs >> X & 1 ? ((const REAL *)a->inputs[X])[i] : 0;
    e.bias = row.inputs >> BIAS & 1 ? ((const REAL *)a->inputs[BIAS])[i] : 0;
    e.residual = row.inputs >> RESIDUAL & 1 ? ((const REAL *)a->inputs[RESIDUAL])[i] : 0;
    return e;
}

ALWAYS_INLINE void NAMED(store_real)(operation row, void *out, size_t i, isodrop_dtype dtype,
                                     REAL value) {
    (void)dtype;
    ((REAL *)out)[i] = row.result == ANY_REAL ? NAMED(canonical)(value) : value;
}

#define STORE(row, out, i, dtype, value)                                                           \
    _Generic(value, REAL : NAMED(store_real), uint64_t : store_result)(row, out, i, dtype, value)

/* The type and the variant must be constants in a loop, so there is a copy for each that occurs. */
#define LOOP_FOR(type, name)                                                                       \
    if (has_loop(operations[OP_##name], type, sizeof(REAL)) && dtype == (type)) {                  \
        if (operations[OP_##name].variants && plan->variant)                                       \
            NAMED(each_##name)(&constants, &own, out, type, true);                                 \
        else                                                                                       \
            NAMED(each_##name)(&constants, &own, out, type, false);                                \
    }

#define DEFINE_LOOP(name, ...)                                                                     \
    ALWAYS_INLINE void NAMED(each_##name)(const NAMED(constants) * c, const arguments *a,          \
                                          void *out, isodrop_dtype dtype, bool variant) {          \
        const operation row = operations[OP_##name];                                               \
        EACH(i, a->count)                                                                          \
        STORE(row, out, i, dtype,                                                                  \
              NAMED(formula_##name)(c, NAMED(element_at)(row, a, i, dtype), variant));             \
    }                                                                                              \
    FLATTEN static void NAMED(loop_##name)(const plan *plan, const arguments *a, void *out) {      \
        const NAMED(constants) constants = plan->constants.REALS; /* copies, which no store */     \
        const arguments own = *a;                                 /* to `out` can change */        \
        const isodrop_dtype dtype = made_type(operations[OP_##name], plan->dtypes[OUT]);           \
        EVERY_TYPE(LOOP_FOR, name)                                                                 \
    }
OPERATION_TABLE(DEFINE_LOOP)

#define NAME_LOOP(name, ...) NAMED(loop_##name),
static loop *const NAMED(loops)[] = {OPERATION_TABLE(NAME_LOOP)};

#undef STORE
#undef LOOP_FOR
#undef DEFINE_LOOP
#undef NAME_LOOP
#undef REAL
#undef REALS
#undef NAMED
