/* The definition of isodrop's numbers. Every backend is built from it; include it to get the same
 * masks and values inside kernels of your own. <isodrop/distributions.h> adds the normal
 * distribution and related ones.
 *
 * A *word* is 32 random bits, and a *block* is the four words of one Philox call. `index` is an
 * element's row-major index in the global tensor, and key.offset + index is its *position* in the
 * random stream. Each position has four words, numbered 0 to 3, and each comes from a different
 * block. Four neighbouring positions share those blocks.
 *
 * This header needs no other part of isodrop. It compiles as C99, C++, CUDA and HIP, and under
 * NVRTC, and gives the same bits with fast math as without. Floats need the default rounding mode.
 * Where the processor is set to flush subnormals, a subnormal parameter or result may count as
 * zero. Nothing here checks its arguments. Names that end in an underscore are private. */
#ifndef ISODROP_PHILOX_H
#define ISODROP_PHILOX_H

#if defined(__CUDACC_RTC__) || defined(__HIPCC_RTC__) /* no system headers there */
typedef unsigned short isodrop_u16;
typedef unsigned int isodrop_u32;
typedef unsigned long long isodrop_u64;
typedef long long isodrop_i64;
#else
#include <math.h>
#include <stdint.h>
typedef uint16_t isodrop_u16;
typedef uint32_t isodrop_u32;
typedef uint64_t isodrop_u64;
typedef int64_t isodrop_i64;
#endif

#if defined(__CUDACC_RTC__)
#define ISODROP_INLINE static __device__ __forceinline__
#elif defined(__HIP__)
#define ISODROP_INLINE static inline __attribute__((host, device, always_inline))
#elif defined(__CUDACC__)
#define ISODROP_INLINE static __host__ __device__ __forceinline__
#elif defined(_OPENACC) /* GCC 12 crashes on a device's function that returns a small struct */
#define ISODROP_INLINE _Pragma("acc routine seq") static inline __attribute__((always_inline))
#elif defined(__clang__) || defined(ISODROP_IN_LOOPS_) || (defined(__GNUC__) && defined(_OPENMP))
/* A loop that still contains a call is not vectorised. In a simd loop on a GPU, the call would also
 * overflow the small stack that GCC gives each lane. */
#define ISODROP_INLINE static inline __attribute__((always_inline))
#else
#define ISODROP_INLINE static inline
#endif

/* Which vendor's GPU this compiler pass is for. The vendors' own macros do not tell: clang 14 and
 * 15 define __CUDA_ARCH__ under OpenMP offload to AMD, and HIP defines __AMDGCN__ in its host pass
 * too. */
#if defined(__AMDGCN__) && (!defined(__HIP__) || defined(__HIP_DEVICE_COMPILE__))
#define ISODROP_AMD_DEVICE_
#elif defined(__CUDA_ARCH__)
#define ISODROP_NVIDIA_DEVICE_
#endif

#if defined(__clang__) /* a plain "unroll" acts before the count is known, and leaves a loop */
#define ISODROP_UNROLL_ _Pragma("clang loop unroll(full)")
#elif defined(ISODROP_NVIDIA_DEVICE_)
#define ISODROP_UNROLL_ _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8 && !defined(__CUDACC__) && !defined(__NVCOMPILER)
#define ISODROP_UNROLL_ _Pragma("GCC unroll 32")
#else
#define ISODROP_UNROLL_
#endif

#ifndef ISODROP_KEY_DEFINED /* <isodrop/isodrop.h> has it too */
#define ISODROP_KEY_DEFINED
typedef struct isodrop_key {
    isodrop_u64 seed, subsequence, offset;
} isodrop_key;
#endif

/* Adds two keys, field by field. This is how a draw's device_key is added to its key. */
ISODROP_INLINE isodrop_key isodrop_key_add(isodrop_key a, isodrop_key b) {
    isodrop_key sum = {a.seed + b.seed, a.subsequence + b.subsequence, a.offset + b.offset};
    return sum;
}

/* ---- Words ---- */

#define ISODROP_PHILOX_ROUNDS_ 10
#define ISODROP_PHILOX_M0_ 0xD2511F53U /* the multipliers */
#define ISODROP_PHILOX_M1_ 0xCD9E8D57U
#define ISODROP_PHILOX_STEP0_ 0x9E3779B9U /* what each round adds to the key */
#define ISODROP_PHILOX_STEP1_ 0xBB67AE85U

typedef struct isodrop_words {
    isodrop_u32 w[4];
} isodrop_words;

/* The high and low 32 bits of a * m. */
ISODROP_INLINE void isodrop_multiply_(isodrop_u32 a, isodrop_u32 m, isodrop_u32 *high,
                                      isodrop_u32 *low) {
#ifdef ISODROP_NVIDIA_DEVICE_ /* given the C below, nvcc adds an instruction to each product */
    asm("{ .reg .u64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p; }"
        : "=r"(*low), "=r"(*high)
        : "r"(a), "r"(m));
#else
    isodrop_u64 product = (isodrop_u64)a * m;
#ifdef ISODROP_AMD_DEVICE_
    /* Hides where the product comes from. Otherwise the SLP vectoriser of clang 19 and 20 narrows
     * it to 32 bits, and the high half is wrong. */
    __asm__("" : "+v"(product));
#endif
    *high = (isodrop_u32)(product >> 32);
    *low = (isodrop_u32)product;
#endif
}

/* The key of each round. The GPU kernels get these as a parameter, so that they need not compute
 * them. */
typedef struct isodrop_schedule_ {
    isodrop_u32 k[ISODROP_PHILOX_ROUNDS_][2];
} isodrop_schedule_;

ISODROP_INLINE isodrop_schedule_ isodrop_schedule_of_(isodrop_u64 seed) {
    isodrop_schedule_ schedule;
    ISODROP_UNROLL_
    for (isodrop_u32 i = 0; i < ISODROP_PHILOX_ROUNDS_; i++) {
        schedule.k[i][0] = (isodrop_u32)seed + i * ISODROP_PHILOX_STEP0_;
        schedule.k[i][1] = (isodrop_u32)(seed >> 32) + i * ISODROP_PHILOX_STEP1_;
    }
    return schedule;
}

/* Philox's rounds for one block. `high` is the high half of the block's number. p_high and p_low
 * are the halves of the first round's product, which is the low half of that number times
 * ISODROP_PHILOX_M0_. The caller supplies it, since a GPU gets it from the previous block's product
 * by one addition. */
ISODROP_INLINE isodrop_words isodrop_rounds_(const isodrop_schedule_ *schedule,
                                             isodrop_u64 subsequence, isodrop_u32 high,
                                             isodrop_u32 p_high, isodrop_u32 p_low) {
    isodrop_words c = {{0, high, (isodrop_u32)subsequence, (isodrop_u32)(subsequence >> 32)}};
    ISODROP_UNROLL_
    for (int i = 0; i < ISODROP_PHILOX_ROUNDS_; i++) {
        isodrop_u32 q_high, q_low;
        if (i > 0)
            isodrop_multiply_(c.w[0], ISODROP_PHILOX_M0_, &p_high, &p_low);
        isodrop_multiply_(c.w[2], ISODROP_PHILOX_M1_, &q_high, &q_low);
        c.w[0] = q_high ^ c.w[1] ^ schedule->k[i][0];
        c.w[1] = q_low;
        c.w[2] = p_high ^ c.w[3] ^ schedule->k[i][1];
        c.w[3] = p_low;
    }
    return c;
}

/* Philox4x32-10 with counter {block, subsequence} and key seed, low halves first. */
ISODROP_INLINE isodrop_words isodrop_philox(isodrop_u64 seed, isodrop_u64 subsequence,
                                            isodrop_u64 block) {
    const isodrop_schedule_ schedule = isodrop_schedule_of_(seed);
    isodrop_u32 p_high, p_low;
    isodrop_multiply_((isodrop_u32)block, ISODROP_PHILOX_M0_, &p_high, &p_low);
    return isodrop_rounds_(&schedule, subsequence, (isodrop_u32)(block >> 32), p_high, p_low);
}

/* The number of the block that holds word k (0 to 3) of element `index`. The word is entry
 * (key.offset + index) % 4 of that block. */
ISODROP_INLINE isodrop_u64 isodrop_block_of(isodrop_key key, isodrop_u64 index, int k) {
    return ((key.offset + index) >> 2) + ((isodrop_u64)k << 62);
}

/* Word k of the four elements that share a block with element `index`. */
ISODROP_INLINE isodrop_words isodrop_block(isodrop_key key, isodrop_u64 index, int k) {
    return isodrop_philox(key.seed, key.subsequence, isodrop_block_of(key, index, k));
}

/* b.w[i % 4]. It selects, since a variable subscript would put b in a GPU's slow local memory. */
ISODROP_INLINE isodrop_u32 isodrop_pick_(isodrop_words b, isodrop_u32 i) {
    const isodrop_u32 low = i & 1 ? b.w[1] : b.w[0], high = i & 1 ? b.w[3] : b.w[2];
    return i & 2 ? high : low;
}

/* Four consecutive words, from entry `phase` (0 to 3) of block a on into block b. For phase 1, they
 * are a.w[1], a.w[2], a.w[3] and b.w[0]. */
ISODROP_INLINE isodrop_words isodrop_straddle_(isodrop_words a, isodrop_words b,
                                               isodrop_u32 phase) {
    if (phase & 2) {
        const isodrop_words moved = {{a.w[2], a.w[3], b.w[0], b.w[1]}};
        a = moved;
        b.w[0] = b.w[2];
    }
    if (phase & 1) {
        const isodrop_words moved = {{a.w[1], a.w[2], a.w[3], b.w[0]}};
        a = moved;
    }
    return a;
}

/* Word k of element `index`. Word 0 is the standard Philox stream. f64 values and integers read
 * words 1 to 3 as lower digits of the same number, and normal values read words 2 and 3. */
ISODROP_INLINE isodrop_u32 isodrop_word(isodrop_key key, isodrop_u64 index, int k) {
    return isodrop_pick_(isodrop_block(key, index, k), (isodrop_u32)(key.offset + index));
}

/* Word k of elements index to index + 3: one Philox call where key.offset + index is a multiple
 * of 4, and two elsewhere. */
ISODROP_INLINE isodrop_words isodrop_word4(isodrop_key key, isodrop_u64 index, int k) {
    const isodrop_u32 phase = (isodrop_u32)(key.offset + index) & 3;
    const isodrop_words first = isodrop_block(key, index, k);
    return phase ? isodrop_straddle_(first, isodrop_block(key, index + 4, k), phase) : first;
}

/* ---- Bit patterns and the 16-bit types ---- */

typedef union isodrop_pun32_ {
    float real;
    isodrop_u32 bits;
} isodrop_pun32_;

typedef union isodrop_pun64_ {
    double real;
    isodrop_u64 bits;
} isodrop_pun64_;

ISODROP_INLINE isodrop_u32 isodrop_f32_bits_(float x) {
    const isodrop_pun32_ pun = {x};
    return pun.bits;
}

ISODROP_INLINE isodrop_u64 isodrop_f64_bits_(double x) {
    const isodrop_pun64_ pun = {x};
    return pun.bits;
}

ISODROP_INLINE float isodrop_f32_of_(isodrop_u32 bits) {
    isodrop_pun32_ pun;
    pun.bits = bits;
    return pun.real;
}

ISODROP_INLINE double isodrop_f64_of_(isodrop_u64 bits) {
    isodrop_pun64_ pun;
    pun.bits = bits;
    return pun.real;
}

/* bits / 2^places, rounded to nearest even. */
ISODROP_INLINE isodrop_u32 isodrop_round_off_(isodrop_u32 bits, isodrop_u32 places) {
    return (bits + (1U << (places - 1)) - 1 + (bits >> places & 1)) >> places;
}

/* 16-bit values go in and out as bit patterns. Narrowing rounds to nearest even, and turns every
 * NaN into 0x7fff. */
ISODROP_INLINE isodrop_u16 isodrop_bf16_from_f32(float x) {
    const isodrop_u32 bits = isodrop_f32_bits_(x);
    return (isodrop_u16)((bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : isodrop_round_off_(bits, 16));
}

ISODROP_INLINE float isodrop_f32_from_bf16(isodrop_u16 x) {
    return isodrop_f32_of_((isodrop_u32)x << 16);
}

ISODROP_INLINE isodrop_u16 isodrop_f16_from_f32(float x) {
    const isodrop_u32 bits = isodrop_f32_bits_(x), size = bits & 0x7fffffff;
    const isodrop_u32 sign = bits >> 16 & 0x8000, exponent = size >> 23;
    if (size > 0x7f800000)
        return 0x7fff;
    if (exponent >= 127 + 16)
        return (isodrop_u16)(sign | 0x7c00);
    if (exponent >= 127 - 14)
        return (isodrop_u16)(sign | isodrop_round_off_(size - ((127U - 15) << 23), 13));
    if (exponent >= 127 - 25)
        return (isodrop_u16)(sign |
                             isodrop_round_off_((size & 0x7fffff) | 0x800000, 126 - exponent));
    return (isodrop_u16)sign;
}

ISODROP_INLINE float isodrop_f32_from_f16(isodrop_u16 x) {
    const isodrop_u32 size = x & 0x7fffU, sign = (x & 0x8000U) << 16;
    if (size < 0x400)
        return isodrop_f32_of_(sign | isodrop_f32_bits_((float)size * (1.0F / 16777216)));
    return isodrop_f32_of_(sign |
                           ((size << 13) + ((size >= 0x7c00 ? 255U - 31 : 127U - 15) << 23)));
}

/* ---- Arithmetic that fast math leaves alone ----
 *
 * Every sum, product and quotient that rounds goes through these functions, or through those at the
 * top of pieces.h. Expressions that use plain operators are exact, however a compiler regroups
 * them. */

/* Clang, and Intel's compiler that is built on it, may use fast math and define no macro to say so.
 * So ISODROP_AS_WRITTEN_ always turns fast math off, up to the end of the enclosing scope. GPUs and
 * some other targets ignore the float_control pragma, and obey the `clang fp` one.
 *
 * GCC's pragma would keep these functions from being inlined. But GCC does define a macro when it
 * may depart from IEEE arithmetic. Then ISODROP_FENCES_ is defined, and each operand passes through
 * a volatile variable, so that GCC cannot rewrite the expression. */
#if defined(__clang__) && __clang_major__ >= 13 && !(defined(__NVCC__) && defined(__CUDA_ARCH__))
/* clang-format off */
#define ISODROP_AS_WRITTEN_                                                                        \
    _Pragma("clang diagnostic push")                                                               \
    _Pragma("clang diagnostic ignored \"-Wignored-pragmas\"")                                      \
    _Pragma("float_control(precise, on)")                                                          \
    _Pragma("clang fp reassociate(off) contract(off)")                                             \
    _Pragma("clang diagnostic pop")
/* clang-format on */
#else
#define ISODROP_AS_WRITTEN_
#if defined(__FAST_MATH__) || (defined(__GCC_IEC_559) && __GCC_IEC_559 == 0)
#define ISODROP_FENCES_
#endif
#endif

/* In C++, GCC 12 defines no such macro when `#pragma GCC optimize` turns fast math on. So there the
 * operands always pass through GCC's own barrier, which costs nothing. */
#if defined(__GNUC__) && __GNUC__ == 12 && defined(__cplusplus) && !defined(__clang__) &&          \
    !defined(__CUDACC__) && !defined(__NVCOMPILER)
#define ISODROP_BARRIER_(x) __builtin_assoc_barrier(x)
#else
#define ISODROP_BARRIER_(x) (x)
#endif

/* Returns x, and hides its value and origin from the optimiser. */
ISODROP_INLINE double isodrop_hidden_(double x) {
#ifdef ISODROP_AMD_DEVICE_ /* where a volatile would give the kernel a stack */
    __asm__("" : "+v"(x));
    return x;
#else
    const volatile double stored = x;
    return stored;
#endif
}

ISODROP_INLINE float isodrop_fenced32_(float x) {
#ifdef ISODROP_FENCES_
    const volatile float stored = x;
    x = stored;
#endif
    return ISODROP_BARRIER_(x);
}

ISODROP_INLINE double isodrop_fenced64_(double x) {
#ifdef ISODROP_FENCES_
    x = isodrop_hidden_(x);
#endif
    return ISODROP_BARRIER_(x);
}

ISODROP_INLINE float isodrop_minus32_(float a, float b) {
    ISODROP_AS_WRITTEN_
    return isodrop_fenced32_(isodrop_fenced32_(a) - isodrop_fenced32_(b));
}

ISODROP_INLINE double isodrop_minus64_(double a, double b) {
    ISODROP_AS_WRITTEN_
    return isodrop_fenced64_(isodrop_fenced64_(a) - isodrop_fenced64_(b));
}

/* a / b, where b is +0 or positive. */
ISODROP_INLINE double isodrop_over_(double a, double b) {
    ISODROP_AS_WRITTEN_
    const double quotient = isodrop_fenced64_(isodrop_fenced64_(a) / isodrop_fenced64_(b));
#ifdef ISODROP_AMD_DEVICE_ /* there, fast math gives a NaN in place of an infinity */
    if (!__builtin_constant_p(quotient)) {
        const isodrop_u64 infinity = (isodrop_u64)0x7ff << 52, sign = (isodrop_u64)1 << 63;
        const isodrop_u64 size = isodrop_f64_bits_(isodrop_hidden_(quotient)) & ~sign;
        return isodrop_f64_of_((isodrop_f64_bits_(a) & sign) | (size < infinity ? size : infinity));
    }
#endif
    return quotient;
}

/* Calls a function of <math.h> so that its result is exactly rounded. Older clangs apply the
 * pragmas of ISODROP_AS_WRITTEN_ to a call only if it is inside a conversion. So the result is cast
 * to long double and back, which does not change it. Without the cast, they round fma twice on a
 * processor that has no fma instruction. GCC's library for GPUs also rounds fmaf twice, and GCC
 * calls that library at -O0 unless the builtin is named. */
#if defined(__clang__) && defined(__x86_64__) && !defined(__CUDA_ARCH__) &&                        \
    !defined(ISODROP_AMD_DEVICE_) && !defined(__SPIR__) && !defined(__NVPTX__)
#define ISODROP_CALL_(type, function, ...) ((type)(long double)function(__VA_ARGS__))
#elif defined(__GNUC__) && !defined(__clang__) && !defined(__NVCOMPILER) && !defined(__CUDACC__)
#define ISODROP_CALL_(type, function, ...) __builtin_##function(__VA_ARGS__)
#else
#define ISODROP_CALL_(type, function, ...) function(__VA_ARGS__)
#endif

/* a * b + c, rounded once. */
ISODROP_INLINE float isodrop_fma32_(float a, float b, float c) {
    ISODROP_AS_WRITTEN_
    return ISODROP_CALL_(float, fmaf, a, b, c);
}

ISODROP_INLINE double isodrop_fma64_(double a, double b, double c) {
    ISODROP_AS_WRITTEN_
    return ISODROP_CALL_(double, fma, a, b, c);
}

/* ---- Dropout ---- */

/* The `threshold` for the functions below: ceil(p * 2^24), for a chance p in [0, 1] of being
 * dropped. An element is kept if the top 24 bits of its word 0 are at least this. */
ISODROP_INLINE isodrop_u32 isodrop_keep_threshold(double p) {
    const double scaled = p * 16777216;
    const isodrop_u32 whole = (isodrop_u32)scaled;
    if (whole == 0) /* test p > 0 on its bits: a flush mode would read a subnormal p as 0 */
        return (isodrop_i64)isodrop_f64_bits_(p) > 0;
    return whole + (whole < scaled);
}

/* 1 / (1 - p) scales the kept elements in inverted training, and 1 - p scales every element in the
 * classic test. Cast them to float for every type but f64. */
ISODROP_INLINE double isodrop_inverted_scale(double p) {
    return isodrop_over_(1, isodrop_minus64_(1, p));
}
ISODROP_INLINE double isodrop_classic_scale(double p) {
    return isodrop_minus64_(1, p);
}

/* Whether the element whose word 0 is w0 is kept. */
ISODROP_INLINE int isodrop_word_keeps(isodrop_u32 w0, isodrop_u32 threshold) {
#ifdef ISODROP_NVIDIA_DEVICE_
    /* This takes one instruction for each element, since the rest depends only on the threshold. */
    return (w0 > (threshold << 8) - 1) | (threshold == 0);
#else
    /* Both fit in an int, and more vector units have a signed comparison than an unsigned one. */
    return (int)(w0 >> 8) >= (int)threshold;
#endif
}

/* Shifts `bits` up by four, and sets bit i (0 to 3) if the element with word w0.w[i] is kept. Pass
 * the final result through isodrop_appended_keeps_. */
ISODROP_INLINE isodrop_u32 isodrop_append_keeps_(isodrop_u32 bits, isodrop_words w0,
                                                 isodrop_u32 threshold) {
    ISODROP_UNROLL_
    for (int i = 3; i >= 0; i--) {
#ifdef ISODROP_NVIDIA_DEVICE_
        /* The comparison is done as the carry of a sum. That saves an instruction on the integer
         * unit, which Philox keeps busy. For a threshold of 0 no sum carries, although everything
         * is kept: isodrop_appended_keeps_ corrects that. */
        asm("{ .reg .u32 t; add.cc.u32 t, %1, %2; madc.lo.u32 %0, %0, 2, 0; }"
            : "+r"(bits)
            : "r"(w0.w[i]), "r"(0 - (threshold << 8)));
#else
        bits = bits * 2 + (isodrop_u32)isodrop_word_keeps(w0.w[i], threshold);
#endif
    }
    return bits;
}

/* Corrects the bits of isodrop_append_keeps_ for a threshold of 0, which keeps everything. `all`
 * has a 1 for each bit that was appended. */
ISODROP_INLINE isodrop_u32 isodrop_appended_keeps_(isodrop_u32 bits, isodrop_u32 all,
                                                   isodrop_u32 threshold) {
    return threshold ? bits : all;
}

/* Bit i says whether the element whose word 0 is w0.w[i] is kept. */
ISODROP_INLINE isodrop_u32 isodrop_words_keep(isodrop_words w0, isodrop_u32 threshold) {
    return isodrop_appended_keeps_(isodrop_append_keeps_(0, w0, threshold), 15, threshold);
}

/* Whether element `index` is kept. */
ISODROP_INLINE int isodrop_keep(isodrop_key key, isodrop_u64 index, isodrop_u32 threshold) {
    return isodrop_word_keeps(isodrop_word(key, index, 0), threshold);
}

/* Bit i says whether element index + i is kept. */
ISODROP_INLINE isodrop_u32 isodrop_keep4(isodrop_key key, isodrop_u64 index,
                                         isodrop_u32 threshold) {
    return isodrop_words_keep(isodrop_word4(key, index, 0), threshold);
}

/* ---- Stochastic rounding ---- */

/* Rounds x to one of its two neighbours in the 16-bit type, given an element's word 0. If |x| lies
 * a quarter of the way from the smaller neighbour to the larger, for example, it becomes the larger
 * with the chance 1/4. Every NaN gives 0x7fff. */
ISODROP_INLINE isodrop_u16 isodrop_word_rounds_bf16(isodrop_u32 w0, float x) {
    const isodrop_u32 bits = isodrop_f32_bits_(x);
    const isodrop_u32 rounded = (bits >> 16) + (w0 < bits << 16);
    return (isodrop_u16)((bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : rounded);
}

ISODROP_INLINE isodrop_u16 isodrop_word_rounds_f16(isodrop_u32 w0, float x) {
    const isodrop_u32 bits = isodrop_f32_bits_(x), size = bits & 0x7fffffff;
    /* `fixed` is |x| as an f16 bit pattern, followed by 32 more bits of fraction. A value that is
     * subnormal in f16 needs a longer shift. */
    const isodrop_u32 exponent = size >> 23 < 127 - 14 ? size >> 23 : 127 - 14;
    const isodrop_u32 shift = exponent > 126 - 63 ? 126 - exponent : 63;
    const isodrop_u64 fixed = (isodrop_u64)(size - ((exponent - 1) << 23)) << 32 >> shift;
    const isodrop_u32 rounded = (isodrop_u32)(fixed >> 32) + (w0 < (isodrop_u32)fixed);
    const isodrop_u32 bounded = rounded < 0x7c00 ? rounded : 0x7c00;
    return (isodrop_u16)(size > 0x7f800000 ? 0x7fff : (bits >> 16 & 0x8000) | bounded);
}

/* What isodrop_stochastic_round writes at element `index`. Add any addend to x first. */
ISODROP_INLINE isodrop_u16 isodrop_stochastic_round_bf16(isodrop_key key, isodrop_u64 index,
                                                         float x) {
    return isodrop_word_rounds_bf16(isodrop_word(key, index, 0), x);
}

ISODROP_INLINE isodrop_u16 isodrop_stochastic_round_f16(isodrop_key key, isodrop_u64 index,
                                                        float x) {
    return isodrop_word_rounds_f16(isodrop_word(key, index, 0), x);
}

/* ---- Uniform floats ---- */

/* A range [lo, hi) prepared for one type, by isodrop_range_f32 or its siblings. `span` is hi - lo.
 * `first` and `last` are the smallest and the largest value of the type in the range, and first >
 * last means that there is none. Make it once, outside the loop. */
typedef struct isodrop_range32 {
    float lo, span, first, last;
} isodrop_range32;

typedef struct isodrop_range64 {
    double lo, span, first, last;
} isodrop_range64;

/* A double's *place* is its rank among all doubles: 0 for both zeros, 1 for the smallest positive
 * double, -1 for its negative, and so on. The ends of a range are worked out on places, because
 * fast math mishandles infinities and the sign of zero, and a flush mode would read the double just
 * below 0 as 0. */
ISODROP_INLINE isodrop_i64 isodrop_place_(double x) {
    const isodrop_u64 bits = isodrop_f64_bits_(x);
    const isodrop_i64 size = (isodrop_i64)(bits << 1 >> 1);
    return bits >> 63 ? -size : size;
}

/* The double at a place. Zero is +0. */
ISODROP_INLINE double isodrop_f64_at_(isodrop_i64 place) {
    return isodrop_f64_of_(place < 0 ? (isodrop_u64)1 << 63 | (isodrop_u64)-place
                                     : (isodrop_u64)place);
}

/* The double at a place, as a float. It must be exact as a float, or else so large that it becomes
 * infinite. */
ISODROP_INLINE float isodrop_f32_at_(isodrop_i64 place) {
    const isodrop_u64 size = (isodrop_u64)(place < 0 ? -place : place);
    const isodrop_u64 one = (isodrop_u64)1 << 52, exponent = size >> 52;
    const isodrop_u64 bits = exponent > 1023 + 127    ? 0x7f800000
                             : exponent >= 1023 - 126 ? (size - (1023 - 127) * one) >> 29
                             : size ? (one + size % one) >> (29 + 1023 - 126 - exponent)
                                    : 0;
    return isodrop_f32_of_((isodrop_u32)bits | (place < 0 ? 0x80000000U : 0));
}

/* Rounds a place down to that of a value in a narrower float format. The format has `fraction` bits
 * after the point, and 2^lowest is its smallest normal number: 23 and -126 for f32. It is taken to
 * have no largest number. */
ISODROP_INLINE isodrop_i64 isodrop_floor_to_(isodrop_i64 place, int fraction, int lowest) {
    const int exponent = (int)((place < 0 ? -place : place) >> 52) - 1023;
    const int dropped = 52 - fraction + (exponent < lowest ? lowest - exponent : 0);
    if (dropped > 52) /* the value lies between 0 and the format's nearest subnormal */
        return place < 0 ? -((isodrop_i64)(1023 + lowest - fraction) << 52) : 0;
    return place & -((isodrop_i64)1 << dropped);
}

/* The smallest value of such a format at or above a place, and the largest at or below one. */
ISODROP_INLINE float isodrop_first_from_(isodrop_i64 place, int fraction, int lowest) {
    return isodrop_f32_at_(-isodrop_floor_to_(-place, fraction, lowest));
}

ISODROP_INLINE float isodrop_last_up_to_(isodrop_i64 place, int fraction, int lowest) {
    return isodrop_f32_at_(isodrop_floor_to_(place, fraction, lowest));
}

ISODROP_INLINE isodrop_range64 isodrop_range_f64(double lo, double hi) {
    /* Where lo == hi, the span is a zero with the sign of lo, so that a lo of -0 stays -0. */
    isodrop_range64 range = {lo, isodrop_f64_of_(isodrop_f64_bits_(lo) >> 63 << 63), lo, lo};
    if (isodrop_place_(lo) < isodrop_place_(hi)) {
        range.span = isodrop_minus64_(hi, lo);
        range.first = isodrop_f64_at_(isodrop_place_(lo));
        range.last = isodrop_f64_at_(isodrop_place_(hi) - 1);
    }
    return range;
}

ISODROP_INLINE isodrop_range32 isodrop_range_narrow_(double lo, double hi, int fraction,
                                                     int lowest) {
    const isodrop_range64 wide = isodrop_range_f64(lo, hi);
    isodrop_range32 range = {(float)lo, (float)wide.span, (float)lo, (float)lo};
    if (isodrop_place_(lo) < isodrop_place_(hi)) {
        range.first = isodrop_first_from_(isodrop_place_(lo), fraction, lowest);
        range.last = isodrop_last_up_to_(isodrop_place_(hi) - 1, fraction, lowest);
    }
    return range;
}

ISODROP_INLINE isodrop_range32 isodrop_range_f32(double lo, double hi) {
    return isodrop_range_narrow_(lo, hi, 23, -126);
}

ISODROP_INLINE isodrop_range32 isodrop_range_f16(double lo, double hi) {
    return isodrop_range_narrow_(lo, hi, 10, -14);
}

ISODROP_INLINE isodrop_range32 isodrop_range_bf16(double lo, double hi) {
    return isodrop_range_narrow_(lo, hi, 7, -126);
}

/* The top 24 bits of w0, times 2^-24. */
ISODROP_INLINE float isodrop_unit_(isodrop_u32 w0) {
#ifdef ISODROP_NVIDIA_DEVICE_
    /* Read as a float's bit pattern, the 24 bits are that integer times 2^-149. So a multiplication
     * by 2^125 gives the result, with no conversion from an integer. */
    float unit;
    asm("mul.rn.f32 %0, %1, 0f7E000000;" : "=f"(unit) : "f"(isodrop_f32_of_(w0 >> 8)));
    return unit;
#else
    return (float)(int)(w0 >> 8) * (1.0F / 16777216);
#endif
}

/* Comparing floats is fastest. But fast math may then swap the two zeros, and the flush mode that
 * comes with it reads a subnormal end of the range as 0. So under fast math, places are
 * compared. */
#if defined(ISODROP_FENCES_) || defined(__FAST_MATH__) || defined(__INTEL_LLVM_COMPILER)
ISODROP_INLINE int isodrop_place32_(float x) {
    const isodrop_u32 bits = isodrop_f32_bits_(x);
    const int size = (int)(bits & 0x7fffffff);
    return bits >> 31 ? -size : size;
}
#define ISODROP_BELOW32_(a, b) (isodrop_place32_(a) < isodrop_place32_(b))
#define ISODROP_BELOW64_(a, b) (isodrop_place_(a) < isodrop_place_(b))
#else
#define ISODROP_BELOW32_(a, b) ((a) < (b))
#define ISODROP_BELOW64_(a, b) ((a) < (b))
#endif

/* x, clamped to [first, last]. */
ISODROP_INLINE float isodrop_clamp32_(float x, float first, float last) {
    ISODROP_AS_WRITTEN_
    const float raised = ISODROP_BELOW32_(x, first) ? first : x;
#ifdef ISODROP_NVIDIA_DEVICE_ /* one instruction, not two; the same result, as -0 < +0 there */
    return fminf(raised, last);
#else
    return ISODROP_BELOW32_(last, raised) ? last : raised;
#endif
}

ISODROP_INLINE double isodrop_clamp64_(double x, double first, double last) {
    ISODROP_AS_WRITTEN_
    const double raised = ISODROP_BELOW64_(x, first) ? first : x;
    return ISODROP_BELOW64_(last, raised) ? last : raised;
}

/* The uniform value in a range, from an element's words. For a 16-bit type, narrow the result. */
ISODROP_INLINE float isodrop_ranged32(isodrop_range32 range, isodrop_u32 w0) {
    const float r = isodrop_fma32_(isodrop_unit_(w0), range.span, range.lo);
    return isodrop_clamp32_(r, range.first, range.last);
}

ISODROP_INLINE double isodrop_ranged64(isodrop_range64 range, isodrop_u32 w0, isodrop_u32 w1) {
    /* The top 53 bits of w0:w1, in two exact parts: few vector units convert 64-bit integers. */
    const double unit = (double)(int)(w0 >> 1) * (1.0 / 2147483648.0) +
                        (double)(int)((w0 & 1) << 21 | w1 >> 11) * (1.0 / 9007199254740992.0);
    return isodrop_clamp64_(isodrop_fma64_(unit, range.span, range.lo), range.first, range.last);
}

/* What isodrop_uniform writes at element `index`. Each function needs the range that was made for
 * its type: isodrop_uniform_f16 needs that of isodrop_range_f16, for example. */
ISODROP_INLINE float isodrop_uniform_f32(isodrop_key key, isodrop_u64 index,
                                         isodrop_range32 range) {
    return isodrop_ranged32(range, isodrop_word(key, index, 0));
}

ISODROP_INLINE double isodrop_uniform_f64(isodrop_key key, isodrop_u64 index,
                                          isodrop_range64 range) {
    return isodrop_ranged64(range, isodrop_word(key, index, 0), isodrop_word(key, index, 1));
}

ISODROP_INLINE isodrop_u16 isodrop_uniform_f16(isodrop_key key, isodrop_u64 index,
                                               isodrop_range32 range) {
    return isodrop_f16_from_f32(isodrop_uniform_f32(key, index, range));
}

ISODROP_INLINE isodrop_u16 isodrop_uniform_bf16(isodrop_key key, isodrop_u64 index,
                                                isodrop_range32 range) {
    return isodrop_bf16_from_f32(isodrop_uniform_f32(key, index, range));
}

/* ---- Uniform integers ---- */

/* How many of an element's words a uniform integer reads. `span` is the number of integers in the
 * range, and 0 stands for all 2^64. */
ISODROP_INLINE int isodrop_span_words(isodrop_u64 span) {
    return span - 1 < (isodrop_u64)1 << 32 ? 2 : 4;
}

/* A uniform integer below a span of up to 2^32: w0:w1 * span >> 64, where w0:w1 is the 64-bit
 * number whose high half is w0. */
ISODROP_INLINE isodrop_u64 isodrop_below32(isodrop_u64 span, isodrop_u32 w0, isodrop_u32 w1) {
    return (w0 * span + (w1 * span >> 32)) >> 32;
}

/* (word * span + carry) >> 32: one step of a long multiplication, which cannot overflow. */
ISODROP_INLINE isodrop_u64 isodrop_carry_(isodrop_u64 span, isodrop_u32 word, isodrop_u64 carry) {
    const isodrop_u64 low = word * (span & 0xffffffffU) + (carry & 0xffffffffU);
    return word * (span >> 32) + (carry >> 32) + (low >> 32);
}

/* A uniform integer below a span of more than 2^32: w0:w1:w2:w3 * span >> 128. */
ISODROP_INLINE isodrop_u64 isodrop_below64(isodrop_u64 span, isodrop_u32 w0, isodrop_u32 w1,
                                           isodrop_u32 w2, isodrop_u32 w3) {
    const isodrop_u64 low = isodrop_carry_(span, w2, isodrop_carry_(span, w3, 0));
    const isodrop_u64 high = isodrop_carry_(span, w0, isodrop_carry_(span, w1, low));
    return span ? high : (isodrop_u64)w0 << 32 | w1;
}

/* What isodrop_uniform_int_inclusive writes at element `index`, for first <= last. Cast it for a
 * narrower type. */
ISODROP_INLINE isodrop_i64 isodrop_uniform_i64_inclusive(isodrop_key key, isodrop_u64 index,
                                                         isodrop_i64 first, isodrop_i64 last) {
    const isodrop_u64 span = (isodrop_u64)last - (isodrop_u64)first + 1;
    const isodrop_u32 w0 = isodrop_word(key, index, 0), w1 = isodrop_word(key, index, 1);
    const isodrop_u64 above = isodrop_span_words(span) == 2
                                  ? isodrop_below32(span, w0, w1)
                                  : isodrop_below64(span, w0, w1, isodrop_word(key, index, 2),
                                                    isodrop_word(key, index, 3));
    return (isodrop_i64)((isodrop_u64)first + above);
}

/* What isodrop_uniform_int writes at element `index`, for lo < hi. */
ISODROP_INLINE isodrop_i64 isodrop_uniform_i64(isodrop_key key, isodrop_u64 index, isodrop_i64 lo,
                                               isodrop_i64 hi) {
    return isodrop_uniform_i64_inclusive(key, index, lo, hi - 1);
}

#endif
