#!/bin/bash
# Runs the scenes of host.c in each kind of program: one that links OpenMP, and two that open a
# runtime themselves, of which one also opens the library late.
export OMP_NUM_THREADS=3 OMP_WAIT_POLICY=passive
unset OMP_PROC_BIND OMP_PLACES OMP_DYNAMIC OMP_THREAD_LIMIT OMP_NESTED OMP_MAX_ACTIVE_LEVELS
failed=0

# play PROGRAM SCENE [RUNTIME]
play() {
    "tests/threads/$1" "${@:2}"
    case $? in
    0) echo "ok      $*" ;;
    77) echo "skipped $*" ;;
    *) echo "FAILED  $*" && failed=1 ;;
    esac
}

# play_beside PROGRAM [RUNTIME]
play_beside() {
    for scene in shares_the_runtime moves_to_a_later_runtime nested_call_adds_no_threads \
        workers_inherit_float_modes child_opens_a_region child_draws; do
        play "$1" $scene "${@:2}"
    done
}

play plain no_runtime_until_threads
play plain forks_while_another_thread_draws
play_beside openmp
OMP_PROC_BIND=true OMP_PLACES=threads play openmp threads_stay_spread
for runtime in libgomp.so.1 libomp.so.5; do
    play_beside plain $runtime
    [ ! -x tests/threads/late ] || play late child_loads_the_library $runtime
done
[ ! -x tests/threads/late ] || play late child_of_a_serial_parent_has_threads
exit $failed
