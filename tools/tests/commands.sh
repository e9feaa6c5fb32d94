#!/bin/sh
# Uses the tool as a person would. Run it from the top of the build folder.
tool=tools/isodrop
faulty=tools/tests/isodrop-faulty
scratch=$(mktemp -d) || exit 99
trap 'rm -rf "$scratch"' EXIT
unset ISODROP_BACKEND ISODROP_CPU_ISA
passed=0 failed=0

check() {
    if "$@"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAILED after '$ran': $*"
        head -c 2000 "$scratch/out" "$scratch/err"
    fi
}

# run STATUS COMMAND...
run() {
    expected=$1
    shift
    ran=$*
    "$@" >"$scratch/out" 2>"$scratch/err"
    check test $? = "$expected"
}
prints() { check grep -Eq -- "$1" "$scratch/out"; }
complains() { check grep -Eq -- "^isodrop: .*$1" "$scratch/err"; }
is_quiet() { check test ! -s "$scratch/err"; }
writes_words() { check test "$(od -An -v -tx4 "$scratch/out" | xargs)" = "$1"; }

# refused CAUSE ARGUMENT...
refused() {
    cause=$1
    shift
    run 2 $tool "$@"
    complains "$cause"
    check test ! -s "$scratch/out"
}
without_modules() { env ISODROP_MODULE_DIR="$scratch" "$@"; }
to_full_disk() { "$@" >/dev/full; }
to_closed_pipe() { { "$@"; echo "status $?" >"$scratch/status"; } | head -c 5 >/dev/null; cat "$scratch/status"; }

run 0 $tool --version
prints '^isodrop [0-9]+\.[0-9]+\.[0-9]+$'
run 0 $tool --help
prints '^Usage: isodrop'
run 0 $tool verify --help
prints '--require'
refused 'a command is needed'
refused "unknown command 'train'" train
refused "unknown option '--fast'" verify --fast
refused "unexpected argument 'cuda'" info cuda
refused '--seed needs a value' bits --seed
refused "'gpu' is not cpu, cuda or hip" verify --require=cpu,gpu
refused "'' is not cpu, cuda or hip" verify --require=
for number in -1 1e3 '' ' 1' 0x 18446744073709551616; do
    refused "--count: '$number' is not a number" bits --count="$number"
done

run 0 without_modules $tool info
prints '^default: cpu '
prints '^cpu portable +present'
prints '^cpu (neon|avx2) +missing +.'
prints '^cuda +missing .*(not built|module .* missing)'
prints '^hip +missing .*(not built|module .* missing)'
run 1 to_full_disk $tool info
complains 'cannot write'

# Random123's published answer for a zero counter and key, and the one that C++26 requires.
run 0 $tool bits --count=4
writes_words '6627e8d5 e169c58d bc57ac4c 9b00dbd8'
run 0 $tool bits --seed=20111115 --offset=09999 --count=1
writes_words "$(printf %08x 1955073260)"
run 0 $tool bits --count=0
writes_words ''
run 0 $tool bits --subsequence=0x10 --offset=200000 --count=2
last_two=$(od -An -tx4 "$scratch/out" | xargs)
run 0 $tool bits --subsequence=16 --count=200002
check test "$(od -An -tx4 -j 800000 "$scratch/out" | xargs)" = "$last_two"
run 0 $tool bits --offset=200000 --count=2
check test "$(od -An -tx4 "$scratch/out" | xargs)" != "$last_two"
run 0 to_closed_pipe $tool bits
prints '^status 0$'
is_quiet
run 1 to_full_disk $tool bits
complains 'No space'
run 1 without_modules env ISODROP_BACKEND=hip $tool bits --count=1
complains 'not built|module .* missing'

run 0 $tool verify --require=cpu
prints '^cpu portable +ok'
prints '^verify: [1-9][0-9]* passed, 0 failed$'
is_quiet
run 1 without_modules $tool verify --require=cpu,hip
prints '^cuda +missing'
prints '^hip +FAILED'
for fault in value padding; do
    run 1 without_modules env FAULT=$fault $faulty verify
    prints '^cpu portable +FAILED'
    prints '^ +operations: fill$'
    prints '^ +types: f16$'
    prints '^ +walks: odd pitch$'
    prints '^verify: 0 passed'
done
run 1 without_modules env FAULT=error $faulty verify
prints 'FAILED +fill, f16, odd pitch: isodrop_fill: out: '

echo "tool: $passed passed, $failed failed"
test "$failed" = 0
