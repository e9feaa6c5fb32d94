/* What the MPI examples share: a device for each rank, and a share of the work. */
#ifndef MPI_EXAMPLE_H
#define MPI_EXAMPLE_H

#include "example.h"

#include <inttypes.h>
#include <mpi.h>

/* The best backend, with a node's ranks dealt out over its devices. */
static inline isodrop_context *open_for_rank(void) {
    MPI_Comm node = MPI_COMM_NULL;
    int place = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    MPI_Comm_free(&node);

    const int devices = isodrop_device_count(ISODROP_AUTO);
    isodrop_context *context = NULL;
    must(isodrop_open(ISODROP_AUTO, devices > 0 ? place % devices : -1, &context));
    return context;
}

/* Where part `part` starts when a length is cut into nearly equal parts. */
static inline int cut(int length, int part, int parts) {
    return length * part / parts;
}

/* Adds up the ranks' digests, and prints the result once. */
static inline void report_digest(uint64_t digest) {
    int rank = 0, ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("ranks: %d\ndigest: %016" PRIx64 "\n", ranks, digest);
}

/* The same, after the name of the backend. */
static inline void report(const isodrop_context *context, uint64_t digest) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        print_auto_reason(context);
        printf("backend: %s\n", isodrop_backend_name(isodrop_backend_of(context)));
    }
    report_digest(digest);
}

#endif
