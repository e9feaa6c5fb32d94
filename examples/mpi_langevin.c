/* Langevin dynamics of particles on springs, with space cut into slabs, one for each rank. A
 * particle that crosses a wall moves to the next rank, so a rank's particles are not a consecutive
 * range. Each rank draws the noise for its particles by their ids, so any number of ranks follows
 * the same trajectories. */
#include "mpi_example.h"

#include <math.h>

enum { PARTICLES = 2048, AXES = 3, WARM_STEPS = 100, MEASURED_STEPS = 400 };
static const float TEMPERATURE = 1.5F, TIME_STEP = 0.25F;
static const float DAMPING = 0.8F; /* what friction leaves of a velocity in one step */

/* Mass, stiffness and Boltzmann's constant are 1. */
typedef struct {
    int64_t id;
    float position[AXES], velocity[AXES];
} particle;

typedef struct {
    isodrop_context *context;
    int rank, ranks, count;
    particle own[PARTICLES];
    float noise[PARTICLES][AXES];
    void *device_ids, *device_noise;
} slab;

/* The global tensor of noise is particles x axes, and this rank's rows are those of its ids. */
static void draw_noise(slab *s, int step, double std) {
    int64_t ids[PARTICLES];
    for (int i = 0; i < s->count; i++)
        ids[i] = s->own[i].id;
    must(isodrop_upload(s->context, s->device_ids, ids, s->count * sizeof ids[0]));

    isodrop_draw draw = isodrop_at(42, step, 0);
    draw.global_shape[0] = PARTICLES;
    draw.global_shape[1] = AXES;
    draw.ids[0] = s->device_ids;
    const isodrop_tensor out = isodrop_matrix(s->device_noise, ISODROP_F32, s->count, AXES, AXES);
    must(isodrop_normal(s->context, &draw, 0, std, &out));
    must(isodrop_download(s->context, s->noise, out.data, s->count * sizeof s->noise[0]));
}

/* One step: half a kick, half a drift, the thermostat, half a drift and half a kick. On a spring
 * this order gives the right temperature at any stable time step, both in the positions and in the
 * velocities just after the thermostat. It adds the squares of those to `squares`. The explicit
 * fmaf keeps the compiler from choosing whether to fuse, so all builds round alike. */
static void move(slab *s, double squares[2]) {
    const float half = TIME_STEP / 2;
    for (int i = 0; i < s->count; i++)
        for (int axis = 0; axis < AXES; axis++) {
            float x = s->own[i].position[axis], v = s->own[i].velocity[axis];
            v = fmaf(-half, x, v);
            x = fmaf(half, v, x);
            v = fmaf(DAMPING, v, s->noise[i][axis]);
            x = fmaf(half, v, x);
            squares[0] += (double)v * v;
            squares[1] += (double)x * x;
            s->own[i].position[axis] = x;
            s->own[i].velocity[axis] = fmaf(-half, x, v);
        }
}

/* The slabs divide the first axis evenly from -2 to 2. The two outer ones extend to infinity. */
static int owner_of(const particle *p, int ranks) {
    return (int)fmin(fmax((p->position[0] + 2.0) / 4 * ranks, 0), ranks - 1);
}

/* Sends each particle to the rank of its slab. Returns how many left this one. */
static int migrate(slab *s) {
    static particle sorted[PARTICLES];
    int *sent = host_alloc(4 * sizeof(int) * s->ranks), *received = sent + s->ranks;
    int *sent_at = received + s->ranks, *received_at = sent_at + s->ranks; /* all in bytes */
    int placed = 0, arrived = 0;
    for (int to = 0; to < s->ranks; to++) {
        sent_at[to] = placed * (int)sizeof(particle);
        for (int i = 0; i < s->count; i++)
            if (owner_of(&s->own[i], s->ranks) == to)
                sorted[placed++] = s->own[i];
        sent[to] = placed * (int)sizeof(particle) - sent_at[to];
    }
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
    for (int from = 0; from < s->ranks; arrived += received[from++])
        received_at[from] = arrived;
    MPI_Alltoallv(sorted, sent, sent_at, MPI_BYTE, s->own, received, received_at, MPI_BYTE,
                  MPI_COMM_WORLD);
    const int left = s->count - sent[s->rank] / (int)sizeof(particle);
    s->count = arrived / (int)sizeof(particle);
    free(sent);
    return left;
}

int main(int argc, char **argv) {
    static slab s;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &s.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &s.ranks);
    s.context = open_for_rank();
    s.device_ids = device_alloc(s.context, PARTICLES * sizeof(int64_t));
    s.device_noise = device_alloc(s.context, sizeof s.noise);

    /* All start at rest in the middle. Rank 0 deals them out after the first step. */
    for (; s.rank == 0 && s.count < PARTICLES; s.count++)
        s.own[s.count].id = s.count;

    /* The sums of the squared velocities and positions, and the number of crossings. */
    double sums[3] = {0};
    const double std = sqrt(TEMPERATURE * fma(-DAMPING, DAMPING, 1));
    for (int step = 0; step < WARM_STEPS + MEASURED_STEPS; step++) {
        if (step == WARM_STEPS)
            memset(sums, 0, sizeof sums);
        draw_noise(&s, step, std);
        move(&s, sums);
        sums[2] += migrate(&s);
    }

    uint64_t digest = 0;
    for (const particle *p = s.own; p < s.own + s.count; p++)
        digest += digest_of(p->position, AXES, 2 * p->id * AXES) +
                  digest_of(p->velocity, AXES, (2 * p->id + 1) * AXES);
    report(s.context, digest);
    MPI_Allreduce(MPI_IN_PLACE, sums, 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    const double samples = (double)MEASURED_STEPS * PARTICLES * AXES;
    if (s.rank == 0)
        printf("crossings: %.0f\nkinetic temperature: %.4f\npotential temperature: %.4f\n"
               "theory's: %.4f\n",
               sums[2], sums[0] / samples, sums[1] / samples, TEMPERATURE);

    must(isodrop_free(s.context, s.device_ids));
    must(isodrop_free(s.context, s.device_noise));
    isodrop_close(s.context);
    MPI_Finalize();
    return 0;
}
