/* The OpenMP runtime that the CPU backend uses. */
#ifndef ISODROP_CPU_OPENMP_H
#define ISODROP_CPU_OPENMP_H

#include <stdbool.h>

/* GOMP_parallel is what gcc makes of a parallel region. LLVM's and Intel's runtimes have it too. */
typedef struct openmp {
    void (*parallel)(void (*work)(void *), void *data, unsigned threads, unsigned flags);
    int (*team_size)(void);
    int (*thread_number)(void);
    int (*max_threads)(void); /* may be NULL */
    int (*pause)(int kind);   /* NULL before OpenMP 5.0 */
    bool survives_fork;       /* it starts new threads in a forked child */
} openmp;

/* Finds the program's runtime, or else loads one. False if the process must keep to one thread. */
bool isodrop_find_openmp(openmp *runtime);

#endif
