/* Private to <isodrop/distributions.h>: the logarithm, root, sine and quantile that it is made of.
 *
 * A platform's own functions would differ from one processor to the next. These use only integer
 * operations, conversions, sums, products, fma and a correctly rounded root, so their bits are the
 * same anywhere.
 *
 * This file is included once for float and once for double. ISODROP_WIDTH_ is 32 or 64, and ends
 * the name of every function: ISODROP_OWN_(root) is isodrop_root32_ or isodrop_root64_. A "random
 * number" here is 64 random bits, passed as a high and a low word. */

#include "width.h"

/* a * b, rounded as IEEE says, whatever the compiler's flags. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(times)(ISODROP_REAL_ a, ISODROP_REAL_ b) {
    ISODROP_AS_WRITTEN_
    return ISODROP_OWN_(fenced)(ISODROP_OWN_(fenced)(a) * b);
}

ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(horner)(const ISODROP_REAL_ *c, int count,
                                                  ISODROP_REAL_ v) {
    ISODROP_REAL_ sum = c[count - 1];
    ISODROP_UNROLL_
    for (int i = count - 2; i >= 0; i--)
        sum = ISODROP_FMA_(sum, v, c[i]);
    return sum;
}

/* The correctly rounded square root of x, from a guess within one ulp of it. Exact remainders say
 * whether a neighbour of the guess is nearer. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(nearest_root)(ISODROP_REAL_ x, ISODROP_REAL_ guess) {
    const ISODROP_REAL_ below = ISODROP_OF_BITS_(ISODROP_TO_BITS_(guess) - 1);
    const ISODROP_REAL_ above = ISODROP_OF_BITS_(ISODROP_TO_BITS_(guess) + 1);
    return ISODROP_FMA_(-below, guess, x) <= 0  ? below
           : ISODROP_FMA_(-above, guess, x) > 0 ? above
                                                : guess;
}

/* The correctly rounded square root, for x between 2^-65 and 2^7. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(root)(ISODROP_REAL_ x) {
    ISODROP_AS_WRITTEN_
#if defined(ISODROP_NVIDIA_DEVICE_) && ISODROP_WIDTH_ == 32
    /* The instructions of sqrt.rn, without its branch for values outside that range. */
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    const float guess = x * inverse;
    return fmaf(fmaf(-guess, guess, x), inverse * 0.5F, guess);
#elif defined(ISODROP_AMD_DEVICE_) && ISODROP_WIDTH_ == 32
    /* Whether sqrt rounds correctly there depends on the compiler and its flags. */
    return isodrop_nearest_root32_(x, __builtin_amdgcn_sqrtf(x));
#elif defined(ISODROP_AMD_DEVICE_)
    const double inverse = __builtin_amdgcn_rsq(x);
    double guess = isodrop_times64_(x, inverse);
    ISODROP_UNROLL_
    for (int i = 0; i < 3; i++)
        guess = fma(fma(-guess, guess, x), inverse * 0.5, guess);
    return isodrop_nearest_root64_(x, guess);
#elif defined(ISODROP_FENCES_) || defined(__SPIR__)
    /* Under fast math and in SYCL, sqrt may be an estimate. One of Newton's steps improves it. */
    const ISODROP_REAL_ guess = ISODROP_OWN_(fenced)(ISODROP_SQRT_(x));
    return ISODROP_OWN_(nearest_root)(
        x, ISODROP_FMA_(ISODROP_FMA_(-guess, guess, x), 1 / (2 * guess), guess));
#else
    return ISODROP_SQRT_(x);
#endif
}

/* About (n + 1/2) / 2^64, for n = high * 2^32 + low. `high` may be negative. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(real)(ISODROP_REAL_ high, isodrop_u32 low) {
    const ISODROP_REAL_ step = (ISODROP_REAL_)(1 / 4294967296.0);
    return ISODROP_FMA_(high, step, ISODROP_FMA_((ISODROP_REAL_)low, step * step, step * step / 2));
}

/* The low word of a random number. A float reads only the high word, and uses 0x80000000 for the
 * low one: the middle of its possible values. */
ISODROP_INLINE isodrop_u32 ISODROP_OWN_(low)(isodrop_u32 word) {
    return ISODROP_WIDTH_ == 32 ? 0x80000000U : word;
}

/* x * 2^power, where x and the result are normal numbers. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(shifted)(ISODROP_REAL_ x, int power) {
    return ISODROP_OF_BITS_(ISODROP_TO_BITS_(x) + ((ISODROP_BITS_)power << ISODROP_FRACTION_));
}

/* The e that puts t / 2^e in [181/256, 181/128), which is about 1/sqrt(2) to sqrt(2). */
ISODROP_INLINE int ISODROP_OWN_(exponent)(ISODROP_REAL_ t) {
    const ISODROP_BITS_ above = ISODROP_TO_BITS_(t) - ISODROP_TO_BITS_((ISODROP_REAL_)181 / 256);
    int e = (int)(isodrop_u32)(above >> (ISODROP_WIDTH_ - 32)) >>
            (ISODROP_FRACTION_ + 32 - ISODROP_WIDTH_);
#ifdef ISODROP_NVIDIA_DEVICE_
    /* Hides e, or nvcc would combine this shift and the caller's into a mask, which takes one
     * instruction more. */
    asm("" : "+r"(e));
#endif
    return e;
}

/* log2((1 + f) * 2^e). */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(split_logarithm)(int e, ISODROP_REAL_ f) {
    ISODROP_COEFFICIENTS_(c, LOG);
    return ISODROP_FMA_(f, ISODROP_POLYNOMIAL_(c, f), (ISODROP_REAL_)e);
}

ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(logarithm)(ISODROP_REAL_ t) {
    const int e = ISODROP_OWN_(exponent)(t);
    return ISODROP_OWN_(split_logarithm)(e, ISODROP_OWN_(shifted)(t, -e) - 1);
}

/* log2(t), given also less_one = t - 1 with more digits than t has. Near t = 1 it uses less_one. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(close_logarithm)(ISODROP_REAL_ t,
                                                           ISODROP_REAL_ less_one) {
    const int e = ISODROP_OWN_(exponent)(t);
    return ISODROP_OWN_(split_logarithm)(e, e ? ISODROP_OWN_(shifted)(t, -e) - 1 : less_one);
}

/* -log2(u), where u is the random number scaled into (0, 1). It is never 0, and small results keep
 * their digits. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(depth)(isodrop_u32 high, isodrop_u32 low_word) {
    const isodrop_u32 low = ISODROP_OWN_(low)(low_word);
    const ISODROP_REAL_ t = ISODROP_OWN_(real)((ISODROP_REAL_)high, low);
    const ISODROP_REAL_ near_one = ISODROP_OWN_(real)((ISODROP_REAL_)(int)high, low);
    return -ISODROP_OWN_(close_logarithm)(t, near_one);
}

/* The two coordinates of a point at the distance size * sqrt(2 ln 2) from 0, whose angle comes from
 * the random number b. */
ISODROP_INLINE void ISODROP_OWN_(turn)(ISODROP_REAL_ size, isodrop_u32 b_high, isodrop_u32 b_low,
                                       ISODROP_REAL_ *even, ISODROP_REAL_ *odd) {
    ISODROP_COEFFICIENTS_(sine, SIN);
    ISODROP_COEFFICIENTS_(cosine, COS);
    const ISODROP_BITS_ sign = (ISODROP_BITS_)(b_high & 0x80000000U) << (ISODROP_WIDTH_ - 32);
    const ISODROP_REAL_ radius = ISODROP_OF_BITS_(ISODROP_TO_BITS_(size) | sign);
    const isodrop_u32 low = ISODROP_OWN_(low)(b_low);
    const ISODROP_REAL_ t =
        ISODROP_OWN_(real)((ISODROP_REAL_)(int)(b_high * 2 + (low >> 31)), low * 2);
    const ISODROP_REAL_ square = ISODROP_OWN_(times)(t, t);
    *even = ISODROP_OWN_(times)(ISODROP_OWN_(times)(radius, t), ISODROP_POLYNOMIAL_(sine, square));
    *odd = ISODROP_OWN_(times)(radius, ISODROP_POLYNOMIAL_(cosine, square));
}

/* Two standard normal values, by Box and Muller's method: the random number a gives the radius, and
 * b the angle. */
ISODROP_INLINE void ISODROP_OWN_(pair)(isodrop_u32 a_high, isodrop_u32 a_low, isodrop_u32 b_high,
                                       isodrop_u32 b_low, ISODROP_REAL_ *even, ISODROP_REAL_ *odd) {
    const ISODROP_REAL_ size = ISODROP_OWN_(root)(ISODROP_OWN_(depth)(a_high, a_low));
    ISODROP_OWN_(turn)(size, b_high, b_low, even, odd);
}

/* The standard normal value of element `index`. Positions 2k and 2k + 1 make a pair of values from
 * the words 2 and 3 of both. So a value depends on its neighbour's words, and that neighbour may
 * belong to a generator's next draw. No uniform float reads words 2 and 3, so uniform floats from
 * that draw stay independent of it. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(standard)(isodrop_key key, isodrop_u64 index) {
    const isodrop_u32 entry = (isodrop_u32)(key.offset + index);
    const isodrop_words high = isodrop_block(key, index, 2);
    const isodrop_words low = ISODROP_WIDTH_ == 32 ? high : isodrop_block(key, index, 3);
    ISODROP_REAL_ even, odd;
    ISODROP_OWN_(pair)
    (isodrop_pick_(high, entry & 2), isodrop_pick_(low, entry & 2), isodrop_pick_(high, entry | 1),
     isodrop_pick_(low, entry | 1), &even, &odd);
    return entry & 1 ? odd : even;
}

/* 2^(y - k), where *k is set to the integer nearest to y. |y| must be less than 2^22. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(split_power)(ISODROP_REAL_ y, int *k) {
    ISODROP_COEFFICIENTS_(c, EXP);
    /* Adding this rounds to an integer, and leaves it in the low bits of the sum. */
    const ISODROP_REAL_ large = (ISODROP_REAL_)((ISODROP_BITS_)3 << (ISODROP_FRACTION_ - 1));
    const ISODROP_REAL_ sum = ISODROP_MINUS_(y, -large);
    *k = (int)(isodrop_u32)(ISODROP_TO_BITS_(sum) - ISODROP_TO_BITS_(large));
    return ISODROP_POLYNOMIAL_(c, ISODROP_MINUS_(y, ISODROP_MINUS_(sum, large)));
}

/* 2^y. With `moderate`, the caller promises that |y| < ISODROP_MOST_ - 2, which saves
 * instructions. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(power)(ISODROP_REAL_ y, int moderate) {
    const ISODROP_REAL_ bound = 2 * (ISODROP_MOST_ - 2); /* beyond it the result is 0 or infinite */
    const ISODROP_REAL_ held = moderate ? y : ISODROP_OWN_(clamp)(y, -bound, bound);
    int k;
    const ISODROP_REAL_ rest = ISODROP_OWN_(split_power)(held, &k);
    if (moderate)
        return ISODROP_OWN_(shifted)(rest, k);
    /* 2^k is applied in two exact halves, so that an underflow or overflow rounds only once. */
    return ISODROP_OWN_(times)(ISODROP_OWN_(shifted)(rest, k >> 1),
                               ISODROP_OWN_(shifted)(1, k - (k >> 1)));
}

/* An exponential value from a random number. `least` is the type's smallest positive value. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(exponential)(isodrop_u32 high, isodrop_u32 low,
                                                       ISODROP_REAL_ scale, ISODROP_REAL_ least) {
    const ISODROP_REAL_ value = ISODROP_OWN_(times)(ISODROP_OWN_(depth)(high, low), scale);
    /* Both are positive or +0, so comparing their bit patterns compares their values, in one
     * instruction. */
    const ISODROP_BITS_ bits = ISODROP_TO_BITS_(value), lowest = ISODROP_TO_BITS_(least);
    return ISODROP_OF_BITS_(bits < lowest ? lowest : bits);
}

/* The standard normal quantile of (n + 1/2) / 2^64. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(quantile)(isodrop_u64 n) {
    ISODROP_COEFFICIENTS_(centre, CENTRE);
    ISODROP_COEFFICIENTS_(tail, TAIL);
    const isodrop_u32 high = (isodrop_u32)(n >> 32), low = (isodrop_u32)n;
    const ISODROP_REAL_ below = ISODROP_OWN_(real)((ISODROP_REAL_)high, low);
    const ISODROP_REAL_ above = ISODROP_OWN_(real)((ISODROP_REAL_)~high, ~low);
    const ISODROP_REAL_ off = ISODROP_OWN_(real)((ISODROP_REAL_)(int)(high ^ 0x80000000U), low);
    const ISODROP_REAL_ level =
        ISODROP_OWN_(logarithm)(ISODROP_OWN_(shifted)(ISODROP_OWN_(times)(below, above), 6));
    ISODROP_REAL_ ratio = ISODROP_POLYNOMIAL_(centre, level);
    if (level < -7)
        ratio = ISODROP_POLYNOMIAL_(
            tail, ISODROP_OWN_(logarithm)(ISODROP_OWN_(shifted)(ISODROP_MINUS_(4, level), -5)));
    return ISODROP_OWN_(times)(2 * off, ratio);
}

#undef ISODROP_WIDTH_
