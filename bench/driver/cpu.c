/* The CPU's implementation of machine.h. */
#include "config.h"

#include "failure.h"
#include "job.h"
#include "noise.h"

#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { LINE = 64, HUGE_PAGE = 1 << 21 };

typedef void mover(plain_move);

/* A plain move in one width of vector and with one kind of store. */
#define DEFINE_MOVER(name, attributes, width, store)                                               \
    attributes static void name(plain_move move) {                                                 \
        typedef uint32_t item __attribute__((vector_size(width)));                                 \
        item *out = move.out;                                                                      \
        const item *a = move.a, *b = move.b, zero = {0};                                           \
        const size_t count = move.bytes / sizeof(item);                                            \
        if (b) {                                                                                   \
            FOR_EACH_ITEM(count) store(out + i, a[i] + b[i]);                                      \
        } else if (a) {                                                                            \
            FOR_EACH_ITEM(count) store(out + i, a[i]);                                             \
        } else {                                                                                   \
            FOR_EACH_ITEM(count) store(out + i, ~zero);                                            \
        }                                                                                          \
    }
#define FOR_EACH_ITEM(count) _Pragma("GCC unroll 4") for (size_t i = 0; i < (count); i++)

/* Volatile, or the compiler would call memcpy. */
#define CACHED(to, value) (*(volatile item *)(to) = (value))
DEFINE_MOVER(cached16, , 16, CACHED)

#ifdef __x86_64__
#define STREAMED16(to, value) _mm_stream_si128((__m128i *)(to), (__m128i)(value))
#define STREAMED32(to, value) _mm256_stream_si256((__m256i *)(to), (__m256i)(value))
#define STREAMED64(to, value) _mm512_stream_si512((__m512i *)(to), (__m512i)(value))
DEFINE_MOVER(streamed16, , 16, STREAMED16)
DEFINE_MOVER(cached32, __attribute__((target("avx2"))), 32, CACHED)
DEFINE_MOVER(streamed32, __attribute__((target("avx2"))), 32, STREAMED32)
DEFINE_MOVER(cached64, __attribute__((target("avx512f"))), 64, CACHED)
DEFINE_MOVER(streamed64, __attribute__((target("avx512f"))), 64, STREAMED64)
#endif

static mover *cached = cached16, *streamed;

static void choose_movers(void) {
#ifdef __x86_64__
    const bool avx512 = __builtin_cpu_supports("avx512f"), avx2 = __builtin_cpu_supports("avx2");
    cached = avx512 ? cached64 : avx2 ? cached32 : cached16;
    streamed = avx512 ? streamed64 : avx2 ? streamed32 : streamed16;
#endif
}

static void by_libc(plain_move move) {
    if (move.a)
        memcpy(move.out, move.a, move.bytes);
    else
        memset(move.out, 0xff, move.bytes);
}

static plain_move part_of(plain_move whole, size_t part, size_t parts) {
    const size_t lines = whole.bytes / LINE;
    const size_t from = lines * part / parts * LINE, to = lines * (part + 1) / parts * LINE;
    return (plain_move){(char *)whole.out + from, whole.a ? (const char *)whole.a + from : NULL,
                        whole.b ? (const char *)whole.b + from : NULL, to - from};
}

static bool move_on_threads(const job *j, mover *move) {
    enum { WORTH_SHARING = 1 << 15 };
    const int threads = j->on->threads;
    if (threads == 1 || j->plain.bytes < WORTH_SHARING) {
        move(j->plain);
        return true;
    }
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int part = 0; part < threads; part++)
        move(part_of(j->plain, part, threads));
    return true;
}

static bool move_cached(const job *j) {
    return move_on_threads(j, cached);
}

static bool move_streamed(const job *j) {
    return move_on_threads(j, streamed);
}

static bool move_by_libc(const job *j) {
    return move_on_threads(j, by_libc);
}

/* This is the buffer's first touch, which decides the memory node of each page. The benchmark's
 * rows use different parts of a buffer, so the threads take its pages in turn, which spreads every
 * part over all nodes. */
static bool randomize(void *data, size_t bytes) {
    uint64_t *words = data;
#pragma omp parallel for schedule(static, HUGE_PAGE / sizeof *words)
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        words[i] = noise((uintptr_t)data + i);
    return true;
}

double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double marks[MAX_MARKS];

static bool mark(int which) {
    marks[which] = wall_seconds();
    return true;
}

static bool between(int first, int last, double *seconds) {
    *seconds = marks[last] - marks[first];
    return true;
}

bool cpu_open(machine *cpu) {
    const long cache = sysconf(_SC_LEVEL3_CACHE_SIZE), unknown_cache = 128 << 20;
    cpu->rotation_bytes = 4 * (size_t)(cache > 0 ? cache : unknown_cache);
    cpu->threads = 1;
#ifdef _OPENMP
    cpu->threads = omp_get_max_threads();
#endif
    choose_movers();
    cpu->ways[0] = (plain_way){move_cached, true};
    cpu->ways[1] = (plain_way){streamed ? move_streamed : NULL, true};
    cpu->ways[2] = (plain_way){move_by_libc, false};
    add_mkl_peers(cpu->peers);
    cpu->randomize = randomize;
    cpu->mark = mark;
    cpu->between = between;
    return succeeded(isodrop_open(ISODROP_CPU, -1, &cpu->context));
}
