#!/bin/sh
# views.sh TEMPLATE: prints the Fortran module, with isodrop_view written out for each type and rank.
# One assumed-rank function would do in principle, but several compilers lack or mishandle those.
set -eu

# Each is NAME:TYPE:KIND:DTYPE.
types='f32:real:c_float:F32 f64:real:c_double:F64 i8:integer:c_int8_t:U8
i32:integer:c_int32_t:I32 i64:integer:c_int64_t:I64 bool:logical:c_bool:U8'

# list FORMAT [DIMENSION OTHER]: FORMAT for each of $rank dimensions, with # as its number, and
# OTHER in place of FORMAT for the given one.
list() {
    joined='' d=1
    while [ $d -le "$rank" ]; do
        if [ $d = "${2-}" ]; then item=$3; else item=$1; fi
        case $item in *'#'*) item=${item%%'#'*}$d${item#*'#'} ;; esac
        joined=${joined:+$joined, }$item
        d=$((d + 1))
    done
    echo "$joined"
}

print_name() {
    echo "        module procedure view_${name}_$rank"
}

print_function() {
    colons=$(list :)
    cat <<END
    function view_${name}_$rank(a) result(view)
        $type($kind), pointer, intent(in) :: a($colons)
        type(isodrop_tensor) :: view
        integer(c_int64_t) :: l($rank), u($rank)
        view = isodrop_dense(c_null_ptr, ISODROP_$dtype, [1])
        if (.not. associated(a)) return
        view = isodrop_dense(c_null_ptr, ISODROP_$dtype, shape(a, c_int64_t))
        if (size(a, kind=c_int64_t) == 0) return
        l = lbound(a, kind=c_int64_t)
        u = ubound(a, kind=c_int64_t)
        view%data = c_loc(a($(list 'l(#)')))
END
    dimension=1
    while [ $dimension -le "$rank" ]; do
        echo "        call measure(view, $dimension, c_loc(a($(list 'l(#)' $dimension 'u(#)'))))"
        dimension=$((dimension + 1))
    done
    cat <<END
        call check_compiler(c_loc(a($(list 'u(#)'))), last_of(a))
    contains
        type(c_ptr) function last_of(b)
            $type($kind), target, intent(in) :: b($colons)
            integer(c_int64_t) :: n($rank)
            n = shape(b, c_int64_t)
            last_of = c_loc(b($(list 'n(#)')))
        end function
    end function

END
}

for_each_view() {
    for entry in $types; do
        IFS=: read -r name type kind dtype <<END
$entry
END
        for rank in 1 2 3 4 5 6 7 8; do "$1"; done
    done
}

while IFS= read -r line; do
    case $line in
    @VIEW_NAMES@) for_each_view print_name ;;
    @VIEW_FUNCTIONS@) for_each_view print_function ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$1"
