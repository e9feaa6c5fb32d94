/* Private to the inline headers: the macros with which one file serves both float and double.
 * ISODROP_WIDTH_ is 32 or 64, and each inclusion replaces the macros of the one before. */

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

/* REAL_ is the float type, and BITS_ the integer type of its bit pattern. FRACTION_ is the number
 * of bits after the point, and MOST_ the largest exponent. OWN_ makes a function's name. */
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
