#!/bin/bash
# check.sh VERSION PREFIX LIBDIR [MODULE]...: installs under DESTDIR, moves the tree, and uses it
# from outside the checkout. `make check-install` calls it.
set -euo pipefail
version=$1 prefix=$2 libdir=$3 modules=("${@:4}")
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
unset LD_LIBRARY_PATH ISODROP_MODULE_DIR
tree=$scratch/moved
lib=$tree${libdir#"$prefix"}
passed=0 failed=0

# expect WHAT ACTUAL EXPECTED
expect() {
    if [ "$2" = "$3" ]; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        printf 'FAILED: %s: "%s", not "%s"\n' "$1" "$2" "$3"
    fi
}
files_in() { find "$1" ! -type d; }
exports_of() { nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }'; }
dynamic() { objdump -p "$2" | awk -v tag="$1" '$1 == tag { print $2 }'; }
# The files of isodrop that a command loads.
loaded_by() {
    LD_DEBUG=files "$@" 2>&1 | sed -n 's/.*calling init: \(.*isodrop[^/]*\)$/\1/p' |
        xargs -r realpath
}

"$MAKE" -s install DESTDIR="$scratch/undone" >/dev/null
"$MAKE" -s uninstall DESTDIR="$scratch/undone" >/dev/null
expect "left by uninstall" "$(files_in "$scratch/undone")" ""

"$MAKE" -s install DESTDIR="$scratch/staged" >/dev/null
mv "$scratch/staged$prefix" "$tree"
expect "outside the prefix" "$(files_in "$scratch/staged")" ""
expect "headers" "$(ls "$tree/include/isodrop")" \
    "$({ ls "$here/../../include/isodrop" && echo fortran && echo isodrop.f90; } | sort)"
expect "libtool's files" "$(find "$tree" -name '*.la')" ""
expect "man page" "$(ls "$tree/share/man/man1")" isodrop.1

core=$lib/libisodrop.so
expect "soname" "$(dynamic SONAME "$core")" libisodrop.so.1
expect "needs beyond C" \
    "$(dynamic NEEDED "$core" | grep -Ev '^(lib(c|m|dl|pthread)\.so|ld-linux)')" ""
expect "stray exports" "$(exports_of "$core" | grep -Ev '^isodrop_\w+@@?ISODROP_[0-9.]+$')" ""
# For Fortran, some functions have a second form whose name ends in _into.
expect "exports against the headers" \
    "$(exports_of "$core" | cut -d@ -f1 | sed 's/_into$//' | sort -u)" \
    "$(grep -hE '^([a-z]|ISODROP_(DRAW_FUNCTION|PUBLIC)_ )' "$tree"/include/isodrop/{isodrop,streams}.h |
        grep -v ^static | grep -Po 'isodrop_\w+(?=\()' | sort)"
expect "stray names in the static library" \
    "$(nm -g --defined-only "$lib/libisodrop.a" | awk 'NF == 3 && $3 !~ /^isodrop_/')" ""

tool=$tree/bin/isodrop
expect "tool" "$("$tool" --version)" "isodrop $version"
expect "the tool's library" "$(loaded_by "$tool" --version)" "$(realpath "$core")"
for module in "${modules[@]}"; do
    file=$lib/isodrop-$version/$module.so
    expect "exports of $module" "$(exports_of "$file")" isodrop_module
    expect "imports of $module from the core" "$(nm -D -u "$file" | grep isodrop)" ""
    expect "$module is found" "$(loaded_by "$tool" info | grep -F "$module.so")" "$file"
    expect "$module is accepted" \
        "$("$tool" info | grep "^${module#isodrop-} " | grep -Ev 'present|no driver|no device')" ""
done

mkdir "$scratch/elsewhere"
for module in "${modules[@]}"; do
    cp "$lib/isodrop-$version/$module.so" "$scratch/elsewhere"
    expect "$module in ISODROP_MODULE_DIR" \
        "$(ISODROP_MODULE_DIR=$scratch/elsewhere loaded_by "$tool" info | grep -F "$module.so")" \
        "$scratch/elsewhere/$module.so"
done

mkdir "$scratch/user"
cd "$scratch/user"
cp "$here"/{consumer.c,inline.c,CMakeLists.txt} "$here/../threads/host.c" .
cp consumer.c consumer.cpp
sed -n '/^program noise/,/^end program/p' "$here/../../docs/fortran.md" >noise.f90

export PKG_CONFIG_PATH=$lib/pkgconfig
expect "pkg-config" "$(pkg-config --modversion isodrop)" "$version"
strict="-Wall -Wextra -Werror -pedantic"
shared="$(pkg-config --cflags --libs isodrop) -Wl,-rpath,$(pkg-config --variable=libdir isodrop)"
static="-static $(pkg-config --static --cflags --libs isodrop)"
# shellcheck disable=SC2086 # each is a list of words
{
    $CC -std=c99 $strict consumer.c $shared -o c
    $CXX -std=c++11 $strict consumer.cpp $shared -o cxx
    $CC -std=c99 $strict consumer.c $static -o static
    $CC host.c $static -o threads
}
backends=$(IFS=';' && echo "${modules[*]#isodrop-}")
cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$tree" -DVERSION="$version" -DBACKENDS="$backends" >/dev/null
cmake --build cmake >/dev/null

for program in {.,cmake}/{c,cxx,static}; do
    expect "$program" "$("$program")" "$version $version"
    library=$(realpath "$core")
    [[ $program != */static ]] || library=
    expect "the library of $program" "$(loaded_by "$program")" "$library"
done

expect "a plugin that holds the static library" "$(cmake/with_plugin)" "$version $version"
expect "the headers alone" "$(cmake/inline && loaded_by cmake/inline)" "in range"

# status_of COMMAND...
status_of() { "$@" >&2 && echo 0 || echo $?; }
export OMP_NUM_THREADS=3
expect "threads with -static" "$(status_of ./threads has_threads)" 0
expect "threads with isodrop::static" "$(status_of cmake/threads no_runtime_until_threads)" 0

# The manual's Fortran program, by the manual's command. CMake builds it too.
# shellcheck disable=SC2086 # a list of words
gfortran -std=f2008 -Wall -Werror "$(pkg-config --variable=fortran_source isodrop)" noise.f90 \
    $shared -o noise
expect "Fortran" "$(./noise | wc -w)" 3
expect "Fortran with 64-bit default integers" "$(status_of gfortran -fdefault-integer-8 \
    -fsyntax-only "$tree/include/isodrop/isodrop.f90" "$here/../fortran/compare.f90")" 0
expect "Fortran with CMake" "$(cmake/noise)" "$(./noise)"

# A program of the other compiler, with the other OpenMP runtime.
# shellcheck disable=SC2086 # a list of words
clang -fopenmp host.c $shared -o clang
for scene in shares_the_runtime nested_call_adds_no_threads workers_inherit_float_modes; do
    expect "clang: $scene" "$(status_of ./clang $scene)" 0
done
expect "clang: bound threads" \
    "$(OMP_PROC_BIND=true OMP_PLACES=threads status_of ./clang threads_stay_spread)" 0

# The same installation, as if it had been built with no GPU.
rm -rf "${lib:?}/isodrop-$version" cmake
expect "CMake with no modules" \
    "$(status_of cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$tree" -DVERSION="$version" 2>/dev/null)" 0

echo "install: $passed passed, $failed failed"
[ "$failed" = 0 ]
