/* The 2-D Ising model by Metropolis sweeps, with the lattice cut into bands of rows. Each rank
 * draws only its shard of the uniforms, so any number of ranks ends with the same lattice. */
#include "mpi_example.h"

#include <math.h>

enum { SIDE = 128, SWEEPS_PER_DRAW = 100, WARM_DRAWS = 1, MEASURED_DRAWS = 5 };
static const double TEMPERATURE = 2.0;

/* This rank's rows of spins, each +1 or -1. Rows 0 and rows + 1 mirror the neighbouring ranks'. */
typedef struct {
    float (*spin)[SIDE];
    int first, rows, rank_above, rank_below;
} band;

static void exchange_edges(const band *b) {
    enum { UP, DOWN };
    MPI_Comm all = MPI_COMM_WORLD;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(b->spin[0], SIDE, MPI_FLOAT, b->rank_above, DOWN, all, &requests[0]);
    MPI_Irecv(b->spin[b->rows + 1], SIDE, MPI_FLOAT, b->rank_below, UP, all, &requests[1]);
    MPI_Isend(b->spin[1], SIDE, MPI_FLOAT, b->rank_above, UP, all, &requests[2]);
    MPI_Isend(b->spin[b->rows], SIDE, MPI_FLOAT, b->rank_below, DOWN, all, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

/* Offers each spin one flip, and returns the sum of the band's spins. It visits the squares of a
 * chessboard one colour at a time. Squares of one colour do not touch, so the result does not
 * depend on their order, or on how the lattice is cut. */
static double sweep(const band *b, const float *uniforms) {
    const double chance[3] = {1, exp(-4 / TEMPERATURE), exp(-8 / TEMPERATURE)};
    double sum = 0;
    for (int colour = 0; colour < 2; colour++) {
        exchange_edges(b);
        for (int row = 1; row <= b->rows; row++)
            for (int column = (b->first + row + colour) % 2; column < SIDE; column += 2) {
                float *spin = &b->spin[row][column];
                const float around = b->spin[row - 1][column] + b->spin[row + 1][column] +
                                     b->spin[row][(column + SIDE - 1) % SIDE] +
                                     b->spin[row][(column + 1) % SIDE];
                const int cost = (int)(*spin * around) / 2; /* a flip adds 4 * cost to the energy */
                if (cost < 0 || uniforms[(row - 1) * SIDE + column] < chance[cost])
                    *spin = -*spin;
                sum += *spin;
            }
    }
    return sum;
}

int main(int argc, char **argv) {
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks > SIDE) {
        fprintf(stderr, "mpi_ising runs on at most %d ranks\n", SIDE);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    isodrop_context *context = open_for_rank();

    band b = {.first = cut(SIDE, rank, ranks),
              .rank_above = (rank + ranks - 1) % ranks,
              .rank_below = (rank + 1) % ranks};
    b.rows = cut(SIDE, rank + 1, ranks) - b.first;
    b.spin = host_alloc((b.rows + 2) * sizeof *b.spin);
    for (int row = 1; row <= b.rows; row++)
        for (int column = 0; column < SIDE; column++)
            b.spin[row][column] = 1;

    /* The global tensor of uniforms is sweeps x rows x columns; ours is a slice of its rows. */
    const int64_t shape[3] = {SWEEPS_PER_DRAW, b.rows, SIDE}, sites = (int64_t)b.rows * SIDE;
    const size_t bytes = SWEEPS_PER_DRAW * sites * sizeof(float);
    const isodrop_tensor shard = isodrop_dense(device_alloc(context, bytes), ISODROP_F32, 3, shape);
    float *uniforms = host_alloc(bytes);

    double sum = 0;
    for (int step = 0; step < WARM_DRAWS + MEASURED_DRAWS; step++) {
        isodrop_draw draw = isodrop_at(42, step, 0);
        draw.global_shape[0] = SWEEPS_PER_DRAW;
        draw.global_shape[1] = draw.global_shape[2] = SIDE;
        draw.origin[1] = b.first;
        must(isodrop_uniform(context, &draw, 0, 1, &shard));
        must(isodrop_download(context, uniforms, shard.data, bytes));
        if (step == WARM_DRAWS)
            sum = 0;
        for (int i = 0; i < SWEEPS_PER_DRAW; i++)
            sum += sweep(&b, uniforms + i * sites);
    }

    report(context, digest_of((const float *)(b.spin + 1), sites, (int64_t)b.first * SIDE));
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("magnetisation: %.4f\nOnsager's: %.4f\n",
               sum / (MEASURED_DRAWS * SWEEPS_PER_DRAW * SIDE * SIDE),
               pow(1 - pow(sinh(2 / TEMPERATURE), -4), 0.125));

    must(isodrop_free(context, shard.data));
    free(uniforms);
    free(b.spin);
    isodrop_close(context);
    MPI_Finalize();
    return 0;
}
