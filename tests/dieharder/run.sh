#!/bin/sh
# run.sh WORDS [SOURCE...]: runs dieharder's tests on the words of streams and of child keys.
# WORDS is the program built from words.c, which lists the sources. `make dieharder` runs them all.
#
# DIEHARDER_TESTS lists the tests by number, with the tuple size after a colon where one is needed.
# The default is all that dieharder rates "Good", with the slowest last. With DIEHARDER_SECONDS, a
# source starts no further test after that long.
#
# A sound generator gets WEAK once in a hundred results. Such a test is run again with -Y 1, which
# adds samples until it passes or fails.
words=${1:?usage: run.sh WORDS [SOURCE...]}
shift
[ $# -gt 0 ] || set -- stream across children
tests=${DIEHARDER_TESTS:-0 4 8 10 11 12 15 100 204 206 202:5 203:0 203:1 203:3 9 13 1 3 16 205 \
    101 102 200:1 200:2 200:4 201:2 201:3 207 208 209 2 17}

# results SOURCE TEST [OPTION...]
results() {
    from=$1 number=${2%:*} tuple=${2#*:}
    [ "$tuple" != "$2" ] || tuple=0
    shift 2
    # Test 201 fails every generator at its default number of points.
    [ "$number" != 201 ] || set -- "$@" -t 10000
    "$words" "$from" | dieharder -g 200 -d "$number" -n "$tuple" "$@" | grep -E 'PASSED|WEAK|FAILED'
}

status=0
for source; do
    start=$(date +%s)
    for test in $tests; do
        if [ $(($(date +%s) - start)) -ge "${DIEHARDER_SECONDS:-1000000}" ]; then
            echo "$source: no time for test $test"
            continue
        fi
        found=$(results "$source" "$test") || found="test $test gave no result: FAILED"
        echo "$found" | sed "s/^/$source: /"
        case $found in
        *FAILED*) status=1 ;;
        *WEAK*)
            found=$(results "$source" "$test" -Y 1) || found="no result: FAILED"
            echo "$found" | sed "s/^/$source, again: /"
            case $found in *FAILED*) status=1 ;; esac
            ;;
        esac
    done
done
exit $status
