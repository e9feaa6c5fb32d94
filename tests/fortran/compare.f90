! Calls everything in the Fortran module, and compares the bits with those of the same calls from C.
program compare
    use, intrinsic :: iso_c_binding
    use isodrop
    implicit none

    interface
        integer(c_int) function run_in_c(name, placement, x, other, out) bind(c)
            import
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int), value :: placement
            real(c_float), intent(in) :: x(*), other(*)
            integer(c_int8_t), intent(inout) :: out(*)
        end function
    end interface

    integer, parameter :: i8 = c_int64_t, NI = 5, NJ = 4, NK = 3
    integer(c_int8_t), parameter :: bytes(0) = 0
    real(c_float), parameter :: BLANK = -77
    type(isodrop_context) :: context
    type(isodrop_draw) :: draw
    real(c_float), target :: x(NI, NJ, NK), other(NI, NJ, NK)
    integer(c_int8_t) :: expected(8 * NI * NJ * NK)
    integer(i8), target :: ids(NK) = [6, 0, 3]
    integer :: placement = 0, failures = 0, i
    character(16) :: scene

    call isodrop_open(ISODROP_CPU, 0, context)
    call get_command_argument(1, scene)
    if (scene == 'refusal') call isodrop_fill(context, 1d0, isodrop_view(ids))
    if (scene /= '') stop

    x = reshape([(i / 61.0, i = 1, size(x))], shape(x))
    other = 3 - x
    do placement = 0, 3
        draw = isodrop_at(1_i8, -1_i8, 3_i8)
        if (placement > 0) draw%global_shape(1:3) = [7, 8, 9]
        if (placement > 0) draw%origin(1:3) = [2, 1, 0]
        if (placement == 2) draw%shared_axes(1) = .true.
        if (placement == 3) draw%ids(3) = isodrop_ids(ids)
        call float_operations()
        call other_types()
        call samplers()
        if (placement /= 2) call rows() ! they refuse a shared first dimension
    end do
    call known_choices()
    call ranks_and_bounds()
    call ids_from_one()
    call generators_and_memory()
    call contexts_and_errors()
    call isodrop_close(context)
    if (failures > 0) error stop 1

contains

    subroutine expect(what, right)
        character(*), intent(in) :: what
        logical, intent(in) :: right
        if (right) return
        failures = failures + 1
        print '(3a, i0)', 'FAILED: ', what, ', placement ', placement
    end subroutine

    ! `expected` keeps C's previous output, which an operation in place reads.
    subroutine same_as_c(name, found)
        character(*), intent(in) :: name
        integer(c_int8_t), intent(in) :: found(:)
        integer :: status
        status = run_in_c(name // c_null_char, int(placement, c_int), x, other, expected)
        call expect(name // ' in C', status == ISODROP_OK)
        call expect(name, all(found == expected(:size(found))))
    end subroutine

    ! The output is a section with steps, one of them backwards.
    subroutine float_operations()
        real(c_float), target :: whole(0:11, -2:6, NK)
        real(c_float), pointer :: y(:, :, :)
        logical(c_bool), target :: mask(NI, NJ, NK)
        type(isodrop_tensor) :: from, to
        whole = BLANK
        y => whole(1:9:2, 5:2:-1, :)
        from = isodrop_view(x)
        to = isodrop_view(whole(1:9:2, 5:2:-1, :))

        call isodrop_uniform(context, draw, -1d0, 3d0, to)
        call same_as_c('uniform', transfer(y, bytes))
        call isodrop_log_normal(context, draw, 1d0, 0.5d0, to)
        call same_as_c('log_normal', transfer(y, bytes))
        call isodrop_exponential(context, draw, 3d0, to)
        call same_as_c('exponential', transfer(y, bytes))
        call isodrop_truncated_normal(context, draw, 1d0, 2d0, 0d0, 4d0, to)
        call same_as_c('truncated_normal', transfer(y, bytes))
        call isodrop_threshold(context, 0.5d0, 2d0, 3d0, from, to)
        call same_as_c('threshold', transfer(y, bytes))
        call isodrop_dropout_test(context, 0.25d0, ISODROP_CLASSIC, from, to)
        call same_as_c('test', transfer(y, bytes))
        call isodrop_dropout_backward(context, draw, 0.25d0, ISODROP_MULTIPLY, from, to)
        call same_as_c('backward', transfer(y, bytes))
        call isodrop_bias_dropout_add(context, draw, 0.25d0, 0, from, isodrop_view(other(:, 1, 1)), &
                isodrop_view(other), to)
        call same_as_c('fused', transfer(y, bytes))
        call isodrop_bias_dropout_add(context, draw, 0.25d0, 0, from, isodrop_view(other(:, 1, 1)), &
                y=to)
        call same_as_c('fused_bias', transfer(y, bytes))
        call isodrop_dropout_train(context, draw, 0.25d0, ISODROP_INVERTED, from, to, &
                isodrop_view(mask))
        call same_as_c('train', transfer(y, bytes))
        call same_as_c('mask', transfer(mask, bytes))
        call isodrop_fill(context, 0.1d0, to)
        call same_as_c('fill', transfer(y, bytes))
        call isodrop_dropout_backward_masked(context, 0.25d0, 0, isodrop_view(mask), from, to)
        call same_as_c('train', transfer(y, bytes))
        y = BLANK
        call expect('only the section is written', all(abs(whole - BLANK) < 1))
    end subroutine

    subroutine other_types()
        real(c_double), allocatable, target :: wide(:, :, :)
        integer(c_int8_t), target :: mask(NI, NJ, NK)
        integer(c_int16_t), target :: halves(NI, NJ, NK)
        integer(c_int32_t), target :: words(NI, NJ, NK)
        integer(i8), target :: longs(NI, NJ, NK)
        type(isodrop_tensor) :: bf16
        allocate (wide(3:NI + 2, NJ, NK))
        call isodrop_normal(context, draw, 1d0, 2d0, isodrop_view(wide))
        call same_as_c('normal', transfer(wide, bytes))
        call isodrop_bits(context, draw, isodrop_view(words))
        call same_as_c('bits', transfer(words, bytes))
        call isodrop_uniform_int(context, draw, -5_i8, huge(0_i8), isodrop_view(longs))
        call same_as_c('uniform_int', transfer(longs, bytes))
        call isodrop_uniform_int_inclusive(context, draw, -5_i8, huge(0_i8), isodrop_view(longs))
        call same_as_c('inclusive', transfer(longs, bytes))
        call isodrop_mask(context, draw, 0.25d0, isodrop_view(mask))
        call same_as_c('mask', transfer(mask, bytes))
        bf16 = isodrop_dense(c_loc(halves), ISODROP_BF16, shape(halves))
        call isodrop_stochastic_round(context, draw, isodrop_view(x), y=bf16)
        call same_as_c('stochastic_round', transfer(halves, bytes))
        call isodrop_stochastic_round(context, draw, isodrop_view(x), bf16, bf16)
        call same_as_c('stochastic_add', transfer(halves, bytes))
    end subroutine

    subroutine samplers()
        real(c_float), target :: y(NI, NJ, NK)
        integer(c_int32_t), target :: counts(NI, NJ, NK)
        integer(i8), target :: longs(NI, NJ, NK)
        type(isodrop_tensor) :: column, to
        column = isodrop_view(other(:, 1, 1))
        to = isodrop_view(y)
        call isodrop_gamma(context, draw, 0.5d0, scale=3d0, out=to)
        call same_as_c('gamma', transfer(y, bytes))
        call isodrop_gamma(context, draw, 0d0, column, 3d0, to)
        call same_as_c('gammas', transfer(y, bytes))
        call isodrop_beta(context, draw, a=2d0, b=5d0, out=to)
        call same_as_c('beta', transfer(y, bytes))
        call isodrop_beta(context, draw, 0d0, isodrop_view(x), 0d0, column, to)
        call same_as_c('betas', transfer(y, bytes))
        call isodrop_binomial(context, draw, count=2_i8**40, p=0.25d0, out=isodrop_view(longs))
        call same_as_c('binomial', transfer(longs, bytes))
        to = isodrop_view(counts)
        call isodrop_poisson(context, draw, 0d0, isodrop_view(other), to)
        call same_as_c('poissons', transfer(counts, bytes))
        call isodrop_poisson(context, draw, 40d0, out=to)
        call same_as_c('poisson', transfer(counts, bytes))
        call isodrop_binomial(context, draw, 0_i8, to, 0d0, isodrop_view(x), to)
        call same_as_c('binomials', transfer(counts, bytes))
    end subroutine

    subroutine rows()
        integer(i8), target :: orders(NI, NJ, NK), choices(NJ, NK)
        real(c_double), target :: scores(NJ, NK)
        type(isodrop_key), target :: keys(NJ, NK)
        call isodrop_permutation(context, draw, isodrop_view(orders))
        call same_as_c('permutation', transfer(orders, bytes))
        call isodrop_categorical(context, draw, temperature=0.5d0, logits=isodrop_view(x), &
                choices=isodrop_view(choices))
        call same_as_c('choices', transfer(choices, bytes))
        keys = reshape([(isodrop_key(i, 5, 6), i = 1, size(keys))], shape(keys))
        call isodrop_categorical(context, draw, c_loc(keys), 0d0, &
                isodrop_dense(c_loc(x), ISODROP_F32, [NJ, NK]), isodrop_view(x), &
                isodrop_view(choices), isodrop_view(scores))
        call same_as_c('keyed_choices', [transfer(choices, bytes), transfer(scores, bytes)])
    end subroutine

    ! The rows are Fortran's columns, and a choice counts from 0.
    subroutine known_choices()
        real(c_float), target :: logits(4, 16)
        integer(c_int32_t), target :: choices(16)
        type(isodrop_draw) :: first
        logits = spread([0.0, 1.0, -huge(0.0), 0.5], 2, 16)
        call isodrop_categorical(context, first, temperature=1d0, logits=isodrop_view(logits), &
                choices=isodrop_view(choices))
        call expect('known choices', all(choices == [1, 0, 1, 0, 3, 3, 1, 0, 3, 0, 1, 3, 3, 1, 1, 1]))
    end subroutine

    ! Whatever the rank, the elements take the stream in Fortran's own order.
    subroutine ranks_and_bounds()
        integer(c_int32_t), target :: stream(256), deep(2, 2, 2, 2, 2, 2, 2, 4), padded(20, 16)
        type(isodrop_draw) :: first
        call isodrop_bits(context, first, isodrop_view(stream))
        call expect('the published first word', stream(1) == int(z'6627e8d5'))
        call isodrop_bits(context, first, isodrop_view(deep(:, :, :, :, :, :, :, 1:3:2)))
        call expect('rank 8', all([deep(:, :, :, :, :, :, :, 1:3:2)] == stream))
        call isodrop_bits(context, first, isodrop_view(padded(3, :)))
        call expect('a row', all(padded(3, :) == stream(:16)))
        call isodrop_bits(context, first, &
                isodrop_matrix(c_loc(padded), ISODROP_U32, 16_i8, 16_i8, 20_i8))
        call expect('a leading dimension', all([padded(:16, :)] == stream))
        call isodrop_bits(context, first, isodrop_view(padded(5:4, :)))
        call expect('an empty section', all([padded(:16, :)] == stream))
    end subroutine

    ! A rank may hold no particle at all.
    subroutine ids_from_one()
        integer(c_int32_t), target :: whole(2, 7), own(2, 3)
        integer(i8), target :: numbers(3) = [7, 1, 4]
        type(isodrop_draw) :: by_id
        integer :: held, status
        call isodrop_bits(context, by_id, isodrop_view(whole))
        by_id%global_shape(1:2) = shape(whole)
        by_id%origin(2) = -1
        do held = 0, 3
            by_id%ids(2) = isodrop_ids(numbers(:held))
            call isodrop_bits(context, by_id, isodrop_view(own(:, :held)), status)
            call expect('ids from 1 are accepted', status == ISODROP_OK)
            call expect('ids from 1', all(own(:, :held) == whole(:, numbers(:held))))
        end do
    end subroutine

    subroutine generators_and_memory()
        type(isodrop_key), target :: generator, saved
        type(isodrop_draw) :: taken, on_device
        integer(c_int32_t), target :: direct(9), copied(9)
        type(c_ptr) :: memory, key
        generator = isodrop_key(seed=5, offset=huge(0_i8))
        taken = isodrop_take(generator, 9_i8)
        call expect('take', taken%count == 9 .and. generator%offset + huge(0_i8) == 7)
        call isodrop_bits(context, taken, isodrop_view(direct))

        memory = c_null_ptr
        key = c_null_ptr
        call isodrop_alloc(context, c_sizeof(copied), memory)
        call isodrop_alloc(context, c_sizeof(saved), key)
        saved = taken%key
        call isodrop_upload(context, key, c_loc(saved), c_sizeof(saved))
        on_device%device_key = key
        call isodrop_bits(context, on_device, isodrop_vector(memory, ISODROP_I32, 9_i8))
        call isodrop_download(context, c_loc(copied), memory, c_sizeof(copied))
        call expect('device memory and a device key', all(copied == direct))
        call isodrop_advance(context, key, 9_i8)
        call isodrop_advance(context, key, 1_i8, c_loc(saved))
        call expect('advance', saved%offset == generator%offset)
        call isodrop_free(context, memory)
        call isodrop_free(context, key)
    end subroutine

    subroutine contexts_and_errors()
        type(isodrop_context) :: unopened
        type(isodrop_draw) :: stray
        real(c_float), pointer :: nothing(:)
        integer :: status
        call expect('version', index(isodrop_version(), '1.') == 1)
        call expect('backend', isodrop_backend_name(isodrop_backend_of(context)) == 'cpu')
        call expect('count', isodrop_device_count(ISODROP_CPU) == 1)
        call expect('device', isodrop_device_of(context) == 0)
        call expect('name', len(isodrop_device_name(context)) > 0)
        call expect('reason', len(isodrop_auto_reason(context)) == 0)
        call isodrop_set_stream(context, c_null_ptr)
        call isodrop_synchronize(context, status)
        call expect('status', status == ISODROP_OK)

        call isodrop_set_threads(context, -1, status)
        call expect_refusal(status, 'threads: -1')
        call isodrop_fill(unopened, 1d0, isodrop_view(x), status)
        call expect_refusal(status, 'context: is NULL')
        nullify (nothing)
        call isodrop_fill(context, 1d0, isodrop_view(nothing), status)
        call expect_refusal(status, 'data is NULL')
        call isodrop_fill(context, 1d0, isodrop_dense(c_loc(x), ISODROP_F32, [(1, i = 1, 9)]), status)
        call expect_refusal(status, 'rank 9')
        stray%shared_axes(4) = .true.
        call isodrop_uniform(context, stray, 0d0, 1d0, isodrop_view(x), status)
        call expect_refusal(status, 'draw: ')
    end subroutine

    subroutine expect_refusal(status, cause)
        integer, intent(in) :: status
        character(*), intent(in) :: cause
        call expect(cause, status == ISODROP_ERROR_ARGUMENT)
        call expect(cause, index(isodrop_last_error(), cause) > 0)
    end subroutine

end program
