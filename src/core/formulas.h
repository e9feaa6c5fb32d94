/* What each operation makes of one element, for every backend. The CPU vectorises these functions,
 * and the GPU calls them from its generic kernels.
 *
 * element.h includes this text once for each compute type: REAL is float or double, and NAMED
 * appends 32 or 64 to a name. Operations on integers use the float one. */

/* What the core works out once for a call. */
typedef union NAMED(constants) {
    struct {
        uint64_t lo, span;
    } integer;
    NAMED(isodrop_range) uniform;
    struct {
        REAL mean, std;
    } normal; /* for a log-normal, those of the base 2 logarithm */
    struct {
        REAL scale, least;
    } exponential;
    NAMED(isodrop_truncation) truncated;
    struct {
        REAL scale;
        REAL zero; /* adding it leaves a residual as it is, and makes an absent one +0 */
    } dropout;
    struct {
        REAL limit, low, high;
    } threshold;
    REAL value; /* of a scale or a fill */
} NAMED(constants);

/* One element's arguments. Only those that the operation's row names are set. */
typedef struct NAMED(element) {
    isodrop_dtype dtype; /* of OUT */
    REAL x, a, b;        /* ELEMENT_ABSENT where the operand is */
    uint64_t pattern;    /* x as it is stored */
    bool kept;
    uint32_t w0, w1, w2, w3;
    REAL z; /* a standard normal value */
} NAMED(element);

/* Backends pass a constant for `variant`: one branch is cheaper than a choice in every element. */
#define FORMULA(result, name)                                                                      \
    ELEMENT_INLINE result NAMED(formula_##name)(ELEMENT_UNUSED const NAMED(constants) * c,         \
                                                ELEMENT_UNUSED NAMED(element) e,                   \
                                                ELEMENT_UNUSED bool variant)

FORMULA(uint64_t, bits) {
    return e.w0;
}

FORMULA(uint64_t, integer) {
    return c->integer.lo + isodrop_below32(c->integer.span, e.w0, e.w1);
}

FORMULA(uint64_t, wide_integer) {
    return c->integer.lo + isodrop_below64(c->integer.span, e.w0, e.w1, e.w2, e.w3);
}

/* The variant: lo is in the range, so nothing falls below it, and a bound of -infinity is free. */
FORMULA(REAL, uniform) {
    NAMED(isodrop_range) range = c->uniform;
    if (variant)
        range.first = -(REAL)INFINITY;
    return NAMED(isodrop_ranged)(range, NUMBER_OF(e));
}

FORMULA(REAL, normal) {
    return PIECE(fma)(e.z, c->normal.std, c->normal.mean);
}

/* The variant: no result is near an end of the compute type's range. */
FORMULA(REAL, log_normal) {
    return PIECE(power)(NAMED(formula_normal)(c, e, false), variant);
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

/* It has no OUT: backends write MASK from `kept`, as they do for dropout. */
FORMULA(uint64_t, mask) {
    return 0;
}

/* The variant of the three dropouts is ISODROP_MULTIPLY. */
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
