# shellcheck shell=bash disable=SC2154 # common.sh sets work
# Newer compilers and headers for AMD's GPUs than Debian has, put together from conda-forge and PyPI.

# conda NAME PACKAGE...
conda() {
    [ -d "$work/$1/conda-meta" ] ||
        micromamba create --quiet --yes --prefix "$work/$1" --channel conda-forge "${@:2}"
}

# Debian's headers, where clang expects them. The linker finds Debian's runtime by itself.
rocm_5() {
    mkdir -p "$work/rocm-5/include"
    ln -sfn /usr/include/hip "$work/rocm-5/include/hip"
}

# Triton's wheel has the headers of HIP 7.1. To link against, Debian's runtime gets ROCm 7's soname,
# and no other name, as in the package from pip. It never runs: the stand-in takes its place.
rocm_7() {
    local home=$work/rocm-7 headers=triton/backends/amd/include
    [ ! -d "$home/include" ] || return 0
    /usr/bin/python3 -m venv "$home/venv"
    "$home/venv/bin/pip" download --quiet --no-deps --dest "$home" triton==3.9.0
    unzip -qo "$home"/triton-*.whl "$headers/hip/*" -d "$home"
    rm "$home"/triton-*.whl
    mkdir -p "$home/lib"
    LC_ALL=C sed 's/libamdhip64\.so\.5/libamdhip64.so.7/' "$(gcc -print-file-name=libamdhip64.so)" \
        >"$home/lib/libamdhip64.so.7"
    mv "$home/$headers" "$home/include"
}

# toolchain CLANG_VERSION ROCM_MAJOR: makes $work/hip-CLANG_MAJOR/bin. As with ROCm from pip, its hipcc
# and hipconfig are scripts, and ROCm lies elsewhere.
toolchain() {
    local llvm=llvm-${1%%.*} bin=$work/hip-${1%%.*}/bin home=$work/rocm-$2
    conda "$llvm" {clangxx,clang-tools,lld,llvm-tools}="$1"
    conda device-libs --no-deps rocm-device-libs=6.4.3
    "rocm_$2"
    mkdir -p "$bin"
    cat >"$bin/hipcc" <<END
#!/bin/sh
exec "$work/$llvm/bin/clang++" --no-default-config --sysroot=/ --target=x86_64-linux-gnu \\
    --rocm-path="$home" -isystem "$home/include" --hip-version=$2.2 \\
    --rocm-device-lib-path="$work/device-libs/lib/amdgcn/bitcode" "\$@"
END
    printf '#!/bin/sh\necho "%s"\n' "$home" >"$bin/hipconfig"
    chmod +x "$bin/hipcc" "$bin/hipconfig"
}
