/* The float operations over contiguous elements. Included once for each compute type: REAL is the
 * type, REALS its constants in the plan, RANGED its uniform value, and NAMED appends 32 or 64. */

ALWAYS_INLINE void NAMED(dropout)(size_t n, const uint32_t *w0, uint32_t threshold, REAL scale,
                                  bool multiply, const REAL *x, REAL *y) {
    EACH(i, n) {
        const REAL t = x[i]; /* a load under a condition would not vectorise */
        y[i] = NAMED(canonical)(
            ELEMENT_DROPOUT(t, isodrop_word_keeps(w0[i], threshold), scale, multiply));
    }
}

static void NAMED(compute)(const plan *plan, const segment *s, const void *const inputs[TENSORS],
                           REAL *y) {
    const size_t n = s->count;
    const REAL *x = inputs[X], *bias = inputs[BIAS], *residual = inputs[RESIDUAL];
    const uint32_t *w0 = s->words[0], *w1 = s->words[1];
    const uint32_t threshold = plan->op == OP_MASKED ? STORED_THRESHOLD : plan->values.threshold;
    const int multiply = plan->values.multiply, has_residual = plan->data[RESIDUAL] != NULL;
    const NAMED(plan_reals) reals = plan->values.REALS;

    (void)w1;
    switch (plan->op) {
    case OP_UNIFORM:
        EACH(i, n) y[i] = RANGED(reals.range, w0[i], w1[i]);
        break;
    case OP_DROPOUT:
    case OP_MASKED:
        if (multiply)
            NAMED(dropout)(n, w0, threshold, reals.scale, true, x, y);
        else
            NAMED(dropout)(n, w0, threshold, reals.scale, false, x, y);
        break;
    case OP_FUSED:
        EACH(i, n) {
            const int kept = isodrop_word_keeps(w0[i], threshold);
            const REAL t = x[i], b = bias[i], r = residual[i];
            y[i] =
                NAMED(canonical)(ELEMENT_FUSED(t, b, r, has_residual, kept, reals.scale, multiply));
        }
        break;
    case OP_SCALE:
        EACH(i, n) y[i] = NAMED(canonical)(x[i] * reals.scale);
        break;
    case OP_THRESHOLD:
        EACH(i, n) y[i] = NAMED(canonical)(ELEMENT_THRESHOLD(x[i], reals));
        break;
    default: /* OP_FILL */
        EACH(i, n) y[i] = NAMED(canonical)(reals.low);
    }
}

#undef REAL
#undef REALS
#undef NAMED
#undef RANGED
