#!/bin/sh
# verify.sh CROSS_COMPILING TOOL: fails unless the library that was just built gives the known bits
# on this processor. If this machine cannot run it, says so and succeeds.
set -u

unchecked() {
    echo "isodrop: not verified, because $1. Run 'isodrop verify' where it will be used." >&2
    exit 0
}

[ "$1" != yes ] || unchecked "this is a cross build"

# No GPU module is loaded: a GPU that is busy or broken must not stop an installation.
report=$(ISODROP_MODULE_DIR=/dev/null "$2" verify 2>&1)
status=$?
[ $status != 0 ] || exit 0
if [ $status -gt 128 ] && [ "$(kill -l $status)" = ILL ]; then
    unchecked "it was built for instructions that this processor lacks"
fi

cat >&2 <<END
$report

isodrop: this build does not give the known bits, so it will not be installed.
Configure again without the flags that change arithmetic, or with another compiler.
END
exit 1
