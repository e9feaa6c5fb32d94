! Checks the pure procedures against known words, their formulas, and the calls on whole arrays.
program streams
    use, intrinsic :: iso_c_binding
    use isodrop
    implicit none

    integer, parameter :: i8 = c_int64_t, N = 50
    type(isodrop_key), parameter :: KEY = isodrop_key(-1, -huge(0_i8) + 6, -3)
    ! The start of the stream of element 5.
    integer(i8), parameter :: WORDS(0:5) = [int(z'1611fdbc', i8), int(z'99288d9c', i8), &
            int(z'49f74234', i8), int(z'e23eefe6', i8), int(z'419adb80', i8), int(z'c8ffb90a', i8)]
    ! Its first two numbers, as fractions: each takes one word in f32, and two in f64.
    real(c_double), parameter :: NARROW(2) = (WORDS(0:1) + 0.5d0) / 2d0**32
    real(c_double), parameter :: WIDE(2) = (WORDS(0:2:2) + WORDS(1:3:2) / 2d0**32) / 2d0**32
    integer :: failures = 0

    call keys_and_words()
    call simple_values()
    call as_on_whole_arrays()
    call bad_parameters()
    call log_and_exp()
    if (failures > 0) error stop 1

contains

    subroutine expect(what, right)
        character(*), intent(in) :: what
        logical, intent(in) :: right
        if (right) return
        failures = failures + 1
        print '(2a)', 'FAILED: ', what
    end subroutine

    subroutine expect_near(what, narrow_values, narrow_wanted, wide_values, wide_wanted)
        character(*), intent(in) :: what
        real(c_float), intent(in) :: narrow_values(:)
        real(c_double), intent(in) :: narrow_wanted(:), wide_values(:), wide_wanted(:)
        call expect(what // ' in f32', all(abs(narrow_values - narrow_wanted) < 2d-6))
        call expect(what // ' in f64', all(abs(wide_values - wide_wanted) < 1d-14))
    end subroutine

    ! A compiler must keep the calls whose values are not used.
    pure integer(i8) function word_after(skipped)
        integer, intent(in) :: skipped
        type(isodrop_stream) :: s
        integer(c_int32_t) :: word
        integer :: i
        s = isodrop_stream_at(KEY, 5_i8)
        do i = 0, skipped
            call isodrop_next(s, word)
        end do
        word_after = modulo(int(word, i8), 2_i8**32)
    end function

    subroutine keys_and_words()
        type(isodrop_key) :: child
        type(isodrop_stream) :: s, restored
        integer(i8) :: found(0:5), k
        integer :: i, file
        child = isodrop_child(KEY, 5_i8)
        call expect('child', all(ishft([child%seed, child%subsequence, child%offset], -32) == &
                [int(z'b6313860', i8), int(z'8e432aca', i8), 0_i8]))
        do concurrent(i = 0:5)
            found(i) = word_after(i)
        end do
        call expect('words', all(found == WORDS))

        s = isodrop_stream_at(KEY, 5_i8)
        call expect('48 bytes', c_sizeof(s) == 48)
        call isodrop_next_below(s, 10_i8**6, k)
        call expect('below', k == floor(WIDE(1) * 1d6))
        open (newunit=file, status='scratch', form='unformatted')
        write (file) s
        rewind (file)
        read (file) restored
        close (file)
        call isodrop_next_below(restored, 10_i8**6, k)
        call expect('a restored stream goes on', k == floor(WIDE(2) * 1d6))
    end subroutine

    ! Box and Muller's pair, with two quarters of the turn swapped.
    pure function pair(u)
        real(c_double), intent(in) :: u(2)
        real(c_double) :: pair(2), angle
        angle = 8 * atan(1d0) * u(2)
        pair = sqrt(-2 * log(u(1))) * [sin(angle), cos(angle)] * (-1)**floor(4 * u(2))
    end function

    subroutine simple_values()
        type(isodrop_stream) :: s(10)
        real(c_float) :: x(3)
        real(c_double) :: y(3), narrow_pair(2), wide_pair(2)
        s = isodrop_stream_at(KEY, 5_i8)
        narrow_pair = pair(NARROW)
        wide_pair = pair(WIDE)

        call isodrop_next_uniform(s(1), x(1))
        call isodrop_next_uniform_f32(s(1), x(2))
        call isodrop_next_uniform(s(2), y(1))
        call isodrop_next_uniform_f64(s(2), y(2))
        call expect_near('uniform', x(:2), NARROW, y(:2), WIDE)
        call isodrop_next_exponential(s(3), x(1))
        call isodrop_next_exponential(s(4), y(1))
        call expect_near('exponential', x(:1), -log(NARROW(:1)), y(:1), -log(WIDE(:1)))
        call isodrop_next_normal(s(5), x(1))
        call isodrop_next_normal(s(6), y(1))
        call expect_near('normal', x(:1), narrow_pair(:1), y(:1), wide_pair(:1))
        call isodrop_next_normal_pair(s(7), x(1:3:2))
        call isodrop_next_normal_pair(s(8), y(1:3:2))
        call expect_near('normal pair', x(1:3:2), narrow_pair, y(1:3:2), wide_pair)
        call isodrop_next_direction(s(9), x)
        call isodrop_next_direction(s(10), y)
        call expect_near('direction', [norm2(x), x(3)], [1d0, 2 * NARROW(1) - 1], &
                [norm2(y), y(3)], [1d0, 2 * WIDE(1) - 1])
    end subroutine

    ! An element of an array gets the first value of its stream.
    subroutine as_on_whole_arrays()
        type(isodrop_context) :: context
        type(isodrop_draw) :: draw
        type(isodrop_stream) :: s(N, 6)
        real(c_float), target :: x(N, 2), whole_x(N, 2)
        real(c_double), target :: y(N, 2), whole_y(N, 2)
        integer(i8), target :: k(N, 3), whole_k(N, 3)
        integer(i8) :: i, indices(N)
        indices = [(i, i = 0, N - 1)]
        s = spread(isodrop_stream_at(KEY, indices), 2, 6)
        do concurrent(i = 1:N)
            call isodrop_next_gamma(s(i, 1), 0.5d0, x(i, 1))
            call isodrop_next_gamma(s(i, 2), 0.5d0, y(i, 1))
            call isodrop_next_beta(s(i, 3), 2d0, 5d0, x(i, 2))
            call isodrop_next_beta(s(i, 4), 2d0, 5d0, y(i, 2))
            call isodrop_next_poisson(s(i, 5), 1d12, k(i, 1))
            call isodrop_next_binomial(s(i, 6), 2_i8**40, 0.25d0, k(i, 2))
        end do
        k(:, 3) = isodrop_permuted(KEY, int(N, i8), indices)

        call isodrop_open(ISODROP_CPU, 0, context)
        draw%key = KEY
        call isodrop_gamma(context, draw, 0.5d0, scale=1d0, out=isodrop_view(whole_x(:, 1)))
        call isodrop_gamma(context, draw, 0.5d0, scale=1d0, out=isodrop_view(whole_y(:, 1)))
        call isodrop_beta(context, draw, 2d0, b=5d0, out=isodrop_view(whole_x(:, 2)))
        call isodrop_beta(context, draw, 2d0, b=5d0, out=isodrop_view(whole_y(:, 2)))
        call isodrop_poisson(context, draw, 1d12, out=isodrop_view(whole_k(:, 1)))
        call isodrop_binomial(context, draw, 2_i8**40, p=0.25d0, out=isodrop_view(whole_k(:, 2)))
        call isodrop_permutation(context, draw, isodrop_view(whole_k(:, 3)))
        call isodrop_close(context)
        call expect('gamma and beta in f32', all(transfer(x, indices) == transfer(whole_x, indices)))
        call expect('gamma and beta in f64', all(transfer(y, indices) == transfer(whole_y, indices)))
        call expect('counts and a permutation', all(k == whole_k))
    end subroutine

    subroutine bad_parameters()
        use, intrinsic :: ieee_arithmetic, only: ieee_is_nan
        type(isodrop_stream) :: s, start
        real(c_double) :: x
        integer(i8) :: k
        start = isodrop_stream_at(KEY, 5_i8)
        s = start
        call isodrop_next_gamma(s, 0d0, x)
        call isodrop_next_poisson(s, -1d0, k)
        call expect('bad parameters', ieee_is_nan(x) .and. k == -1 .and. all(s%state == start%state))
        call expect('an entry beyond the permutation', isodrop_permuted(KEY, 3_i8, 3_i8) == -1)
    end subroutine

    subroutine log_and_exp()
        call expect_near('log and exp', [isodrop_log(3.0_c_float), isodrop_exp(0.5_c_float)], &
                [log(3d0), exp(0.5d0)], [isodrop_log(3d0), isodrop_exp(0.5d0)], [log(3d0), exp(0.5d0)])
    end subroutine

end program
