/* Private to <isodrop/streams.h>: the arithmetic that its samplers need beyond pieces.h. Like that
 * file, it is included once for float and once for double.
 *
 * Nothing here divides or calls the platform's square root, since on GPUs and under fast math those
 * may be estimates. Special arguments are recognised by their bits, since fast math assumes that
 * all values are finite. */
#include "width.h"

/* a * b. Unlike a plain product, no compiler fuses it with a sum that follows. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(product)(ISODROP_REAL_ a, ISODROP_REAL_ b) {
    ISODROP_REAL_ zero = 0;
#ifdef ISODROP_AMD_DEVICE_ /* there, fast math would drop a known 0 and regroup the product */
    __asm__("" : "+v"(zero));
#endif
    return ISODROP_FMA_(a, b, zero);
}

/* 2^n, where that is a normal number. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(two_to)(int n) {
    return ISODROP_OWN_(shifted)(1, n);
}

ISODROP_INLINE ISODROP_BITS_ ISODROP_OWN_(infinite_bits)(void) {
    return (ISODROP_BITS_)(2 * ISODROP_MOST_ + 1) << ISODROP_FRACTION_;
}

ISODROP_INLINE ISODROP_BITS_ ISODROP_OWN_(nan_bits)(void) {
    return ~(ISODROP_BITS_)0 >> 1;
}

/* The bit pattern of an argument that may be NaN or infinite. On AMD's GPUs it is hidden from the
 * compiler. Fast math would otherwise turn a test of the bits back into a comparison of floats, and
 * assume that x is finite. */
ISODROP_INLINE ISODROP_BITS_ ISODROP_OWN_(given_bits)(ISODROP_REAL_ x) {
    ISODROP_BITS_ bits = ISODROP_TO_BITS_(x);
#ifdef ISODROP_AMD_DEVICE_
    __asm__("" : "+v"(bits));
#endif
    return bits;
}

/* Whether x is above 0 and finite. */
ISODROP_INLINE int ISODROP_OWN_(is_positive)(ISODROP_REAL_ x) {
    return ISODROP_OWN_(given_bits)(x) - 1 < ISODROP_OWN_(infinite_bits)() - 1;
}

/* x, clamped between the values whose bit patterns are `first` and `last`. None of the three is
 * negative, so comparing their bit patterns compares their values. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(held)(ISODROP_REAL_ x, ISODROP_BITS_ first,
                                                ISODROP_BITS_ last) {
    const ISODROP_BITS_ bits = ISODROP_TO_BITS_(x), raised = bits < first ? first : bits;
    return ISODROP_OF_BITS_(raised > last ? last : raised);
}

/* 1 / x and 1 / sqrt(x) to about one ulp, by Newton's method from a guess made of x's bits. x must
 * be positive, and both it and the result must be normal numbers. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(inverse)(ISODROP_REAL_ x) {
    const ISODROP_BITS_ start = (ISODROP_BITS_)(ISODROP_WIDTH_ == 32 ? 0x7ef311c7 : 0x7fde6238)
                                << (ISODROP_WIDTH_ - 32);
    ISODROP_REAL_ y = ISODROP_OF_BITS_(start - ISODROP_TO_BITS_(x));
    ISODROP_UNROLL_
    for (int i = 0; i < 2 + ISODROP_WIDTH_ / 32; i++)
        y = ISODROP_FMA_(y, ISODROP_FMA_(-x, y, 1), y);
    return y;
}

ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(inverse_root)(ISODROP_REAL_ x) {
    const ISODROP_BITS_ start = (ISODROP_BITS_)(ISODROP_WIDTH_ == 32 ? 0x5f375a86 : 0x5fe6eb50)
                                << (ISODROP_WIDTH_ - 32);
    const ISODROP_REAL_ half = ISODROP_OWN_(shifted)(x, -1);
    ISODROP_REAL_ y = ISODROP_OF_BITS_(start - (ISODROP_TO_BITS_(x) >> 1));
    ISODROP_UNROLL_
    for (int i = 0; i < 2 + ISODROP_WIDTH_ / 32; i++)
        y = ISODROP_FMA_(y, ISODROP_FMA_(-ISODROP_OWN_(product)(half, y), y, (ISODROP_REAL_)0.5),
                         y);
    return y;
}

/* x * 2^n, rounded once. x must be positive. n is clamped to about twice the type's largest
 * exponent, so where it may be beyond that, x must be near 1. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(scaled)(ISODROP_REAL_ x, int n) {
    const int bound = 2 * (ISODROP_MOST_ - 2), held = n < -bound ? -bound : n > bound ? bound : n;
    return ISODROP_OWN_(product)(ISODROP_OWN_(product)(x, ISODROP_OWN_(two_to)(held >> 1)),
                                 ISODROP_OWN_(two_to)(held - (held >> 1)));
}

/* The natural logarithm of any value. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(log)(ISODROP_REAL_ x) {
    ISODROP_COEFFICIENTS_(c, LOG);
    const ISODROP_BITS_ bits = ISODROP_OWN_(given_bits)(x),
                        infinite = ISODROP_OWN_(infinite_bits)();
    if (!ISODROP_OWN_(is_positive)(x))
        return ISODROP_OF_BITS_(bits << 1 == 0     ? infinite | ~ISODROP_OWN_(nan_bits)()
                                : bits == infinite ? infinite
                                                   : ISODROP_OWN_(nan_bits)());
    /* A subnormal is its bit pattern, read as an integer, times 2^-steps. */
    const int is_tiny = bits >> ISODROP_FRACTION_ == 0;
    const ISODROP_REAL_ t = is_tiny ? (ISODROP_REAL_)bits : x;
    const int e = ISODROP_OWN_(exponent)(t), steps = ISODROP_MOST_ - 1 + ISODROP_FRACTION_;
    const ISODROP_REAL_ f = ISODROP_OWN_(shifted)(t, -e) - 1, ln2 = (ISODROP_REAL_)ISODROP_LN2_;
    return ISODROP_FMA_(f, ISODROP_OWN_(product)(ISODROP_POLYNOMIAL_(c, f), ln2),
                        ISODROP_OWN_(product)((ISODROP_REAL_)(is_tiny ? e - steps : e), ln2));
}

/* e^x, for any value. log2(e) comes in two parts, so that a large x loses no digits. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(exp)(ISODROP_REAL_ x) {
    ISODROP_COEFFICIENTS_(c, EXP);
    const ISODROP_REAL_ high = (ISODROP_REAL_)ISODROP_LOG2E_;
    const ISODROP_REAL_ low =
        (ISODROP_REAL_)(ISODROP_WIDTH_ == 32 ? 1.92596303e-8 : 2.0355273740931033e-17);
    const ISODROP_BITS_ bits = ISODROP_OWN_(given_bits)(x), size = bits & ISODROP_OWN_(nan_bits)();
    const ISODROP_BITS_ infinite = ISODROP_OWN_(infinite_bits)();
    if (size > ISODROP_TO_BITS_(ISODROP_MOST_ + 1))
        return ISODROP_OF_BITS_(size > infinite ? ISODROP_OWN_(nan_bits)()
                                : size == bits  ? infinite
                                                : 0);
    int k;
    (void)ISODROP_OWN_(split_power)(ISODROP_OWN_(product)(x, high), &k);
    const ISODROP_REAL_ r = ISODROP_FMA_(x, low, ISODROP_FMA_(x, high, (ISODROP_REAL_)-k));
    return ISODROP_OWN_(scaled)(ISODROP_POLYNOMIAL_(c, r), k);
}

#undef ISODROP_WIDTH_
