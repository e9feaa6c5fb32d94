# shellcheck shell=bash
# What every job starts with.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root"
work=$root/build-ci
mkdir -p "$work"
export MAKEFLAGS=${MAKEFLAGS:--j$(nproc)}
# Tests run side by side, so idle OpenMP threads must not spin.
export OMP_WAIT_POLICY=passive

# A GPU module takes about a minute for each architecture, so the jobs share one build of them.
# shellcheck disable=SC2034 # the jobs use them
cpu_only=(--without-cuda --without-hip)
everything=(--enable-werror --with-mpi
    --with-cuda --with-cuda-arch=90 --with-hip --with-hip-arch=gfx90a)

# Enters build/, where the check job leaves that build.
enter_full_build() {
    grep -qsxF -- "${everything[*]}" build/quickstart.options || ./quickstart "${everything[@]}"
    cd build
    make
}

# Makes $scratch, a folder that is removed on exit, with a copy of the sources in $scratch/checkout.
copy_checkout() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    mkdir "$scratch/checkout"
    git -C "$root" ls-files -z | tar -C "$root" --null -T - -c | tar -C "$scratch/checkout" -x
}

# enter_new_build NAME [CONFIGURE OPTION]...
enter_new_build() {
    [ -f "$root/configure" ] || autoreconf --install "$root"
    rm -rf "${work:?}/$1"
    mkdir "$work/$1"
    cd "$work/$1"
    ../../configure --quiet --enable-werror "${@:2}"
}
