! Views of parts of structures. Each run plays the scene that its argument names, and prints "right"
! if exactly the elements that it asked for were written.
program components
    use, intrinsic :: iso_c_binding
    use isodrop
    implicit none

    type :: particle
        real(c_double) :: x = 0, vx = 0, vy = 0, spin(3) = 0
        integer(c_int64_t) :: cell = 0, id = 0
    end type

    type :: flags
        integer(c_int8_t) :: alive = 0, kept = 0
    end type

    type(isodrop_context) :: context
    type(particle), target :: ps(4), expected(4)
    character(16) :: scene
    logical :: right = .true.

    call isodrop_open(ISODROP_CPU, 0, context)
    call get_command_argument(1, scene)
    select case (scene)
    case ('many')
        call fill(isodrop_view(ps%vy))
        expected%vy = 1
    case ('one')
        call fill(isodrop_view(ps(2:2)%vy))
        expected(2)%vy = 1
    case ('first')
        call fill(isodrop_view(ps(2:4:2)%x))
        expected(2:4:2)%x = 1
    case ('nested')
        call fill(isodrop_view(ps(3:3)%spin(2)))
        expected(3)%spin(2) = 1
    case ('inner_array')
        call fill(isodrop_view(ps(3)%spin(2:2)))
        call fill(isodrop_view(ps(4)%spin))
        expected(3)%spin(2) = 1
        expected(4)%spin = 1
    case ('associate')
        associate (vy => ps(2:2)%vy)
            call fill(isodrop_view(vy))
        end associate
        expected(2)%vy = 1
    case ('dummy')
        call fill_dummy(ps(2:2)%vy)
        call fill_dummy(ps%vx)
        expected(2)%vy = 1
        expected%vx = 1
    case ('allocatable', 'polymorphic')
        call on_the_heap()
    case ('pointer', 'pointer_section')
        call through_a_pointer()
    case ('rank_3')
        call of_rank_3()
    case ('bytes')
        call of_bytes()
    case ('imaginary')
        call imaginary_part()
    case ('ids')
        call as_ids()
    case ('strides')
        call by_strides()
    case ('plain')
        call one_plain_element()
    case default
        error stop 'no such scene'
    end select
    right = right .and. all(transfer(ps, [0_c_int64_t]) == transfer(expected, [0_c_int64_t]))
    print '(a)', merge('right', 'wrong', right)
    call isodrop_close(context)

contains

    subroutine fill(view)
        type(isodrop_tensor), intent(in), target :: view
        call isodrop_fill(context, 1d0, view)
    end subroutine

    subroutine fill_dummy(values)
        real(c_double), intent(inout), target :: values(:)
        call fill(isodrop_view(values))
    end subroutine

    subroutine on_the_heap()
        type(particle), allocatable, target :: typed(:)
        class(particle), allocatable, target :: any(:)
        allocate (typed(1), any(1))
        if (scene == 'allocatable') then
            call fill(isodrop_view(typed%vy))
            ps(1) = typed(1)
        else
            call fill(isodrop_view(any%vy))
            ps(1) = any(1)
        end if
        expected(1)%vy = 1
    end subroutine

    subroutine through_a_pointer()
        real(c_double), pointer :: vy(:)
        vy => ps%vy
        if (scene == 'pointer') then
            call fill(isodrop_view(vy))
            expected%vy = 1
        else
            call fill(isodrop_view(vy(2:2)))
            expected(2)%vy = 1
        end if
    end subroutine

    subroutine of_rank_3()
        type(particle), target :: grid(2, 1, 2)
        call fill(isodrop_view(grid(2:2, :, 2:2)%vy))
        ps = reshape(grid, shape(ps))
        expected(4)%vy = 1
    end subroutine

    subroutine of_bytes()
        type(flags), target :: states(2)
        type(isodrop_draw) :: draw
        call isodrop_mask(context, draw, 0d0, isodrop_view(states(2:2)%kept))
        right = all(states%alive == 0) .and. all(states%kept == [0, 1])
    end subroutine

    subroutine imaginary_part()
        complex(c_double), target :: z(2)
        z = 0
        call fill(isodrop_view(z(2:2)%im))
        right = all(nint(real(z)) == 0) .and. all(nint(aimag(z)) == [0, 1])
    end subroutine

    subroutine as_ids()
        integer(c_int32_t), target :: whole(8), own(1)
        type(isodrop_draw) :: draw
        ps(2)%id = 5
        expected(2)%id = 5
        call isodrop_bits(context, draw, isodrop_view(whole))
        draw%global_shape(1) = size(whole)
        draw%ids(1) = isodrop_ids(ps(2:2)%id)
        call isodrop_bits(context, draw, isodrop_view(own))
        right = own(1) == whole(6)
    end subroutine

    subroutine by_strides()
        type(isodrop_tensor) :: vy
        vy = isodrop_dense(c_loc(ps(1)%vy), ISODROP_F64, shape(ps))
        vy%strides(1) = storage_size(ps) / storage_size(ps%vy)
        call fill(vy)
        expected%vy = 1
    end subroutine

    ! Arrays that are no component, however they came to be, must not be taken for one.
    subroutine one_plain_element()
        real(c_double), target :: fixed(3, 3)
        real(c_double), allocatable, target :: assigned(:), moved(:), source(:)
        real(c_double), pointer :: made(:), cast(:, :), remapped(:)
        fixed = 0
        allocate (assigned(2))
        assigned = [0d0]
        allocate (source(1), made(1), source=0d0)
        call move_alloc(source, moved)
        call c_f_pointer(c_loc(fixed(1, 1)), cast, [1, 1])
        remapped(1:1) => fixed(:, 3)
        call fill(isodrop_view(assigned))
        call fill(isodrop_view(moved))
        call fill(isodrop_view(made))
        call fill(isodrop_view(cast))
        call fill(isodrop_view(remapped))
        call fill(isodrop_view(fixed(2, 2:2)))
        call fill(isodrop_view(fixed(3:3, 3:1:-5)))
        right = all(nint([assigned, moved, made]) == 1) .and. &
                all(nint([fixed]) == [1, 0, 0, 0, 1, 0, 1, 0, 1])
        deallocate (made)
    end subroutine

end program
