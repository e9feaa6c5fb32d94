/* Inline f64 uniforms from isodrop's streams, beside the loops that a user of Random123 writes.
 * The two take turns, and a time is a median. */
#include "config.h"

#include <Random123/philox.h>
#include <isodrop/streams.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { VALUES = 3 << 14, ROUNDS = 101 };

static double values[VALUES];

/* Each loop gives `each` values to one particle after another. */
typedef void loop(uint64_t seed, int each);

/* Keeps a loop scalar, as the rest of a simulation's step would. */
static inline uint64_t hidden(uint64_t id) {
    __asm__("" : "+r"(id));
    return id;
}

__attribute__((noinline)) static void from_streams(uint64_t seed, int each) {
    for (int first = 0; first < VALUES; first += each) {
        isodrop_stream s = isodrop_stream_at((isodrop_key){seed, 0, 0}, hidden((uint64_t)first));
        for (int i = 0; i < each; i++)
            values[first + i] = isodrop_next_uniform_f64(&s);
    }
}

static inline double unit(uint32_t high, uint32_t low) {
    return (double)(int64_t)(((uint64_t)high << 32 | low) >> 11) * 0x1p-53;
}

__attribute__((noinline)) static void from_random123(uint64_t seed, int each) {
    const philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
    for (int first = 0; first < VALUES; first += each)
        for (int i = 0; i < each; i += 2) {
            const philox4x32_ctr_t counter = {{hidden((uint64_t)i), first, 0, 0}};
            const philox4x32_ctr_t words = philox4x32(counter, key);
            values[first + i] = unit(words.v[0], words.v[1]);
            if (i + 1 < each)
                values[first + i + 1] = unit(words.v[2], words.v[3]);
        }
}

/* In nanoseconds for each value. */
static double time_of(loop *run, uint64_t seed, int each) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    run(seed, each);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double sum = 0;
    for (int i = 0; i < VALUES; i++)
        sum += values[i];
    if (fabs(sum / VALUES - 0.5) > 0.01) {
        fputs("the values are not uniform\n", stderr);
        exit(EXIT_FAILURE);
    }
    return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
           VALUES;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
    qsort(times, ROUNDS, sizeof *times, compare);
    return times[ROUNDS / 2];
}

int main(void) {
    static const int lengths[] = {1, 3, 16, VALUES};
    puts("values a particle   isodrop, ns a value   Random123   ratio");
    for (size_t n = 0; n < sizeof lengths / sizeof *lengths; n++) {
        double ours[ROUNDS], theirs[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            ours[round] = time_of(from_streams, (uint64_t)round, lengths[n]);
            theirs[round] = time_of(from_random123, (uint64_t)round, lengths[n]);
        }
        const double own = median(ours), peer = median(theirs);
        printf("%17d %21.2f %11.2f %7.2f\n", lengths[n], own, peer, own / peer);
    }
    return 0;
}
