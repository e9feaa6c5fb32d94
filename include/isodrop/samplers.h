/* Private to <isodrop/streams.h>: its samplers of floats. Like pieces.h, it is included once for
 * float and once for double.
 *
 * Gamma and beta repeat a *try* until one is accepted. A try is a function of a fixed number of
 * words, and gives -1 if it is rejected. So the CPU backend can run the same try for many elements
 * at once. */
#include "width.h"

#define ISODROP_PRODUCT_ ISODROP_OWN_(product)

/* A random number takes one word of the stream for a float, and two for a double. These macros give
 * the high and the low word of random number i in a block. */
#define ISODROP_HIGH_(words, i) ((words).w[(i) * (ISODROP_WIDTH_ / 32)])
#define ISODROP_LOW_(words, i) ISODROP_OWN_(low)((words).w[((i) + 1) * (ISODROP_WIDTH_ / 32) - 1])

ISODROP_INLINE isodrop_words ISODROP_OWN_(next_numbers)(isodrop_stream *s, isodrop_u32 count) {
    return isodrop_next_words_(s, count * (ISODROP_WIDTH_ / 32));
}

ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(next_uniform)(isodrop_stream *s) {
    const isodrop_words n = ISODROP_OWN_(next_numbers)(s, 1);
    const isodrop_u64 number = (isodrop_u64)ISODROP_HIGH_(n, 0) << 32 | ISODROP_LOW_(n, 0);
    const ISODROP_REAL_ from_one =
        ISODROP_OF_BITS_(ISODROP_TO_BITS_(1) | (ISODROP_BITS_)(number >> (64 - ISODROP_FRACTION_)));
    return ISODROP_MINUS_(from_one, ISODROP_OF_BITS_(ISODROP_TO_BITS_(1) - 1));
}

ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(next_exponential)(isodrop_stream *s) {
    const isodrop_words n = ISODROP_OWN_(next_numbers)(s, 1);
    return ISODROP_PRODUCT_(ISODROP_OWN_(depth)(ISODROP_HIGH_(n, 0), ISODROP_LOW_(n, 0)),
                            (ISODROP_REAL_)ISODROP_LN2_);
}

ISODROP_INLINE void ISODROP_OWN_(pair_of)(isodrop_words n, ISODROP_REAL_ *even,
                                          ISODROP_REAL_ *odd) {
    ISODROP_OWN_(pair)
    (ISODROP_HIGH_(n, 0), ISODROP_LOW_(n, 0), ISODROP_HIGH_(n, 1), ISODROP_LOW_(n, 1), even, odd);
}

/* A point on the unit sphere, from a uniform z and a uniform angle around the z axis. */
ISODROP_INLINE void ISODROP_OWN_(next_direction)(isodrop_stream *s, ISODROP_REAL_ v[3]) {
    const isodrop_words n = ISODROP_OWN_(next_numbers)(s, 2);
    const isodrop_u32 high = ISODROP_HIGH_(n, 0), low = ISODROP_LOW_(n, 0);
    const ISODROP_REAL_ both = ISODROP_PRODUCT_(ISODROP_OWN_(real)((ISODROP_REAL_)high, low),
                                                ISODROP_OWN_(real)((ISODROP_REAL_)~high, ~low));
    const ISODROP_REAL_ size =
        ISODROP_OWN_(root)(ISODROP_PRODUCT_(both, (ISODROP_REAL_)(2 * ISODROP_LOG2E_)));
    ISODROP_OWN_(turn)(size, ISODROP_HIGH_(n, 1), ISODROP_LOW_(n, 1), &v[0], &v[1]);
    v[2] = ISODROP_PRODUCT_(2, ISODROP_OWN_(real)((ISODROP_REAL_)(int)(high ^ 0x80000000U), low));
}

/* ---- Gamma, by Marsaglia and Tsang's method ---- */

/* An *offer* is what one try of a gamma value reads: a normal value, and a random number that
 * decides whether the try is accepted. */
typedef struct {
    ISODROP_REAL_ z;
    isodrop_u32 high, low;
} ISODROP_OWN_(offer);

/* Makes two offers from four random numbers. For a float, all four are in `first`. */
ISODROP_INLINE void ISODROP_OWN_(offers)(isodrop_words first, isodrop_words second,
                                         ISODROP_OWN_(offer) * even, ISODROP_OWN_(offer) * odd) {
    const isodrop_words judges = ISODROP_WIDTH_ == 32 ? isodrop_straddle_(first, first, 2) : second;
    ISODROP_OWN_(pair_of)(first, &even->z, &odd->z);
    even->high = ISODROP_HIGH_(judges, 0);
    even->low = ISODROP_LOW_(judges, 0);
    odd->high = ISODROP_HIGH_(judges, 1);
    odd->low = ISODROP_LOW_(judges, 1);
}

ISODROP_INLINE void ISODROP_OWN_(next_offers)(isodrop_stream *s, ISODROP_OWN_(offer) * even,
                                              ISODROP_OWN_(offer) * odd) {
    const isodrop_words first = isodrop_next_words_(s, 4);
    ISODROP_OWN_(offers)
    (first, ISODROP_WIDTH_ == 32 ? first : isodrop_next_words_(s, 4), even, odd);
}

/* One try of a gamma value. It returns -1 if the try is rejected. Otherwise the value is the result
 * times 2^power, where `power` is an output. For a shape below 1, the result is a gamma value of
 * the shape plus 1, and the power shrinks it. The two are kept apart because their product may be
 * far below the type's range. Pass 0 for `may_be_small` if the shape is known to be 1 or more. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(split_gamma)(ISODROP_OWN_(offer) offer,
                                                       ISODROP_REAL_ alpha, int may_be_small,
                                                       ISODROP_REAL_ *power) {
    const ISODROP_REAL_ third = (ISODROP_REAL_)0.3333333333333333;
    const int is_small = may_be_small & (alpha < 1);
    const ISODROP_REAL_ d = ISODROP_MINUS_(alpha, is_small ? -2 * third : third);
    const ISODROP_REAL_ t =
        ISODROP_PRODUCT_(ISODROP_PRODUCT_(ISODROP_OWN_(inverse_root)(d), third), offer.z);
    const ISODROP_REAL_ s = ISODROP_MINUS_(t, -1), zt = ISODROP_PRODUCT_(offer.z, t);
    /* The value is d s^3. Unless s is small, expanding it in t = s - 1 keeps more digits. */
    const ISODROP_REAL_ near_d =
        ISODROP_FMA_(d, ISODROP_PRODUCT_(t, ISODROP_FMA_(t, ISODROP_MINUS_(t, -3), 3)), d);
    const ISODROP_REAL_ value =
        s < (ISODROP_REAL_)0.5 ? ISODROP_PRODUCT_(ISODROP_PRODUCT_(d, s), ISODROP_PRODUCT_(s, s))
                               : near_d;
    *power = 0;

    /* A quick test for acceptance that needs no logarithm. For larger shapes it nearly always
     * passes. */
    const ISODROP_REAL_ rest = ISODROP_OWN_(real)((ISODROP_REAL_)~offer.high, ~offer.low);
    const ISODROP_REAL_ room = ISODROP_PRODUCT_(ISODROP_PRODUCT_(rest, 12), s < 1 ? s : 1);
    if (!is_small & (room > ISODROP_PRODUCT_(zt, zt)))
        return value;
    if (s <= 0)
        return -1;

    const ISODROP_REAL_ series =
        ISODROP_PRODUCT_(t, ISODROP_FMA_(t, ISODROP_FMA_(t, third, (ISODROP_REAL_)-0.5), 1));
    const ISODROP_REAL_ gap =
        ISODROP_FMA_(series, -(ISODROP_REAL_)ISODROP_LOG2E_, ISODROP_OWN_(close_logarithm)(s, t));
    const ISODROP_REAL_ excess =
        ISODROP_FMA_(ISODROP_PRODUCT_(gap, 3), d, ISODROP_OWN_(depth)(offer.high, offer.low));
    /* If the try is accepted, `excess` is an exponential value that is independent of `value`. So
     * it gives the power, and no further random number is needed. */
    const ISODROP_REAL_ least = ISODROP_OWN_(two_to)(7 - ISODROP_MOST_);
    if (is_small & (excess > 0))
        *power = -ISODROP_PRODUCT_(excess, ISODROP_OWN_(inverse)(alpha < least ? least : alpha));
    return excess > 0 ? value : -1;
}

/* value * 2^power * scale, for a power of 0 or less. Only the last step may underflow. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(shrunk)(ISODROP_REAL_ value, ISODROP_REAL_ power,
                                                  ISODROP_REAL_ scale) {
    const ISODROP_REAL_ lowest = -4 * ISODROP_MOST_;
    const int e = ISODROP_OWN_(exponent)(scale);
    int k;
    const ISODROP_REAL_ rest = ISODROP_OWN_(split_power)(power < lowest ? lowest : power, &k);
    return ISODROP_OWN_(scaled)(
        ISODROP_PRODUCT_(ISODROP_PRODUCT_(value, rest), ISODROP_OWN_(shifted)(scale, -e)), k + e);
}

ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(try_gamma)(ISODROP_OWN_(offer) offer, ISODROP_REAL_ alpha,
                                                     int may_be_small, ISODROP_REAL_ scale) {
    ISODROP_REAL_ power;
    const ISODROP_REAL_ value = ISODROP_OWN_(split_gamma)(offer, alpha, may_be_small, &power);
    if (value < 0)
        return -1;
    return (may_be_small & (alpha < 1)) ? ISODROP_OWN_(shrunk)(value, power, scale)
                                        : ISODROP_PRODUCT_(value, scale);
}

/* `first` is the bit pattern of the least value that it may return. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(next_gamma)(isodrop_stream *s, ISODROP_REAL_ alpha,
                                                      ISODROP_REAL_ scale, ISODROP_BITS_ first) {
    if (!ISODROP_OWN_(is_positive)(alpha))
        return ISODROP_OF_BITS_(ISODROP_OWN_(nan_bits)());
    /* The first offers are drawn before the loop. There all threads of a GPU still have the same
     * Philox key, so they share its round keys. */
    ISODROP_OWN_(offer) offer, spare;
    ISODROP_OWN_(next_offers)(s, &offer, &spare);
    ISODROP_REAL_ value;
    for (int has_spare = 1; (value = ISODROP_OWN_(try_gamma)(offer, alpha, 1, scale)) < 0;
         has_spare = !has_spare) {
        if (has_spare)
            offer = spare;
        else
            ISODROP_OWN_(next_offers)(s, &offer, &spare);
    }
    return ISODROP_OWN_(held)(value, first, ISODROP_OWN_(infinite_bits)());
}

/* ---- Beta: x / (x + y), for gamma values x and y that are accepted together ---- */

ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(try_beta)(ISODROP_OWN_(offer) even,
                                                    ISODROP_OWN_(offer) odd, ISODROP_REAL_ a,
                                                    ISODROP_REAL_ b) {
    /* split_gamma raises a tiny shape to a lower bound. If both shapes are tiny, only their ratio
     * matters, and that bound would lose it. So both are first multiplied by `lift`. */
    const ISODROP_REAL_ larger = a < b ? b : a;
    const ISODROP_REAL_ lift = larger < ISODROP_OWN_(two_to)(-2 * (ISODROP_MOST_ / 3))
                                   ? ISODROP_OWN_(two_to)(ISODROP_MOST_ / 3)
                                   : 1;
    ISODROP_REAL_ x_power, y_power;
    const ISODROP_REAL_ x = ISODROP_OWN_(split_gamma)(even, ISODROP_PRODUCT_(a, lift), 1, &x_power);
    const ISODROP_REAL_ y = ISODROP_OWN_(split_gamma)(odd, ISODROP_PRODUCT_(b, lift), 1, &y_power);
    if ((x < 0) | (y < 0))
        return -1;

    /* Of x and y, the one with the lower power is shrunk by the difference of the powers. Both are
     * also multiplied by `scale`, which moves them away from underflow, or for huge shapes from
     * overflow. */
    const ISODROP_REAL_ scale =
        larger < ISODROP_OWN_(two_to)(64) ? ISODROP_OWN_(two_to)(50) : ISODROP_OWN_(two_to)(-8);
    const ISODROP_REAL_ lead = ISODROP_MINUS_(x_power, y_power);
    const ISODROP_REAL_ lower =
        ISODROP_OWN_(shrunk)(lead < 0 ? x : y, lead < 0 ? lead : -lead, scale);
    const ISODROP_REAL_ upper = ISODROP_PRODUCT_(lead < 0 ? y : x, scale);
    const ISODROP_REAL_ own = lead < 0 ? lower : upper, other = lead < 0 ? upper : lower;
    const ISODROP_REAL_ share = ISODROP_OWN_(inverse)(ISODROP_MINUS_(own, -other));
    return own < other ? ISODROP_PRODUCT_(own, share) : ISODROP_FMA_(-other, share, 1);
}

/* `first` and `last` are the bit patterns of the least and the greatest value that it may
 * return. */
ISODROP_INLINE ISODROP_REAL_ ISODROP_OWN_(next_beta)(isodrop_stream *s, ISODROP_REAL_ a,
                                                     ISODROP_REAL_ b, ISODROP_BITS_ first,
                                                     ISODROP_BITS_ last) {
    if (!ISODROP_OWN_(is_positive)(a) || !ISODROP_OWN_(is_positive)(b))
        return ISODROP_OF_BITS_(ISODROP_OWN_(nan_bits)());
    ISODROP_REAL_ value = -1;
    while (value < 0) {
        ISODROP_OWN_(offer) even, odd;
        ISODROP_OWN_(next_offers)(s, &even, &odd);
        value = ISODROP_OWN_(try_beta)(even, odd, a, b);
    }
    return ISODROP_OWN_(held)(value, first, last);
}

#undef ISODROP_PRODUCT_
#undef ISODROP_HIGH_
#undef ISODROP_LOW_
#undef ISODROP_WIDTH_
