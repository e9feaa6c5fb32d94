#!/bin/sh
# What ./quickstart says before it compiles, on machines that two stand-in programs describe.
set -eu
subject=$(dirname "$0")/../architectures.sh
bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT
# shellcheck disable=SC2016 # the stand-ins expand them
{
    printf '#!/bin/sh\nprintf "$NVIDIA_SAYS"\n' >"$bin/nvidia-smi"
    printf '#!/bin/sh\nprintf "$AMD_SAYS"\n' >"$bin/rocm_agent_enumerator"
}
chmod +x "$bin"/*

# expect PATTERN NVIDIA AMD NVIDIA_SAYS AMD_SAYS
expect() {
    said=$(PATH=$bin:$PATH NVIDIA_SAYS=$4 AMD_SAYS=$5 "$subject" "$2" "$3")
    # shellcheck disable=SC2254 # a pattern
    case $said in
    $1) ;;
    *) printf 'expected: %s\nbut got: %s\n' "$1" "$said" && exit 1 ;;
    esac
}

expect '*for the CPU.' '' '' '9.0\n' ''
expect '*CPU, NVIDIA 90.' 90 '' '9.0\n9.0\n' ''
expect '*CPU, NVIDIA 80 90, AMD gfx90a.*add: --with-cuda-arch=90 --without-hip' \
    '80 90' gfx90a '9.0\n9.0\n' 'gfx000\n'
expect '*add: --with-cuda-arch=86,120' '80 90' '' '12.0\n8.6\n' ''
expect '*add: --without-cuda --with-hip-arch=gfx942' \
    90 'gfx90a gfx942' '' 'gfx000\ngfx942\ngfx942\n'
expect '*not found here*add: --without-cuda --without-hip' \
    90 gfx90a 'NVIDIA-SMI has failed because it could not communicate with the driver.\n' ''
