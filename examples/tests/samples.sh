#!/bin/sh
# Compiles every c, cpp and cuda block of the README and the manual as a whole file, and runs those
# that define main. tests/samples/NAME.cpp is a test of the block that defines the function NAME.
# The Makefile passes the commands in the environment.
# shellcheck disable=SC2153 # SAMPLE_CC is no misspelling of SAMPLE_CXX
set -eu

srcdir=${srcdir:-.}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A block goes to PAGE-LINE.LANGUAGE, and #line makes the compiler point into the page.
for page in "$srcdir"/README.md "$srcdir"/docs/*.md; do
    [ -e "$page" ] || continue
    awk -v stem="$work/$(basename "$page" .md)" '
        /^ *```/ && out { close(out); out = ""; next }
        /^ *```(c|cpp|cuda) *$/ {
            gsub(/[ `]/, "")
            out = stem "-" FNR "." ($0 == "cuda" ? "cu" : $0)
            printf "#line %d \"%s\"\n", FNR + 1, FILENAME >out
            next
        }
        out { print >out }' "$page"
done

# Sets `verdict`, and fails if the sample is wrong.
try() {
    case $1 in
    *.c) compile=$SAMPLE_CC link=$SAMPLE_CC libs= ;;
    *.cpp) compile=$SAMPLE_CXX link=$SAMPLE_CXX libs= ;;
    *) compile=$SAMPLE_NVCC link=$SAMPLE_CC libs=$SAMPLE_CUDA_LIBS ;;
    esac
    verdict="SKIP (this build has no compiler for it)"
    [ -n "$compile" ] || return 0

    verdict=compiled
    eval "$compile"' -c "$1" -o "$1.o"' || return
    grep -q '^int main(' "$1" || return 0

    verdict="linked (no GPU to run it on)"
    eval "$SAMPLE_LINK $link"' "$1.o" -o "$1.out" '"$SAMPLE_LIBS $libs" || return
    [ -z "$libs" ] || ISODROP_BACKEND=cuda examples/dropout >/dev/null 2>&1 || return 0

    verdict=ran
    "$1.out"
}

status=0
for sample in "$work"/*.c "$work"/*.cpp "$work"/*.cu; do
    [ -e "$sample" ] || continue
    try "$sample" || verdict=FAILED status=1
    echo "$(basename "$sample"): $verdict"
done
: "${verdict:?no sample was found}"

# check TEST: like try, for a test and the one sample that it names.
check() {
    verdict="SKIP (this build has no compiler for it)"
    [ -n "$SAMPLE_CXX" ] || return 0
    verdict=passed
    # shellcheck disable=SC2034 # eval reads it
    tested=$(grep -lF " $(basename "$1" .cpp)(" "$work"/*.c "$work"/*.cu) &&
        eval "$SAMPLE_CXX"' -DSAMPLE="\"$tested\"" -c "$1" -o "$work/test.o"' &&
        eval "$SAMPLE_LINK $SAMPLE_CXX"' "$work/test.o" -o "$work/test" '"$SAMPLE_LIBS" &&
        "$work/test"
}

for test in "$srcdir"/tests/samples/*.cpp; do
    check "$test" || verdict=FAILED status=1
    echo "$(basename "$test"): $verdict"
done
exit $status
