#!/bin/bash
# check.sh GPU: runs the HIP module's machine code for that GPU on the interpreter. `make check-amd`
# builds what it needs, and starts it in the build folder.
# shellcheck disable=SC2317 # the loop at the end calls the functions by name
set -uo pipefail
export LD_LIBRARY_PATH=$PWD/tests/amd/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export ISODROP_AMD_GPUS=$1 ISODROP_TEST_REQUIRE=hip ISODROP_TEST_QUICK=${ISODROP_TEST_QUICK-1}
report=tests/amd/verify.report

verify() {
    rm -f "$report"
    ISODROP_AMD_REPORT=$report tools/isodrop verify --require=hip
}

# A compiler can break one kernel alone, so a verify that passes must have launched them all.
verify_reaches_every_kernel() {
    c++filt <"$report" | awk '
        { kernels++; have_run += $2; instructions += $3 }
        $1 == 0 { missed++; sub(/^[0-9 ]+/, ""); print "never launched: " $0 }
        END {
            if (!kernels) exit 1
            printf "verify launched %d of %d kernels, and ran %.0f%% of their instructions\n",
                kernels - missed, kernels, 100 * have_run / instructions
            exit missed > 0
        }'
}

status=0
for check in verify verify_reaches_every_kernel tests/amd/kernels tests/amd/process tests/suite-hip; do
    log=tests/amd/${check##*/}.log started=$SECONDS
    if $check >"$log" 2>&1; then
        echo "PASS on interpreted $1: $check, in $((SECONDS - started)) s"
        grep -hE '^verify launched|interpreted.*cases' "$log"
    else
        echo "FAIL on interpreted $1: $check"
        cat "$log"
        status=1
    fi
done
exit $status
