#!/bin/sh
# architectures.sh NVIDIA AMD: for ./quickstart. Says that it will compile for these two lists of GPU
# architectures, and which options would compile only for the GPUs of this machine.
set -eu
nvidia=$1 amd=$2

echo "quickstart: building for the CPU${nvidia:+, NVIDIA $nvidia}${amd:+, AMD $amd}."

# A program that is missing or fails has found no GPU.
nvidia_here=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' | sort -nu | xargs)
amd_here=$(rocm_agent_enumerator 2>/dev/null | grep '^gfx[1-9]' | sort -u | xargs)

# option BACKEND CONFIGURED PRESENT: prints nothing where no option would save time.
option() {
    if [ -z "$2" ] || [ "$2" = "$3" ]; then
        return
    elif [ -z "$3" ]; then
        printf ' %s' "--without-$1"
    else
        printf ' %s' "--with-$1-arch=$(echo "$3" | tr ' ' ,)"
    fi
}

options=$(option cuda "$nvidia" "$nvidia_here")$(option hip "$amd" "$amd_here")
[ -n "$options" ] || exit 0
case $options in
*-arch=*) wish="To build only for the GPUs found here" ;;
*) wish="To leave out the GPUs that were not found here" ;;
esac
echo "quickstart: each GPU architecture takes about a minute. $wish, press Ctrl-C and add:$options"
