/* The float operations over contiguous elements. Included once for each compute type: REAL is the
 * type, REALS its constants in the plan, RANGED its uniform value, and NAMED appends 32 or 64. */

ALWAYS_INLINE void NAMED(dropout)(const plan *plan, const segment *s,
                                  const void *const inputs[TENSORS], bool multiply, REAL *y) {
    const size_t n = s->count;
    const REAL *x = inputs[X], *bias = inputs[BIAS], *residual = inputs[RESIDUAL];
    const REAL scale = plan->values.REALS.scale, zero = ELEMENT_ZERO(plan->data[RESIDUAL]);
    const uint32_t *w0 = s->words[0];
    const uint32_t threshold = plan->op == OP_MASKED ? STORED_THRESHOLD : plan->values.threshold;

    /* Inputs are read first: a load under a condition would not vectorise. */
    if (plan->op == OP_FUSED) {
        EACH(i, n) {
            const REAL t = x[i], b = bias[i], r = residual[i];
            const int kept = isodrop_word_keeps(w0[i], threshold);
            y[i] = NAMED(canonical)(ELEMENT_FUSED(t, b, r, zero, kept, scale, multiply));
        }
    } else {
        EACH(i, n) {
            const REAL t = x[i];
            const int kept = isodrop_word_keeps(w0[i], threshold);
            y[i] = NAMED(canonical)(ELEMENT_DROPOUT(t, kept, scale, multiply));
        }
    }
}

static void NAMED(compute)(const plan *plan, const segment *s, const void *const inputs[TENSORS],
                           REAL *y) {
    const size_t n = s->count;
    const REAL *x = inputs[X];
    const uint32_t *w0 = s->words[0], *w1 = s->words[1];
    const NAMED(plan_reals) reals = plan->values.REALS;

    (void)w1;
    switch (plan->op) {
    case OP_UNIFORM:
        EACH(i, n) y[i] = RANGED(reals.range, w0[i], w1[i]);
        break;
    case OP_DROPOUT:
    case OP_FUSED:
    case OP_MASKED:
        if (plan->values.multiply)
            NAMED(dropout)(plan, s, inputs, true, y);
        else
            NAMED(dropout)(plan, s, inputs, false, y);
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
