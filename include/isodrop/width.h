/* Private to the inline headers: the names with which one text serves both float and double.
 * ISODROP_WIDTH_ is 32 or 64, and each inclusion replaces the names of the one before. */

#undef ISODROP_REAL_
#undef ISODROP_BITS_
#undef ISODROP_FRACTION_
#undef ISODROP_MOST_
#undef ISODROP_OWN_
#undef ISODROP_TO_BITS_
#undef ISODROP_OF_BITS_
#undef ISODROP_COEFFICIENTS_
#undef ISODROP_FMA_
#undef ISODROP_MINUS_
#undef ISODROP_SQRT_
#undef ISODROP_POLYNOMIAL_

/* REAL_ is the type, and BITS_ its pattern, of which FRACTION_ bits follow the point. MOST_ is the
 * largest exponent. */
#if ISODROP_WIDTH_ == 32
#define ISODROP_REAL_ float
#define ISODROP_BITS_ isodrop_u32
#define ISODROP_FRACTION_ 23
#define ISODROP_MOST_ 127
#define ISODROP_OWN_(name) isodrop_##name##32_
#define ISODROP_TO_BITS_ isodrop_f32_bits_
#define ISODROP_OF_BITS_ isodrop_f32_of_
#define ISODROP_SQRT_(x) ISODROP_CALL_(float, sqrtf, x)
#define ISODROP_COEFFICIENTS_ ISODROP_COEFFICIENTS32_
#else
#define ISODROP_REAL_ double
#define ISODROP_BITS_ isodrop_u64
#define ISODROP_FRACTION_ 52
#define ISODROP_MOST_ 1023
#define ISODROP_OWN_(name) isodrop_##name##64_
#define ISODROP_TO_BITS_ isodrop_f64_bits_
#define ISODROP_OF_BITS_ isodrop_f64_of_
#define ISODROP_SQRT_(x) ISODROP_CALL_(double, sqrt, x)
#define ISODROP_COEFFICIENTS_ ISODROP_COEFFICIENTS64_
#endif
#define ISODROP_FMA_ ISODROP_OWN_(fma)
#define ISODROP_MINUS_ ISODROP_OWN_(minus)
#define ISODROP_POLYNOMIAL_(c, v) ISODROP_OWN_(horner)(c, (int)(sizeof(c) / sizeof *(c)), v)
