#!/bin/sh
# Checks the Fortran module against C. Start it in the build folder.
status=0
fail() {
    echo "FAILED: $*"
    status=1
}

tests/fortran/compare || fail "the comparison with C"
tests/fortran/streams || fail "the streams"
tests/fortran/manual || fail "the manual's programs"

output=$(tests/fortran/compare refusal 2>&1) && fail "a refusal with no status went on"
case $output in *'isodrop_fill: out: dtype I64'*) ;; *) fail "a refusal said: $output" ;; esac

# A component is written in its own place, or the program stops and says why.
for scene in many one first allocatable polymorphic nested rank_3 bytes imaginary pointer \
    pointer_section associate ids; do
    output=$(tests/fortran/components $scene 2>&1)
    case $output in right | *'misplaces a component'*) ;; *) fail "$scene: $output" ;; esac
done
# These work under every compiler.
for scene in dummy strides inner_array plain; do
    output=$(tests/fortran/components $scene 2>&1)
    [ "$output" = right ] || fail "$scene: $output"
done

# highest_rank [FLAG]: that of any array in the module, after the preprocessor.
highest_rank() {
    sed '/^ *!/d' fortran/generated/isodrop.F90 | cpp -P -traditional "$@" - |
        sed -n 's/.* :: a(\([:, ]*\))$/\1/p' | awk '{ if (NF > most) most = NF } END { print most }'
}
[ "$(highest_rank)" = 8 ] || fail "the module lacks rank 8"
for macro in __NVCOMPILER __PGI __FLANG; do
    [ "$(highest_rank -D$macro)" = 7 ] || fail "a compiler with $macro would see a rank above 7"
done

long=$(awk 'length > 132' fortran/generated/isodrop.F90)
[ -z "$long" ] || fail "lines are too long for the standard: $long"

# Every function and constant of the headers is in the module, the constants with their values.
headers=${srcdir:-.}/include/isodrop
public=$(sed '/---- Streams/,$d' fortran/isodrop.f90)
missing=$({
    sed -n 's/^[a-z].*[ *]\(isodrop_[a-z_]*\)(.*/\1/p' "$headers/isodrop.h"
    sed -n 's/^ISODROP_PUBLIC_ [^(]* \(isodrop_[a-z0-9_]*\)(.*/\1/p' "$headers/streams.h"
    sed -n 's/^ *\(ISODROP_[A-Z0-9_]* = [0-9]*\).*/\1/p' "$headers/isodrop.h"
} | while read -r name; do echo "$public" | grep -qw "$name" || echo "$name"; done)
[ -z "$missing" ] || fail "the module lacks: $missing"
exit $status
