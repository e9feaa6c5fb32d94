#!/bin/sh
# Checks the Fortran module against C. Start it in the build folder.
status=0
fail() {
    echo "FAILED: $*"
    status=1
}

tests/fortran/compare || fail "the comparison with C"

output=$(tests/fortran/compare refusal 2>&1) && fail "a refusal with no status went on"
case $output in *'isodrop_fill: out: dtype I64'*) ;; *) fail "a refusal said: $output" ;; esac

output=$(tests/fortran/compare component 2>&1)
case $output in *'right component'* | *'misplaces a component'*) ;; *) fail "component: $output" ;; esac

# Every function and constant of the header is in the module, the constants with their values.
header=${srcdir:-.}/include/isodrop/isodrop.h
public=$(sed -n '1,/^contains/p' fortran/isodrop.f90 | sed '/^    interface$/,$d')
missing=$({
    sed -n 's/^[a-z].*[ *]\(isodrop_[a-z_]*\)(.*/\1/p' "$header"
    sed -n 's/^ *\(ISODROP_[A-Z0-9_]* = [0-9]*\).*/\1/p' "$header"
} | while read -r name; do echo "$public" | grep -qw "$name" || echo "$name"; done)
[ -z "$missing" ] || fail "the module lacks: $missing"
exit $status
