#!/bin/sh
# views.sh TEMPLATE: prints the Fortran module, with isodrop_view written out for each type and rank.
# One assumed-rank function would do in principle, but several compilers lack or mishandle those.
set -eu

# Each is NAME:TYPE:KIND:DTYPE.
types='f32:real:c_float:F32 f64:real:c_double:F64 i8:integer:c_int8_t:U8
i32:integer:c_int32_t:I32 i64:integer:c_int64_t:I64 bool:logical:c_bool:U8'

# list ITEM [DIMENSION OTHER]: ITEM for each of $rank dimensions, but OTHER for the given one.
list() {
    joined='' d=1
    while [ $d -le "$rank" ]; do
        if [ $d = "${2-}" ]; then item=$3; else item=$1; fi
        joined=${joined:+$joined, }$item
        d=$((d + 1))
    done
    echo "$joined"
}

print_name() {
    echo "        module procedure view_${name}_$rank"
}

# The section a(:) has bounds from 1, and mends the offset that gfortran 10 and older get wrong in a
# pointer to a section such as a(:, 1). Compilers of PGI's family get shape(a, c_int64_t) wrong.
print_function() {
    colons=$(list :)
    cat <<END
    function view_${name}_$rank(a) result(view)
        $type($kind), pointer, intent(in) :: a($colons)
        type(isodrop_tensor) :: view
        type :: holder
            $type($kind), pointer :: a($colons)
        end type
        type(holder) :: held
        type(gfortran_pointer) :: mold
        integer :: d
        view = isodrop_dense(c_null_ptr, ISODROP_$dtype, [1])
        if (.not. associated(a)) return
        view = isodrop_dense(c_null_ptr, ISODROP_$dtype, [(size(a, d, c_int64_t), d = 1, $rank)])
        if (size(a, kind=c_int64_t) == 0) return
        held%a => a($colons)
        call refuse_misplaced(view, transfer(held, mold))
        view%data = c_loc(held%a($(list 1)))
END
    dimension=1
    while [ $dimension -le "$rank" ]; do
        last=$(list 1 $dimension "view%shape($dimension)")
        echo "        call measure(view, $dimension, c_loc(held%a($last)))"
        dimension=$((dimension + 1))
    done
    printf '    end function\n\n'
}

for_each_type() {
    for entry in $types; do
        IFS=: read -r name type kind dtype <<END
$entry
END
        "$1"
    done
}

# Compilers of PGI's family have no arrays of a rank above 7.
for_each_view() {
    for rank in 1 2 3 4 5 6 7; do for_each_type "$1"; done
    echo '#ifndef ISODROP_PGI_FAMILY'
    rank=8 && for_each_type "$1"
    echo '#endif'
}

while IFS= read -r line; do
    case $line in
    @VIEW_NAMES@) for_each_view print_name ;;
    @VIEW_FUNCTIONS@) for_each_view print_function ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$1"
