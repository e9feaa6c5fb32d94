/* isodrop: random numbers and dropout, with the same bits on every backend.
 *
 * An element's random number depends only on a key and on the element's row-major index in the
 * global tensor. Backend, thread count, memory layout, data type and sharding do not enter.
 *
 * A call that returns ISODROP_ERROR_ARGUMENT has written nothing. The library never prints and
 * never aborts, but an OpenMP runtime does both if it cannot start a thread. A call on the CPU
 * needs up to 128 KiB of stack, in the calling thread and in each worker. This header is C99 and
 * C++.
 */
#ifndef ISODROP_ISODROP_H
#define ISODROP_ISODROP_H

#include <stddef.h>
#include <stdint.h>

#define ISODROP_VERSION_MAJOR 1
#define ISODROP_VERSION_MINOR 2
#define ISODROP_VERSION_PATCH 0
#define ISODROP_MAX_RANK 8

#ifdef __cplusplus
extern "C" {
#endif

typedef enum isodrop_status {
    ISODROP_OK = 0,
    ISODROP_ERROR_ARGUMENT = 1,    /* the call was refused */
    ISODROP_ERROR_UNAVAILABLE = 2, /* the backend cannot run here */
    ISODROP_ERROR_MEMORY = 3,      /* an allocation failed */
    ISODROP_ERROR_DEVICE = 4       /* the GPU's runtime reported a failure */
} isodrop_status;

typedef enum isodrop_backend {
    ISODROP_AUTO = 0,
    ISODROP_CPU = 1,
    ISODROP_CUDA = 2,
    ISODROP_HIP = 3
} isodrop_backend;

typedef enum isodrop_dtype {
    ISODROP_F32 = 1,
    ISODROP_F64 = 2,
    ISODROP_F16 = 3,
    ISODROP_BF16 = 4,
    ISODROP_I32 = 5,
    ISODROP_I64 = 6,
    ISODROP_U32 = 7,
    ISODROP_U8 = 8,
    ISODROP_BIT = 9 /* masks only: dense strides, lowest bit first, ceil(n / 8) bytes */
} isodrop_dtype;

/* Dropout flags, joined with |. */
enum {
    ISODROP_INVERTED = 0, /* train and backward scale by 1 / (1 - p); test copies */
    ISODROP_CLASSIC = 1,  /* train and backward do not scale; test scales by 1 - p */
    ISODROP_MULTIPLY = 2  /* a dropped x gives x * 0, not +0, so NaN and infinity give NaN */
};

/* The version of the library that is running, as "major.minor.patch". */
const char *isodrop_version(void);

/* The argument and the cause of this thread's latest failure; "" before the first. */
const char *isodrop_last_error(void);

/* ---- Contexts ---- */

/* A backend, a device and a stream. Any number of threads may run operations on one context; the
 * setters need it to themselves. Every function that returns a status refuses a NULL context. */
typedef struct isodrop_context isodrop_context;

/* After the first on a device, opening is cheap and safe during graph capture: keep one context
 * per stream.
 *
 * ISODROP_AUTO obeys ISODROP_BACKEND=auto|cpu|cuda|hip, else takes the first of CUDA, HIP and the
 * CPU that can run the kernels. A named backend never falls back: ISODROP_ERROR_UNAVAILABLE says
 * why it is missing. A CPU context obeys ISODROP_CPU_ISA=portable|avx2|avx512|avx512-intel|neon,
 * read here, else takes the best instruction set present.
 *
 * Device -1 is the thread's current one. The CPU ignores the device.
 * Refuses an unknown backend, an unknown value of either variable, and a device out of range.
 * On failure *context is left as it was. */
isodrop_status isodrop_open(isodrop_backend backend, int device, isodrop_context **context);

/* Does not wait for the stream, and frees no memory from isodrop_alloc. NULL is allowed. */
void isodrop_close(isodrop_context *context);

/* 1 for the CPU. 0 for a backend that is missing, and isodrop_last_error says why.
 * ISODROP_AUTO counts the devices of the backend that isodrop_open would take. */
int isodrop_device_count(isodrop_backend backend);

/* "auto", "cpu", "cuda", "hip", or "unknown". */
const char *isodrop_backend_name(isodrop_backend backend);

/* Never ISODROP_AUTO, except for NULL. */
isodrop_backend isodrop_backend_of(const isodrop_context *context);

/* 0 on the CPU; -1 for NULL. */
int isodrop_device_of(const isodrop_context *context);

/* The GPU's model, or the CPU's instruction set as ISODROP_CPU_ISA spells it; "" for NULL.
 * The text outlives the context. */
const char *isodrop_device_name(const isodrop_context *context);

/* Why ISODROP_AUTO passed over a GPU when it opened this context, for people to read: a line such
 * as "cuda: no device: ..." for each backend, or one that names ISODROP_BACKEND, with no final
 * newline.
 * "" if it took its first choice, if the backend was named, and for NULL. The text lasts until the
 * context is closed. */
const char *isodrop_auto_reason(const isodrop_context *context);

/* A cudaStream_t or hipStream_t; NULL is the legacy default stream. The CPU ignores it. */
isodrop_status isodrop_set_stream(isodrop_context *context, void *stream);

/* The most threads that an operation uses, up to 1024; 0 is OpenMP's own choice. A GPU ignores it.
 * Refuses a negative number.
 *
 * The threads are those of the program's OpenMP runtime. If it has none, one is loaded when threads
 * are first wanted. A forked child uses one thread. When a thread that has used workers forks,
 * GNU's runtime is made to end them first, and their threadprivate variables end with them. */
isodrop_status isodrop_set_threads(isodrop_context *context, int threads);

/* Waits for the context's stream. CPU operations are complete when they return. */
isodrop_status isodrop_synchronize(isodrop_context *context);

/* ---- Memory, so that a plain C program runs on any GPU with no vendor header ---- */

/* Memory of the context's device, aligned to 64 bytes or more. 0 bytes give NULL.
 * On failure *memory is left as it was. */
isodrop_status isodrop_alloc(isodrop_context *context, size_t bytes, void **memory);

/* These three come after the stream's earlier work, and block until done. Freeing NULL and copying
 * 0 bytes do nothing. The copies refuse NULL, and memory that the GPU is known not to reach. */
isodrop_status isodrop_free(isodrop_context *context, void *memory);
isodrop_status isodrop_upload(isodrop_context *context, void *to, const void *from_host,
                              size_t bytes);
isodrop_status isodrop_download(isodrop_context *context, void *to_host, const void *from,
                                size_t bytes);

/* ---- Tensors ---- */

/* A view of the caller's memory. Strides count elements, and may be negative, or 0 in an input.
 * Rank 0 is one element. An empty tensor may have NULL data; the other arguments are still checked.
 * Entries beyond the rank are ignored.
 *
 * Every operation refuses: a type or shape that does not fit the call; a rank outside 0 to 8; a
 * negative length; sizes that overflow; data that is NULL, not aligned to its element, or known to
 * be out of the GPU's reach; `reserved` set; an output that overlaps itself (a conservative test on
 * sorted strides); and an output that overlaps another tensor without being exactly an input.
 *
 * Views with gaps may interleave, and are refused only if they share memory. For slices of one
 * array with equal steps that is quick to tell; for any views it takes at most a few steps an
 * element. A view that leaves its allocation, and a device pointer on a CPU context, are not
 * detected. */
typedef struct isodrop_tensor {
    void *data;
    int32_t dtype, rank;
    int64_t shape[ISODROP_MAX_RANK], strides[ISODROP_MAX_RANK];
    uint64_t reserved; /* must be 0 */
} isodrop_tensor;

/* These check nothing: the operation refuses a bad tensor. A NULL shape at a rank above 0 gives
 * a tensor that every operation refuses. Only an input may be made of const data. */
isodrop_tensor isodrop_vector(const void *data, isodrop_dtype dtype, int64_t n);
isodrop_tensor isodrop_matrix(const void *data, isodrop_dtype dtype, int64_t rows, int64_t columns,
                              int64_t row_stride);
isodrop_tensor isodrop_dense(const void *data, isodrop_dtype dtype, int rank, const int64_t *shape);

/* ---- Keys and draws ---- */

/* Element i has position offset + i, modulo 2^64, in the stream that seed and subsequence name.
 * Nearby offsets give shifted copies of one mask: a step or layer belongs in the subsequence. */
#ifndef ISODROP_KEY_DEFINED /* <isodrop/philox.h> stands alone, and has it too */
#define ISODROP_KEY_DEFINED
typedef struct isodrop_key {
    uint64_t seed, subsequence, offset;
} isodrop_key;
#endif

/* Which numbers one operation uses. Keep it, and backward needs no mask.
 *
 * Refused: a size that is too small, above 4096, or larger with a tail that is not zero; a shard
 * that leaves its global shape; an origin or ids with no global shape; entries, ids or shared bits
 * beyond the tensor's rank; a global tensor of 2^64 positions or more, or of more than a count that
 * is set; a device_key or ids that are misaligned or out of the GPU's reach, or that an output
 * overlaps. An empty tensor has no element that could leave the global shape, so it may have any
 * origin, and NULL where the other pieces have ids.
 * A draw of version 1.0, which ends before `ids`, stays valid. */
typedef struct isodrop_draw {
    uint32_t size;        /* sizeof(isodrop_draw), so that fields can be appended */
    uint32_t shared_axes; /* bit a: one number along axis a, which then counts as length 1 */
    isodrop_key key;
    uint64_t count; /* positions reserved for it; 0: not checked */
    /* NULL, or in the backend's memory: added to key, field by field, when the kernel runs. */
    const isodrop_key *device_key;
    int64_t global_shape[ISODROP_MAX_RANK]; /* all 0: the tensor is the whole */
    int64_t origin[ISODROP_MAX_RANK];       /* where the tensor lies in the global one */
    /* For elements that are not one block of the global tensor, such as particles or dealt samples.
     * ids[a] is NULL, or shape[a] numbers in the backend's memory, in any order, repeats allowed.
     * Element k along axis a then has the coordinate origin[a] + ids[a][k], and that axis need not
     * fit its global length. Ids are read when the kernel runs, and are never checked: one outside
     * the global shape gives some other element's number. A shared axis ignores its ids. */
    const int64_t *ids[ISODROP_MAX_RANK];
} isodrop_draw;

#ifndef ISODROP_DRAW_FUNCTION_ /* the library also exports these two, for other languages */
#define ISODROP_DRAW_FUNCTION_ static inline
#endif

ISODROP_DRAW_FUNCTION_ isodrop_draw isodrop_at(uint64_t seed, uint64_t subsequence,
                                               uint64_t offset) {
    isodrop_draw draw = {
        sizeof(isodrop_draw), 0, {seed, subsequence, offset}, 0, NULL, {0}, {0}, {NULL}};
    return draw;
}

/* A generator is a key that moves: this returns a draw at it, and advances its offset. Every rank
 * of a sharded tensor passes the count of the whole. */
ISODROP_DRAW_FUNCTION_ isodrop_draw isodrop_take(isodrop_key *generator, uint64_t global_count) {
    isodrop_draw draw = isodrop_at(generator->seed, generator->subsequence, generator->offset);
    draw.count = global_count;
    generator->offset += global_count;
    return draw;
}

/* The same in the backend's memory and in stream order, for captured graphs: copies the generator
 * to saved (which may be NULL), then advances it. Point a draw's device_key at saved, so that a
 * later advance cannot change the mask that backward regenerates.
 * Refuses keys that are misaligned, overlap, or are out of the GPU's reach. */
isodrop_status isodrop_advance(isodrop_context *context, isodrop_key *generator,
                               uint64_t global_count, isodrop_key *saved);

/* ---- Operations ----
 *
 * On a GPU each is one kernel on the context's stream, or up to three for isodrop_categorical. It
 * does not allocate or synchronise, can be captured in a graph, and leaves the caller's current
 * device and CUDA context as they were.
 *
 * The float types are F32, F64, F16 and BF16. Arithmetic is f64 for F64 and f32 for the rest,
 * rounded to nearest even whatever the caller's modes. Every NaN computed has all bits set but the
 * sign. The tensors of one call share a shape, but for bias and residual. Its float tensors share
 * the output's type, with one exception: in train, both backwards and bias-dropout-add, the input
 * (x or dy) and the output may differ where one is F32 and the other F16 or BF16.
 * The calls that take tensors of parameters, from isodrop_gamma on, state their own rules.
 *
 * A mask has the data's shape, and is BIT, U8 or of the output's type. 1 is written for kept, and
 * anything but +0 and -0 is read as kept. The spare bits of a BIT mask are written as 0.
 *
 * Refused wherever they appear: a p that is NaN or outside [0, 1], and unknown flags. */

/* The standard Philox4x32-10 stream, as U32 or I32: what curand() and hiprand() return after
 * curand_init(seed, subsequence, offset). */
isodrop_status isodrop_bits(isodrop_context *context, const isodrop_draw *draw,
                            const isodrop_tensor *out);

/* Floats in [lo, hi): possibly lo, never hi; lo == hi is a fill. Refuses a range that is reversed,
 * has an end that is not finite in the type or a width that is not finite in its arithmetic, or
 * holds no value of the type. */
isodrop_status isodrop_uniform(isodrop_context *context, const isodrop_draw *draw, double lo,
                               double hi, const isodrop_tensor *out);

/* Integers in [lo, hi), as I32, I64, U32 or U8.
 * Refuses lo >= hi, and a type that cannot hold lo or hi - 1. */
isodrop_status isodrop_uniform_int(isodrop_context *context, const isodrop_draw *draw, int64_t lo,
                                   int64_t hi, const isodrop_tensor *out);

/* Integers from first to last, both included: those of isodrop_uniform_int with hi = last + 1. It
 * can reach INT64_MAX. Refuses first > last, and a type that cannot hold first or last. */
isodrop_status isodrop_uniform_int_inclusive(isodrop_context *context, const isodrop_draw *draw,
                                             int64_t first, int64_t last,
                                             const isodrop_tensor *out);

/* The next four write floats. One key gives the same number in every type, up to rounding. Each
 * refuses a mean or std that is NaN, or too large for the call's arithmetic, and a negative std. A
 * result that is too large for the type is infinite, except in the truncated normal. */

/* Normal values. They reach 6.76 standard deviations, and 9.49 in F64. */
isodrop_status isodrop_normal(isodrop_context *context, const isodrop_draw *draw, double mean,
                              double std, const isodrop_tensor *out);

/* exp of normal values: mean and std are those of the logarithm. */
isodrop_status isodrop_log_normal(isodrop_context *context, const isodrop_draw *draw, double mean,
                                  double std, const isodrop_tensor *out);

/* Exponential values, never 0. They reach 22.9 means, and 45.1 in F64. Refuses a mean that is not
 * positive. */
isodrop_status isodrop_exponential(isodrop_context *context, const isodrop_draw *draw, double mean,
                                   const isodrop_tensor *out);

/* Normal values given that they lie in [lo, hi); mean and std are those before truncation. Either
 * end may be infinite. Refuses a std of 0, an end that is NaN, lo >= hi, and a range that holds no
 * finite value of the type or less than 2^-32 of the probability. */
isodrop_status isodrop_truncated_normal(isodrop_context *context, const isodrop_draw *draw,
                                        double mean, double std, double lo, double hi,
                                        const isodrop_tensor *out);

/* y = x + addend, rounded to one of its two neighbours in y's type, with the chances that make the
 * error 0 on average. Beyond the largest finite value, the upper neighbour is infinity.
 * x is F32, and y F16 or BF16. The addend may be NULL; it has y's type and shape, and may be y. */
isodrop_status isodrop_stochastic_round(isodrop_context *context, const isodrop_draw *draw,
                                        const isodrop_tensor *x, const isodrop_tensor *addend,
                                        const isodrop_tensor *y);

/* The mask that dropout uses, as BIT, U8 or a float type: 1 where the F32 uniform in [0, 1) of the
 * same draw is p or more. */
isodrop_status isodrop_mask(isodrop_context *context, const isodrop_draw *draw, double p,
                            const isodrop_tensor *mask);

/* y = x < threshold ? low : high, for floats, compared as exact reals. A NaN gives high. */
isodrop_status isodrop_threshold(isodrop_context *context, double threshold, double low,
                                 double high, const isodrop_tensor *x, const isodrop_tensor *y);

/* out = value, for floats. */
isodrop_status isodrop_fill(isodrop_context *context, double value, const isodrop_tensor *out);

/* y = x * scale where kept, else +0. p is the share dropped. Writes the mask unless it is NULL. */
isodrop_status isodrop_dropout_train(isodrop_context *context, const isodrop_draw *draw, double p,
                                     uint32_t flags, const isodrop_tensor *x,
                                     const isodrop_tensor *y, const isodrop_tensor *mask);

/* Inverted: copies the bits of x, and does nothing in place. Classic: y = x * (1 - p). */
isodrop_status isodrop_dropout_test(isodrop_context *context, double p, uint32_t flags,
                                    const isodrop_tensor *x, const isodrop_tensor *y);

/* dx = dy * scale where the forward call's draw kept, else +0. */
isodrop_status isodrop_dropout_backward(isodrop_context *context, const isodrop_draw *draw,
                                        double p, uint32_t flags, const isodrop_tensor *dy,
                                        const isodrop_tensor *dx);

/* The same from a stored mask. p = 1 drops all, whatever the mask says. */
isodrop_status isodrop_dropout_backward_masked(isodrop_context *context, double p, uint32_t flags,
                                               const isodrop_tensor *mask, const isodrop_tensor *dy,
                                               const isodrop_tensor *dx);

/* y = fma(x + bias, scale, residual) where kept, else residual. Bias and residual broadcast to the
 * shape of x as in NumPy. Bias, residual and mask may each be NULL. */
isodrop_status isodrop_bias_dropout_add(isodrop_context *context, const isodrop_draw *draw,
                                        double p, uint32_t flags, const isodrop_tensor *x,
                                        const isodrop_tensor *bias, const isodrop_tensor *residual,
                                        const isodrop_tensor *y, const isodrop_tensor *mask);

/* ---- Values from each element's own stream ----
 *
 * In the next four, an element's value is the first that its stream gives in <isodrop/streams.h>.
 *
 * A parameter is a number and a tensor. If the tensor is not NULL, it takes the number's place, and
 * the number is ignored. It broadcasts to the shape of `out` as in NumPy, and may have any float
 * type. A bad number is refused. A bad element of a tensor gives NaN there, or -1 in an integer
 * type. */

/* Gamma values with the mean alpha * scale, as floats that are never 0. Both parameters must be
 * positive and finite in the call's arithmetic, and the scale not subnormal there. */
isodrop_status isodrop_gamma(isodrop_context *context, const isodrop_draw *draw, double alpha,
                             const isodrop_tensor *alphas, double scale, const isodrop_tensor *out);

/* Beta values with the mean a / (a + b), as floats that are never 0 or 1. Both parameters must be
 * positive and finite in the call's arithmetic. */
isodrop_status isodrop_beta(isodrop_context *context, const isodrop_draw *draw, double a,
                            const isodrop_tensor *as, double b, const isodrop_tensor *bs,
                            const isodrop_tensor *out);

/* Poisson counts, for a rate from 0 to 2^51, as I32, I64, F32 or F64. The count is the same in
 * every type, but I32 gives -1 for one that it cannot hold, and F32 rounds one above 2^24. */
isodrop_status isodrop_poisson(isodrop_context *context, const isodrop_draw *draw, double rate,
                               const isodrop_tensor *rates, const isodrop_tensor *out);

/* The successes in `count` trials, each with the chance p, in the types of isodrop_poisson. A count
 * is a whole number from 0 to 2^51, and `counts` may also be I32 or I64. */
isodrop_status isodrop_binomial(isodrop_context *context, const isodrop_draw *draw, int64_t count,
                                const isodrop_tensor *counts, double p, const isodrop_tensor *ps,
                                const isodrop_tensor *out);

/* ---- Choices and orders ----
 *
 * Both work on rows, which lie along the last axis. They refuse a tensor of rank 0, a last axis
 * that is shared, and I32 where the global length of that axis is above 2^31. */

/* Chooses one entry of each row of `logits`, with the chances softmax(logits / temperature). The
 * draw places `logits`, which may have any float type. `choices` is I32 or I64, has the shape of
 * `logits` without its last axis, and gets global coordinates.
 *
 * A logit of minus infinity is never chosen. A row with a NaN, plus infinity or nothing to choose
 * gives -1. A temperature of 0 takes the first largest logit. A temperature that is negative, NaN
 * or so small that log2(e) over it overflows is refused.
 *
 * Three arguments may be NULL:
 * - `temperatures`, of any float type, broadcasts to the shape of `choices`, and takes the place of
 *   `temperature`. A bad element gives -1.
 * - `row_keys`, in the backend's memory, has one key for each element of `choices`, in row-major
 *   order. Each is added to the draw's key, field by field, and its row then counts as row 0.
 * - `scores` is F64, has the shape of `choices`, and gets the score of each choice. Where ranks
 *   hold parts of a row, the highest score wins, and of equal ones the lowest coordinate other
 *   than -1. A bad logit or temperature gives NaN, and else nothing to choose gives minus infinity.
 *
 * No output may overlap another argument. */
isodrop_status isodrop_categorical(isodrop_context *context, const isodrop_draw *draw,
                                   const isodrop_key *row_keys, double temperature,
                                   const isodrop_tensor *temperatures, const isodrop_tensor *logits,
                                   const isodrop_tensor *choices, const isodrop_tensor *scores);

/* Makes each row of the global tensor a permutation of 0 to n - 1, where n is the row's length, as
 * I32 or I64. A shard or a list of ids costs only its own entries. */
isodrop_status isodrop_permutation(isodrop_context *context, const isodrop_draw *draw,
                                   const isodrop_tensor *out);

#ifdef __cplusplus
}
#endif

#endif
