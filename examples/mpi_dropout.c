/* Steps of x += dropout(x) over a matrix that is cut by rows and by columns. Each run resumes from
 * the checkpoint, if there is one, on any number of ranks. So these end with the same digest:
 *
 *     mpirun -n 1 mpi_dropout 10 a
 *     mpirun -n 4 mpi_dropout 6 b && mpirun -n 3 mpi_dropout 4 b
 */
#include "mpi_example.h"

enum { ROWS = 1001, COLUMNS = 767 };

/* This rank's piece of the matrix. */
typedef struct {
    int origin[2], shape[2], count;
} piece;

static piece my_piece(void) {
    int rank = 0, ranks = 0, grid[2] = {0, 0};
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, grid);
    const int whole[2] = {ROWS, COLUMNS}, at[2] = {rank / grid[1], rank % grid[1]};
    piece mine;
    for (int axis = 0; axis < 2; axis++) {
        mine.origin[axis] = cut(whole[axis], at[axis], grid[axis]);
        mine.shape[axis] = cut(whole[axis], at[axis] + 1, grid[axis]) - mine.origin[axis];
    }
    mine.count = mine.shape[0] * mine.shape[1];
    return mine;
}

/* A checkpoint is the generator's 24 bytes, then the whole matrix: nothing about the ranks. */
static void view_generator(MPI_File file) {
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
}

static void view_piece(MPI_File file, const piece *mine) {
    const int whole[2] = {ROWS, COLUMNS};
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_subarray(2, whole, mine->shape, mine->origin, MPI_ORDER_C, MPI_FLOAT, &type);
    MPI_Type_commit(&type);
    MPI_File_set_view(file, sizeof(isodrop_key), MPI_FLOAT, type, "native", MPI_INFO_NULL);
    MPI_Type_free(&type);
}

static void load(MPI_File file, const piece *mine, isodrop_key *generator, float *values) {
    view_generator(file);
    MPI_File_read_all(file, generator, sizeof *generator, MPI_BYTE, MPI_STATUS_IGNORE);
    view_piece(file, mine);
    MPI_File_read_all(file, values, mine->count, MPI_FLOAT, MPI_STATUS_IGNORE);
}

static void save(MPI_File file, const piece *mine, const isodrop_key *generator,
                 const float *values) {
    view_generator(file);
    if (mine->origin[0] == 0 && mine->origin[1] == 0)
        MPI_File_write(file, generator, sizeof *generator, MPI_BYTE, MPI_STATUS_IGNORE);
    view_piece(file, mine);
    MPI_File_write_all(file, values, mine->count, MPI_FLOAT, MPI_STATUS_IGNORE);
}

/* Every rank advances its copy of the generator by the size of the whole matrix, so the copies stay
 * equal with no communication. The draw then says which piece this rank holds. */
static isodrop_draw take_piece(isodrop_key *generator, const piece *mine) {
    isodrop_draw draw = isodrop_take(generator, (uint64_t)ROWS * COLUMNS);
    draw.global_shape[0] = ROWS;
    draw.global_shape[1] = COLUMNS;
    draw.origin[0] = mine->origin[0];
    draw.origin[1] = mine->origin[1];
    return draw;
}

int main(int argc, char **argv) {
    char *end = NULL;
    const long steps = argc == 3 ? strtol(argv[1], &end, 10) : 0;
    if (steps <= 0 || *end) {
        fprintf(stderr, "usage: mpi_dropout STEPS CHECKPOINT\n");
        return EXIT_FAILURE;
    }
    MPI_Init(&argc, &argv);
    isodrop_context *context = open_for_rank();
    const piece mine = my_piece();
    const size_t bytes = mine.count * sizeof(float);
    float *host = host_alloc(bytes);
    const isodrop_tensor x = isodrop_matrix(device_alloc(context, bytes), ISODROP_F32,
                                            mine.shape[0], mine.shape[1], mine.shape[1]);

    MPI_File file = MPI_FILE_NULL;
    MPI_Offset saved = 0;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argv[2], MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    MPI_File_get_size(file, &saved);
    MPI_Barrier(MPI_COMM_WORLD); /* no rank may write before all have seen the size */

    isodrop_key generator = {.seed = 42};
    if (saved == 0) {
        const isodrop_draw draw = take_piece(&generator, &mine);
        must(isodrop_uniform(context, &draw, 1, 2, &x));
    } else if (saved == sizeof generator + sizeof(float) * ROWS * COLUMNS) {
        load(file, &mine, &generator, host);
        must(isodrop_upload(context, x.data, host, bytes));
    } else {
        fprintf(stderr, "%s is not a checkpoint\n", argv[2]);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }

    for (long step = 0; step < steps; step++) {
        const isodrop_draw draw = take_piece(&generator, &mine);
        must(isodrop_bias_dropout_add(context, &draw, 0.25, ISODROP_INVERTED, &x, NULL, &x, &x,
                                      NULL));
    }

    must(isodrop_download(context, host, x.data, bytes));
    save(file, &mine, &generator, host);
    MPI_File_close(&file);

    uint64_t digest = 0;
    for (int64_t row = 0; row < mine.shape[0]; row++)
        digest += digest_of(host + row * mine.shape[1], mine.shape[1],
                            (mine.origin[0] + row) * COLUMNS + mine.origin[1]);
    report(context, digest);

    must(isodrop_free(context, x.data));
    free(host);
    isodrop_close(context);
    MPI_Finalize();
    return 0;
}
