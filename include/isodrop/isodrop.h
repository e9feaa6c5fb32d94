/* isodrop: random numbers and dropout, with the same bits on every backend.
 *
 * An element's random number depends only on a key and on the element's row-major index in the
 * global tensor, which is the whole tensor before any sharding. It does not depend on the backend,
 * the thread count, the memory layout, the data type or the sharding.
 *
 * To "refuse" an argument is to return ISODROP_ERROR_ARGUMENT. A refused call has written nothing,
 * and isodrop_last_error says why it was refused. The library never prints and never aborts, but an
 * OpenMP runtime does both if it cannot start a thread. A call on the CPU needs up to 128 KiB of
 * stack, in the calling thread and in each worker. This header is C99 and C++. */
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

/* A message about the calling thread's latest failure, which names the function, the argument and
 * the cause. It is "" if the thread has had no failure. */
const char *isodrop_last_error(void);

/* ---- Contexts ---- */

/* A context holds a backend, a device and a stream. Any number of threads may run operations on one
 * context at once, but no other thread may use it during isodrop_set_stream or isodrop_set_threads.
 * Every function that returns a status refuses a NULL context. */
typedef struct isodrop_context isodrop_context;

/* Opens a context. Only the first opening of a device is slow. Later ones are cheap, and safe
 * during graph capture, so keep one context per stream.
 *
 * ISODROP_AUTO obeys the environment variable ISODROP_BACKEND=auto|cpu|cuda|hip. Without it, it
 * takes the first of CUDA, HIP and the CPU that can run the kernels. A backend that is asked for by
 * name never falls back to another: the call returns ISODROP_ERROR_UNAVAILABLE, and
 * isodrop_last_error says why. A CPU context obeys
 * ISODROP_CPU_ISA=portable|avx2|avx512|avx512-intel|neon, which this call reads. Without it, it
 * takes the best instruction set present.
 *
 * Device -1 is the calling thread's current device. The CPU ignores the device.
 *
 * Refuses an unknown backend, an unknown value of either variable, and a device out of range. On
 * failure *context is left as it was. */
isodrop_status isodrop_open(isodrop_backend backend, int device, isodrop_context **context);

/* Frees the context. It does not wait for the stream, and does not free memory from isodrop_alloc.
 * NULL is allowed. */
void isodrop_close(isodrop_context *context);

/* The number of devices that a backend has: 1 for the CPU, and 0 for a backend that is missing, in
 * which case isodrop_last_error says why. ISODROP_AUTO counts the devices of the backend that
 * isodrop_open would take. */
int isodrop_device_count(isodrop_backend backend);

/* "auto", "cpu", "cuda", "hip", or "unknown". */
const char *isodrop_backend_name(isodrop_backend backend);

/* The backend that the context uses. It is ISODROP_AUTO only for a NULL context. */
isodrop_backend isodrop_backend_of(const isodrop_context *context);

/* The number of the context's device: 0 on the CPU, and -1 for a NULL context. */
int isodrop_device_of(const isodrop_context *context);

/* The GPU's model, or the CPU's instruction set as ISODROP_CPU_ISA spells it; "" for NULL.
 * The text outlives the context. */
const char *isodrop_device_name(const isodrop_context *context);

/* For a context opened with ISODROP_AUTO: why it passed over a GPU backend, for people to read. The
 * text has a line such as "cuda: no device: ..." for each backend passed over, or one line that
 * names ISODROP_BACKEND if that variable made the choice. There is no final newline.
 *
 * It is "" if ISODROP_AUTO took its first choice, if the backend was asked for by name, and for
 * NULL. The text lasts until the context is closed. */
const char *isodrop_auto_reason(const isodrop_context *context);

/* Sets the stream of later calls: a cudaStream_t or hipStream_t, or NULL for the legacy default
 * stream. The CPU ignores it. */
isodrop_status isodrop_set_stream(isodrop_context *context, void *stream);

/* Sets the most threads that an operation on the CPU uses. 0 leaves the choice to OpenMP, and a
 * number above 1024 counts as 1024. A GPU ignores it. Refuses a negative number.
 *
 * The threads are those of the program's OpenMP runtime. If the program has none, the library loads
 * one when it first needs threads. A forked child uses one thread. When a thread that has used
 * workers forks, the library first makes GNU's runtime end those workers, and their threadprivate
 * variables end with them. */
isodrop_status isodrop_set_threads(isodrop_context *context, int threads);

/* Waits for the context's stream. CPU operations are complete when they return. */
isodrop_status isodrop_synchronize(isodrop_context *context);

/* ---- Memory, so that a plain C program runs on any GPU with no vendor header ---- */

/* Allocates memory of the context's device, aligned to 64 bytes or more. 0 bytes give NULL. Refuses
 * a NULL `memory`. On failure *memory is left as it was. */
isodrop_status isodrop_alloc(isodrop_context *context, size_t bytes, void **memory);

/* isodrop_free frees memory from isodrop_alloc. isodrop_upload copies from the host to the
 * context's device, and isodrop_download copies back. Each waits for the stream's earlier work, and
 * returns when its own is done. Freeing NULL and copying 0 bytes do nothing. The copies refuse
 * NULL, and memory that the GPU is known not to reach. */
isodrop_status isodrop_free(isodrop_context *context, void *memory);
isodrop_status isodrop_upload(isodrop_context *context, void *to, const void *from_host,
                              size_t bytes);
isodrop_status isodrop_download(isodrop_context *context, void *to_host, const void *from,
                                size_t bytes);

/* ---- Tensors ---- */

/* A view of the caller's memory. Strides count elements. They may be negative, and in an input they
 * may be 0. A tensor of rank 0 has one element. An empty tensor may have NULL data, but the call's
 * other arguments are still checked. Entries of shape and strides beyond the rank are ignored.
 *
 * Every operation refuses:
 * - a type or shape that does not fit the call;
 * - a rank outside 0 to 8, a negative length, or sizes that overflow;
 * - data that is NULL, not aligned to its element, or known to be out of the GPU's reach;
 * - a `reserved` that is not 0;
 * - an output that may overlap itself: with the strides sorted by size, each must step past all
 *   the elements that the smaller ones reach;
 * - an output that overlaps another tensor, unless that is an input with the same address, element
 *   size and strides, as when a call works in place.
 *
 * Views with gaps may interleave, as the even and the odd columns of a matrix do. They are refused
 * only if they share memory. That test is quick for slices of one array with equal steps, and at
 * worst takes a few steps for each element. Two mistakes are not detected: a view that leaves its
 * allocation, and a device pointer on a CPU context. */
typedef struct isodrop_tensor {
    void *data;
    int32_t dtype, rank;
    int64_t shape[ISODROP_MAX_RANK], strides[ISODROP_MAX_RANK];
    uint64_t reserved; /* must be 0 */
} isodrop_tensor;

/* These make a view: of n contiguous elements, of contiguous rows that start row_stride elements
 * apart, and of a contiguous row-major tensor. They check nothing, since the operation refuses a
 * bad tensor. A NULL shape at a rank above 0 gives a tensor that every operation refuses. They
 * accept const data, but such a view may be used only as an input. */
isodrop_tensor isodrop_vector(const void *data, isodrop_dtype dtype, int64_t n);
isodrop_tensor isodrop_matrix(const void *data, isodrop_dtype dtype, int64_t rows, int64_t columns,
                              int64_t row_stride);
isodrop_tensor isodrop_dense(const void *data, isodrop_dtype dtype, int rank, const int64_t *shape);

/* ---- Keys and draws ---- */

/* The seed and the subsequence name a random stream, and element i has the position offset + i in
 * it, modulo 2^64. So two keys that differ only a little in their offsets give shifted copies of
 * one mask. Put a step or layer number in the subsequence, and not in the offset. */
#ifndef ISODROP_KEY_DEFINED /* <isodrop/philox.h> has its own copy of this definition */
#define ISODROP_KEY_DEFINED
typedef struct isodrop_key {
    uint64_t seed, subsequence, offset;
} isodrop_key;
#endif

/* A draw says which random numbers one operation uses: it holds a key, and the tensor's place in
 * the global tensor. Give the forward call's draw to the backward call, and no mask needs to be
 * stored. Start from isodrop_at or isodrop_take.
 *
 * Every operation that takes a draw refuses:
 * - a NULL draw;
 * - a `size` that is too small or above 4096, or that covers unknown fields which are not zero;
 * - a shard that does not lie within global_shape;
 * - an origin or ids with no global_shape;
 * - entries of global_shape, origin or ids, or bits of shared_axes, beyond the tensor's rank;
 * - a global tensor that needs 2^64 positions or more, or more than a `count` that is not 0;
 * - a device_key or ids that are misaligned, out of the GPU's reach, or overlapped by an output.
 *
 * An empty tensor has no element that could lie outside the global shape. So it may have any
 * origin, and NULL ids on an axis where the other shards have ids. A draw of version 1.0, which
 * ends before `ids`, stays valid. */
typedef struct isodrop_draw {
    uint32_t size; /* sizeof(isodrop_draw), so that fields can be appended */
    /* If bit a is set, the elements along axis a share one random number, and the axis counts as
     * having length 1. */
    uint32_t shared_axes;
    isodrop_key key;
    uint64_t count; /* how many stream positions the call may use; 0 for no limit */
    /* NULL, or a key in the backend's memory. The kernel adds it to `key`, field by field, when it
     * runs. */
    const isodrop_key *device_key;
    int64_t global_shape[ISODROP_MAX_RANK]; /* all 0 if the tensor is not a shard */
    int64_t origin[ISODROP_MAX_RANK];       /* global coordinates of the first element */
    /* For elements that do not form one box within the global tensor, such as particles, or samples
     * that are dealt out to ranks. ids[a] is NULL, or points to shape[a] numbers in the backend's
     * memory, in any order, repeats allowed. Element k along axis a then has the coordinate
     * origin[a] + ids[a][k], and shape[a] may exceed global_shape[a]. Ids are read when the kernel
     * runs, and their values are never checked: an id outside the global shape gives some other
     * element's number. A shared axis ignores its ids. */
    const int64_t *ids[ISODROP_MAX_RANK];
} isodrop_draw;

#ifndef ISODROP_DRAW_FUNCTION_ /* the library also exports these two, for other languages */
#define ISODROP_DRAW_FUNCTION_ static inline
#endif

/* The draw with this key, for a tensor that is not a shard. Every other field but `size` is 0. */
ISODROP_DRAW_FUNCTION_ isodrop_draw isodrop_at(uint64_t seed, uint64_t subsequence,
                                               uint64_t offset) {
    isodrop_draw draw = {
        sizeof(isodrop_draw), 0, {seed, subsequence, offset}, 0, NULL, {0}, {0}, {NULL}};
    return draw;
}

/* Uses a key as a generator: returns the draw at that key, and adds global_count to the key's
 * offset, so that the next draw gets new numbers. The draw's `count` is global_count. For a sharded
 * tensor, every rank passes the element count of the global tensor. */
ISODROP_DRAW_FUNCTION_ isodrop_draw isodrop_take(isodrop_key *generator, uint64_t global_count) {
    isodrop_draw draw = isodrop_at(generator->seed, generator->subsequence, generator->offset);
    draw.count = global_count;
    generator->offset += global_count;
    return draw;
}

/* Does what isodrop_take does, for a generator in the backend's memory and in stream order, so that
 * a graph can capture it. It copies *generator to *saved, unless saved is NULL, and then adds
 * global_count to the generator's offset. Point a draw's device_key at saved, so that a later
 * advance cannot change the mask that backward regenerates.
 *
 * Refuses a NULL generator, and keys that are misaligned, overlap each other, or are out of the
 * GPU's reach. */
isodrop_status isodrop_advance(isodrop_context *context, isodrop_key *generator,
                               uint64_t global_count, isodrop_key *saved);

/* ---- Operations ----
 *
 * On a GPU an operation is one kernel on the context's stream, or up to three for
 * isodrop_categorical. It does not allocate or synchronise, can be captured in a graph, and leaves
 * the caller's current device and CUDA context as they were.
 *
 * The float types are F32, F64, F16 and BF16. A call's arithmetic is f64 for an F64 output and f32
 * for the others, rounded to nearest even whatever the caller's modes. Every NaN computed has all
 * bits set but the sign.
 *
 * The tensors of one call have the same shape, except bias and residual. Its float tensors have the
 * output's type, with one exception: in isodrop_dropout_train, both backward calls and
 * isodrop_bias_dropout_add, one of the input (x or dy) and the output may be F32 while the other is
 * F16 or BF16. isodrop_stochastic_round, and the calls from isodrop_gamma on, state their own
 * rules.
 *
 * A mask has the data's shape, and is BIT, U8 or of the output's type. 1 is written for kept, and
 * anything but +0 and -0 is read as kept. The spare bits of a BIT mask are written as 0.
 *
 * Every call that takes them refuses a p that is NaN or outside [0, 1], and unknown flags. See
 * isodrop_tensor and isodrop_draw for what all calls refuse in those. */

/* The standard Philox4x32-10 stream, as U32 or I32: what curand() and hiprand() return after
 * curand_init(seed, subsequence, offset). */
isodrop_status isodrop_bits(isodrop_context *context, const isodrop_draw *draw,
                            const isodrop_tensor *out);

/* Uniform floats in [lo, hi): a value may be lo, but never hi. If lo == hi, every value is lo.
 * Refuses lo > hi, an end that is not finite in the output's type, a width hi - lo that is not
 * finite in the call's arithmetic, and a range that holds no value of the output's type. */
isodrop_status isodrop_uniform(isodrop_context *context, const isodrop_draw *draw, double lo,
                               double hi, const isodrop_tensor *out);

/* Integers in [lo, hi), as I32, I64, U32 or U8.
 * Refuses lo >= hi, and a type that cannot hold lo or hi - 1. */
isodrop_status isodrop_uniform_int(isodrop_context *context, const isodrop_draw *draw, int64_t lo,
                                   int64_t hi, const isodrop_tensor *out);

/* Integers from first to last, both included. They are those of isodrop_uniform_int with hi = last
 * + 1, but last may be INT64_MAX. Refuses first > last, and a type that cannot hold first or
 * last. */
isodrop_status isodrop_uniform_int_inclusive(isodrop_context *context, const isodrop_draw *draw,
                                             int64_t first, int64_t last,
                                             const isodrop_tensor *out);

/* The next four functions write floats. One key gives the same number in every type, up to
 * rounding. Each refuses a mean or std that is NaN or too large for the call's arithmetic, and a
 * negative std. A result that is too large for the type is infinite, except in the truncated
 * normal. */

/* Normal values. None is more than 6.76 standard deviations from the mean, or 9.49 in F64. */
isodrop_status isodrop_normal(isodrop_context *context, const isodrop_draw *draw, double mean,
                              double std, const isodrop_tensor *out);

/* exp of normal values: mean and std are those of the logarithm. */
isodrop_status isodrop_log_normal(isodrop_context *context, const isodrop_draw *draw, double mean,
                                  double std, const isodrop_tensor *out);

/* Exponential values, never 0. None is above 22.9 times the mean, or 45.1 times in F64. Refuses a
 * mean that is not positive. */
isodrop_status isodrop_exponential(isodrop_context *context, const isodrop_draw *draw, double mean,
                                   const isodrop_tensor *out);

/* Normal values given that they lie in [lo, hi); mean and std are those before truncation. Either
 * end may be infinite. Refuses a std of 0, an end that is NaN, lo >= hi, and a range that holds no
 * finite value of the type or less than 2^-32 of the probability. */
isodrop_status isodrop_truncated_normal(isodrop_context *context, const isodrop_draw *draw,
                                        double mean, double std, double lo, double hi,
                                        const isodrop_tensor *out);

/* y = x + addend, rounded up or down at random to a neighbouring value of y's type. The chances of
 * the two make the error 0 on average. Beyond the largest finite value, the upper neighbour is
 * infinity. x is F32, and y is F16 or BF16. The addend may be NULL. Otherwise it has y's type and
 * shape, and may be y itself. */
isodrop_status isodrop_stochastic_round(isodrop_context *context, const isodrop_draw *draw,
                                        const isodrop_tensor *x, const isodrop_tensor *addend,
                                        const isodrop_tensor *y);

/* Writes the mask that dropout uses, as BIT, U8 or a float type. An element is 1 (kept) where
 * isodrop_uniform, for the same draw, gives an F32 value in [0, 1) that is p or more. */
isodrop_status isodrop_mask(isodrop_context *context, const isodrop_draw *draw, double p,
                            const isodrop_tensor *mask);

/* y = x < threshold ? low : high, for floats. The threshold is not rounded to x's type before the
 * comparison. A NaN gives high. */
isodrop_status isodrop_threshold(isodrop_context *context, double threshold, double low,
                                 double high, const isodrop_tensor *x, const isodrop_tensor *y);

/* out = value, for floats. */
isodrop_status isodrop_fill(isodrop_context *context, double value, const isodrop_tensor *out);

/* Dropout: y = x * scale where the element is kept, else +0. p is the chance that an element is
 * dropped. The scale is 1 / (1 - p), or 1 with ISODROP_CLASSIC. Also writes the mask, unless `mask`
 * is NULL. */
isodrop_status isodrop_dropout_train(isodrop_context *context, const isodrop_draw *draw, double p,
                                     uint32_t flags, const isodrop_tensor *x,
                                     const isodrop_tensor *y, const isodrop_tensor *mask);

/* Dropout at test time. With ISODROP_INVERTED it copies the bits of x to y, or does nothing if y is
 * x. With ISODROP_CLASSIC, y = x * (1 - p). */
isodrop_status isodrop_dropout_test(isodrop_context *context, double p, uint32_t flags,
                                    const isodrop_tensor *x, const isodrop_tensor *y);

/* The gradient of isodrop_dropout_train: dx = dy * scale where the element was kept, else +0. Pass
 * the forward call's draw, p and flags, from which it regenerates the mask. */
isodrop_status isodrop_dropout_backward(isodrop_context *context, const isodrop_draw *draw,
                                        double p, uint32_t flags, const isodrop_tensor *dy,
                                        const isodrop_tensor *dx);

/* Computes what isodrop_dropout_backward does, but reads a stored mask. p = 1 drops every element,
 * whatever the mask says. */
isodrop_status isodrop_dropout_backward_masked(isodrop_context *context, double p, uint32_t flags,
                                               const isodrop_tensor *mask, const isodrop_tensor *dy,
                                               const isodrop_tensor *dx);

/* y = fma(x + bias, scale, residual) where the element is kept, else residual. p, the scale and the
 * mask are those of isodrop_dropout_train. Bias and residual broadcast to the shape of x as in
 * NumPy. Bias, residual and mask may each be NULL. */
isodrop_status isodrop_bias_dropout_add(isodrop_context *context, const isodrop_draw *draw,
                                        double p, uint32_t flags, const isodrop_tensor *x,
                                        const isodrop_tensor *bias, const isodrop_tensor *residual,
                                        const isodrop_tensor *y, const isodrop_tensor *mask);

/* ---- Values from each element's own stream ----
 *
 * In the next four functions, an element gets the first value that the matching sampler of
 * <isodrop/streams.h> takes from that element's own stream.
 *
 * Most parameters come as a pair of a number and a tensor, such as alpha and alphas. If the tensor
 * is NULL, every element uses the number. Otherwise each uses its element of the tensor, and the
 * number is ignored. The tensor broadcasts to the shape of `out` as in NumPy, and may have any
 * float type. A bad number is refused. A bad element of a tensor is not: its result is NaN, or -1
 * in an integer type. */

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

/* Binomial counts: the successes in `count` trials, each with the chance p. The types of `out` are
 * those of isodrop_poisson. A count must be a whole number from 0 to 2^51. `counts` may be I32 or
 * I64, as well as any float type. */
isodrop_status isodrop_binomial(isodrop_context *context, const isodrop_draw *draw, int64_t count,
                                const isodrop_tensor *counts, double p, const isodrop_tensor *ps,
                                const isodrop_tensor *out);

/* ---- Choices and orders ----
 *
 * Both functions work on rows, which lie along the last axis. They refuse a tensor of rank 0, a
 * draw whose shared_axes has the last axis, and an I32 output where the global length of that axis
 * is above 2^31. */

/* Chooses one entry of each row of `logits`, with the chances softmax(logits / temperature).
 * `logits` may have any float type, and the draw's global_shape, origin and ids refer to it.
 * `choices` is I32 or I64, and has the shape of `logits` without its last axis. It gets each chosen
 * entry's coordinate in the global row.
 *
 * A logit of minus infinity is never chosen. A row gives -1 if it has a NaN, plus infinity, or
 * nothing to choose. A temperature of 0 chooses the largest logit, and the first of several equal
 * ones. Refuses a temperature that is negative, NaN, or so small that log2(e) / temperature
 * overflows.
 *
 * Three arguments may be NULL:
 * - `temperatures`, of any float type, broadcasts to the shape of `choices`, and takes the place of
 *   `temperature`. A bad element gives -1 for its row.
 * - `row_keys`, in the backend's memory, has one key for each element of `choices`, in row-major
 *   order. Each is added to the draw's key, field by field. Its row then gets the numbers of row 0
 *   for that key, wherever the row lies in the tensor.
 * - `scores` is F64, has the shape of `choices`, and gets the score of each choice: its scaled
 *   logit plus its noise. If ranks hold parts of a row, the choice for the whole row is the one
 *   with the highest score, and among equal scores the lowest coordinate other than -1. The score
 *   is NaN for a bad logit or temperature, and otherwise minus infinity if there was nothing to
 *   choose.
 *
 * Refuses an output that overlaps any other argument. */
isodrop_status isodrop_categorical(isodrop_context *context, const isodrop_draw *draw,
                                   const isodrop_key *row_keys, double temperature,
                                   const isodrop_tensor *temperatures, const isodrop_tensor *logits,
                                   const isodrop_tensor *choices, const isodrop_tensor *scores);

/* Makes each row of the global tensor a random permutation of 0 to n - 1, where n is the row's
 * length, as I32 or I64. For a shard or a list of ids, it computes only the entries that `out`
 * holds. */
isodrop_status isodrop_permutation(isodrop_context *context, const isodrop_draw *draw,
                                   const isodrop_tensor *out);

#ifdef __cplusplus
}
#endif

#endif
