#!/bin/sh
# Runs the MPI examples on 1 to 4 ranks of the best backend, against one rank of the CPU.
# Start it in the build folder. MPIRUN replaces mpirun, and may hold options.
set -eu

# Open MPI's settings for a container with few cores: allow root and more ranks than cores, and
# look for no network. Other MPIs ignore them.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_pml="${OMPI_MCA_pml:-ob1}" OMPI_MCA_btl="${OMPI_MCA_btl:-self,vader}"
export OMPI_MCA_mpi_yield_when_idle=1 OMP_NUM_THREADS=1
# MPI itself leaks.
export ASAN_OPTIONS="${ASAN_OPTIONS:-}:detect_leaks=0"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
best=${ISODROP_BACKEND:-}
status=0

# run BACKEND RANKS EXAMPLE [ARGUMENT]...
run() {
    backend=$1 ranks=$2 example=$3
    shift 3
    # shellcheck disable=SC2086 # MPIRUN is a command with its options
    ISODROP_BACKEND=$backend ${MPIRUN:-mpirun} -n "$ranks" "examples/$example" "$@" >"$work/output"
    echo "$example: $(paste -s -d ' ' "$work/output")"
    check "$(field ranks)" = "$ranks"
}

field() {
    sed -n "s/^$1: //p" "$work/output"
}

check() {
    test "$@" || {
        echo "FAILED: $*"
        status=1
    }
}

run cpu 1 mpi_dropout 10 "$work/whole"
digest=$(field digest)
check -n "$digest"
# Ten steps in all: on 2 x 2 pieces, then 3 bands, 2 bands and the whole.
for ranks in 4 3 2; do
    run "$best" $ranks mpi_dropout $ranks "$work/resumed"
    check "$(field digest)" != "$digest"
done
run "$best" 1 mpi_dropout 1 "$work/resumed"
check "$(field digest)" = "$digest"
cmp "$work/whole" "$work/resumed" || status=1

if [ -x examples/mpi_particles ]; then
    run cpu 1 mpi_particles
    digest=$(field digest)
    check -n "$digest"
    # 1, give or take 0.010, which is about four standard errors.
    variance=$(field 'variance per step' | tr -d .)
    check "$variance" -ge 990
    check "$variance" -le 1010
    for ranks in 2 3; do
        run "$best" $ranks mpi_particles
        check "$(field digest)" = "$digest"
    done
fi

run cpu 1 mpi_ising
digest=$(field digest) magnetisation=$(field magnetisation)
check -n "$digest"
# Onsager's 0.9113, give or take 0.003.
check "${magnetisation#0.}" -ge 9083
check "${magnetisation#0.}" -le 9143
for ranks in 1 2 3 4; do
    run "$best" $ranks mpi_ising
    check "$(field digest)" = "$digest"
    check "$(field magnetisation)" = "$magnetisation"
done

run cpu 1 mpi_langevin
digest=$(field digest)
check -n "$digest"
# Theory's 1.5, give or take 0.015, which is about four standard errors.
for kind in kinetic potential; do
    temperature=$(field "$kind temperature" | tr -d .)
    check "$temperature" -ge 14850
    check "$temperature" -le 15150
done
for ranks in 1 2 3 4; do
    run "$best" $ranks mpi_langevin
    check "$(field digest)" = "$digest"
    [ "$ranks" = 1 ] || check "$(field crossings)" -gt 10000
done

# near TALLY THEORY TOLERANCE: the tally and its printed prediction, in thousandths.
near() {
    check "$(field "theory's $1" | tr -d .)" = "$2"
    check "$(field "$1" | tr -d .)" -ge $(($2 - $3))
    check "$(field "$1" | tr -d .)" -le $(($2 + $3))
}

run cpu 1 mpi_transport
digest=$(field digest)
check -n "$digest"
# Each tolerance is about four standard errors. With no rejection, the second tally would be 10.
near 'collisions per source' 5000 80
near 'mean squared distance' 14758 600
grep -v ^ranks: "$work/output" >"$work/alone"
for ranks in 2 3 4; do
    run cpu $ranks mpi_transport
    # The digest and every tally.
    grep -v ^ranks: "$work/output" | cmp - "$work/alone" || status=1
done
exit $status
