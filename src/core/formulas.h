/* The formula of each operation: its result for one element. The CPU vectorises these functions,
 * and the GPU calls them from its generic kernels.
 *
 * element.h includes this file once for each compute type: REAL is float or double, and NAMED
 * appends 32 or 64 to a name. Operations on integers use the float copy. */

/* What the core works out once for a call. */
typedef union NAMED(constants) {
    struct {
        uint64_t lo, span;
    } integer;
    NAMED(isodrop_range) uniform;
    struct {
        REAL mean, std;
    } normal; /* for a log-normal, the mean and std of log2 of the value */
    struct {
        REAL scale, least;
    } exponential;
    NAMED(isodrop_truncation) truncated;
    struct {
        REAL scale;
        /* Added to the residual of a dropped element. It is -0, which changes nothing, or +0 if
         * there is no residual, which turns ELEMENT_ABSENT into +0. */
        REAL zero;
    } dropout;
    struct {
        REAL limit, low, high;
    } threshold;
    REAL value; /* the factor of `scale`, or the value of `fill` */
} NAMED(constants);

/* One element's arguments. Only those that the operation's row names are set. */
typedef struct NAMED(element) {
    isodrop_dtype dtype; /* of OUT */
    REAL x, a, b;        /* ELEMENT_ABSENT for an operand that was not given */
    uint64_t pattern;    /* x as it is stored */
    bool kept;
    uint32_t w0, w1, w2, w3;
    REAL z; /* a standard normal value */
} NAMED(element);

/* A formula has up to three variants, and plan.variant picks one for the whole call. Backends
 * branch on it once and pass a constant, which is cheaper than a test in every element. Variant 2
 * must be a special case of variant 1, which the GPU runs in its place. */
#define FORMULA(result, name)                                                                      \
    ELEMENT_INLINE result NAMED(formula_##name)(ELEMENT_UNUSED const NAMED(constants) * c,         \
                                                ELEMENT_UNUSED NAMED(element) e,                   \
                                                ELEMENT_UNUSED int variant)

FORMULA(uint64_t, bits) {
    return e.w0;
}

FORMULA(uint64_t, integer) {
    return c->integer.lo + isodrop_below32(c->integer.span, e.w0, e.w1);
}

FORMULA(uint64_t, wide_integer) {
    return c->integer.lo + isodrop_below64(c->integer.span, e.w0, e.w1, e.w2, e.w3);
}

/* Variant 1 promises that no value falls below `first`. Variant 2 also promises that none lies
 * above `last`. An infinite end then lets the compiler remove its test. In float, variant 2 further
 * promises that the span times 2^-24 is exact, which saves each element a multiplication. */
FORMULA(REAL, uniform) {
    NAMED(isodrop_range) range = c->uniform;
    if (variant == 2 && e.dtype != ISODROP_F64)
        return PIECE(fma)((REAL)(int)(e.w0 >> 8), range.span * 0x1p-24F, range.lo);
    if (variant >= 1)
        range.first = -(REAL)INFINITY;
    if (variant == 2)
        range.last = (REAL)INFINITY;
    return NAMED(isodrop_ranged)(range, NUMBER_OF(e));
}

FORMULA(REAL, normal) {
    return PIECE(fma)(e.z, c->normal.std, c->normal.mean);
}

/* Variant 1 is for parameters with which no result is near overflow or underflow. */
FORMULA(REAL, log_normal) {
    return PIECE(power)(NAMED(formula_normal)(c, e, 0), variant);
}

FORMULA(REAL, exponential) {
    return PIECE(exponential)(e.w0, e.w1, c->exponential.scale, c->exponential.least);
}

FORMULA(REAL, truncated_normal) {
    return NAMED(isodrop_truncated)(c->truncated, NUMBER_OF(e));
}

FORMULA(uint64_t, stochastic_round) {
    const float sum = (float)(e.x + e.b);
    return e.dtype == ISODROP_F16 ? isodrop_word_rounds_f16(e.w0, sum)
                                  : isodrop_word_rounds_bf16(e.w0, sum);
}

/* This operation has no OUT, so the result is unused. Backends write MASK from `kept`, as they do
 * for dropout. */
FORMULA(uint64_t, mask) {
    return 0;
}

/* In the three dropout formulas, variant 1 is ISODROP_MULTIPLY. */
FORMULA(REAL, dropout) {
    if (variant)
        return e.x * (e.kept ? c->dropout.scale : 0);
    return e.kept ? e.x * c->dropout.scale : 0;
}

/* a is the bias, and b the residual. */
FORMULA(REAL, bias_dropout_add) {
    if (variant)
        return PIECE(fma)(e.x + e.a, e.kept ? c->dropout.scale : 0, e.b);
    return e.kept ? PIECE(fma)(e.x + e.a, c->dropout.scale, e.b) : e.b + c->dropout.zero;
}

FORMULA(REAL, masked_dropout) {
    return NAMED(formula_dropout)(c, e, variant);
}

FORMULA(REAL, scale) {
    return e.x * c->value;
}

FORMULA(uint64_t, copy) {
    return e.pattern;
}

FORMULA(REAL, threshold) {
    return e.x < c->threshold.limit ? c->threshold.low : c->threshold.high;
}

FORMULA(REAL, fill) {
    return c->value;
}

#undef FORMULA
#undef REAL
#undef NAMED
#undef PIECE
#undef NUMBER_OF
