/* Monte Carlo transport from a point source in a subcritical medium, one generation at a time. Each
 * rank hands the secondaries that it makes to the next rank. A particle's numbers come from its own
 * stream, so any number of ranks follows the same histories. transport.h has the physics. */
#include "mpi_example.h"
#include "transport.h"

enum { SOURCES = 200000 };

/* A sum of floats would depend on its order, and so on the number of ranks. So the tallies are
 * integers, and SQUARES counts in units of 1 / STEPS. */
enum { SECONDARIES, COLLISIONS, SQUARES, TALLIES };
static const float STEPS = 65536;

typedef struct {
    particle *particles;
    int count;
} bank;

static bank bank_of(int count) {
    return (bank){host_alloc(count * sizeof(particle)), count};
}

/* Follows the particles, adds to the tallies and the digest, and returns their secondaries. */
static bank follow_all(bank now, uint64_t tally[TALLIES], uint64_t *digest) {
    history *histories = host_alloc(now.count * sizeof(history));
    int born = 0;
    for (int i = 0; i < now.count; i++) {
        const history h = histories[i] = follow(&now.particles[i]);
        born += h.secondaries;
        tally[COLLISIONS] += h.collisions;
        tally[SQUARES] += (uint64_t)(h.squares * STEPS);
        *digest += digest_of(h.end, 3, 3 * (int64_t)h.collisions);
    }
    tally[SECONDARIES] += born;

    const bank next = bank_of(born);
    particle *place = next.particles;
    for (int i = 0; i < now.count; i++)
        for (int k = 0; k < histories[i].secondaries; k++)
            *place++ = secondary(&now.particles[i], &histories[i], k);
    free(histories);
    return next;
}

/* Sends a bank to the next rank, and returns that of the rank before. */
static bank pass_on(bank sent, int rank, int ranks) {
    const int to = (rank + 1) % ranks, from = (rank + ranks - 1) % ranks, size = sizeof(particle);
    int count = sent.count;
    MPI_Sendrecv_replace(&count, 1, MPI_INT, to, 0, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const bank received = bank_of(count);
    MPI_Sendrecv(sent.particles, sent.count * size, MPI_BYTE, to, 0, received.particles,
                 count * size, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return received;
}

/* On average `kept` particles leave a collision, and their cosines with the old direction add up to
 * `forward`. Both predictions are geometric series over the flights from the source. */
static void print_tallies(const uint64_t tally[TALLIES]) {
    const double kept = SCATTERING + FISSION * YIELD;
    const double forward = SCATTERING * (1 / tanhf(SHARPNESS) - 1 / SHARPNESS);
    const double collisions = (double)tally[COLLISIONS];
    printf("secondaries: %" PRIu64 "\n", tally[SECONDARIES]);
    printf("collisions per source: %.3f\ntheory's collisions per source: %.3f\n",
           collisions / SOURCES, 1 / (1 - kept));
    printf("mean squared distance: %.3f\ntheory's mean squared distance: %.3f\n",
           (double)tally[SQUARES] / STEPS / collisions, 2 / ((1 - kept) * (1 - forward)));
}

int main(int argc, char **argv) {
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    /* The source's particles are dealt out like cards. */
    bank now = bank_of((SOURCES - rank + ranks - 1) / ranks);
    for (int i = 0; i < now.count; i++)
        now.particles[i] = (particle){.key = {42, 0, 0}, .index = rank + (uint64_t)i * ranks};

    uint64_t tally[TALLIES] = {0}, digest = 0;
    for (int alive = SOURCES; alive > 0;) {
        const bank born = follow_all(now, tally, &digest);
        free(now.particles);
        now = pass_on(born, rank, ranks);
        free(born.particles);
        MPI_Allreduce(&now.count, &alive, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    free(now.particles);

    report_digest(digest);
    MPI_Allreduce(MPI_IN_PLACE, tally, TALLIES, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        print_tallies(tally);
    MPI_Finalize();
    return 0;
}
