! Brownian motion of particles that are dealt out to the ranks like cards. A particle's steps depend
! on its id and not on its rank, so any number of ranks, on any backend, prints the same digest:
!
!     make examples/mpi_particles
!     mpirun -n 1 examples/mpi_particles
!     mpirun -n 3 examples/mpi_particles
program mpi_particles
    use, intrinsic :: iso_c_binding
    use mpi_f08
    use isodrop
    implicit none

    integer(c_int64_t), parameter :: PARTICLES = 100003, STEPS = 16, SEED = 42
    type(isodrop_context) :: context
    type(isodrop_draw) :: draw
    type(isodrop_tensor) :: kicks_there
    type(c_ptr) :: ids_there = c_null_ptr, memory = c_null_ptr
    integer(c_int64_t), allocatable, target :: ids(:)
    real(c_double), allocatable, target :: kicks(:, :), places(:, :)
    integer(c_int64_t) :: id, step
    integer :: rank, ranks

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call open_for_rank()

    ids = [(id, id = rank, PARTICLES - 1, ranks)]
    allocate (kicks(3, size(ids)), places(3, size(ids)))
    places = 0

    ! The backend may be a GPU, so it gets memory of its own. On ISODROP_CPU, isodrop_ids(ids) and
    ! isodrop_view(kicks) would do, with no copies.
    call isodrop_alloc(context, 8 * size(ids, kind=c_size_t), ids_there)
    call isodrop_upload(context, ids_there, c_loc(ids), 8 * size(ids, kind=c_size_t))
    call isodrop_alloc(context, 8 * size(kicks, kind=c_size_t), memory)
    kicks_there = isodrop_dense(memory, ISODROP_F64, shape(kicks))

    do step = 1, STEPS
        draw = isodrop_at(SEED, step, 0_c_int64_t)
        draw%global_shape(1:2) = [3_c_int64_t, PARTICLES]
        draw%ids(2) = ids_there
        call isodrop_normal(context, draw, 0d0, 1d0, kicks_there)
        call isodrop_download(context, c_loc(kicks), memory, 8 * size(kicks, kind=c_size_t))
        places = places + kicks
    end do

    call report()
    call isodrop_free(context, memory)
    call isodrop_free(context, ids_there)
    call isodrop_close(context)
    call MPI_Finalize()

contains

    ! The best backend, with a node's ranks dealt out over its devices.
    subroutine open_for_rank()
        type(MPI_Comm) :: node
        integer :: place
        call MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node)
        call MPI_Comm_rank(node, place)
        call MPI_Comm_free(node)
        call isodrop_open(ISODROP_AUTO, mod(place, max(1, isodrop_device_count(ISODROP_AUTO))), &
                context)
    end subroutine

    ! The digest combines the bits of every particle's position, each rotated by its id.
    subroutine report()
        integer(c_int64_t) :: digest, bits
        real(c_double) :: squares
        integer :: i
        digest = 0
        do i = 1, size(ids)
            bits = iparity(transfer(places(:, i), bits, 3))
            digest = ieor(digest, ishftc(bits, mod(ids(i), 64_c_int64_t)))
        end do
        squares = sum(places**2)
        call MPI_Allreduce(MPI_IN_PLACE, digest, 1, MPI_INTEGER8, MPI_BXOR, MPI_COMM_WORLD)
        call MPI_Allreduce(MPI_IN_PLACE, squares, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD)
        if (rank /= 0) return
        if (isodrop_auto_reason(context) /= '') print '(a)', isodrop_auto_reason(context)
        print '(2a)', 'backend: ', isodrop_backend_name(isodrop_backend_of(context))
        print '(a, i0)', 'ranks: ', ranks
        print '(a, f5.3)', 'variance per step: ', squares / (3 * PARTICLES * STEPS)
        print '(a, z16.16)', 'digest: ', digest
    end subroutine

end program
