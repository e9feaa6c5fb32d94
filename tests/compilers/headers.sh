#!/bin/bash
# headers.sh COMPILER [FLAG]...: checks that the inline headers give the reference's bits when they
# are compiled that way. Start it in a build folder, after `make tests/compilers/compare`.
set -euo pipefail
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if {
    "$@" -Wall -Wextra -Werror -I"$here/../../include" -fPIC -shared "$here/subject.c" \
        -o "$scratch/subject.so" -lm && tests/compilers/compare "$scratch/subject.so"
} >"$scratch/log" 2>&1; then
    echo "PASS: $*"
else
    echo "FAIL: $*"
    cat "$scratch/log"
    exit 1
fi
