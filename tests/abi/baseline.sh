#!/bin/sh
# baseline.sh check|renew LIBRARY: compares the shared library's ABI with the committed one, or
# replaces that. Either way it must still serve each released version, whose ABI is kept in a folder
# here and never renewed.
# `make check-abi` and `make renew-abi` call it. Build for x86-64, with gcc -g.
set -eu
here=$(dirname "$0")
baseline=$here/libisodrop.abi
current=$(mktemp)
trap 'rm -f "$current"' EXIT

abidw --headers-dir "$here/../../include/isodrop" --drop-private-types --drop-undefined-syms \
    --exported-interfaces-only --no-corpus-path --no-comp-dir-path --no-show-locs --short-locs \
    --no-elf-needed --no-parameter-names --type-id-style hash --out-file "$current" "$2"
if ! grep -q "class-decl name='isodrop_tensor'" "$current"; then
    echo "$2 has no debug information, so its types cannot be compared." >&2
    exit 1
fi

for released in "$here"/*/libisodrop.abi; do
    abidiff --no-added-syms --suppressions "$here/compatible.suppr" "$released" "$current" || {
        echo "Programs built against $(dirname "$released") would break." >&2
        exit 1
    }
done

if [ "$1" = renew ]; then
    cat "$current" >"$baseline"
elif abidiff "$baseline" "$current"; then
    echo "The ABI equals the baseline."
else
    echo "The ABI has changed. If that is meant, run 'make renew-abi'." >&2
    exit 1
fi
