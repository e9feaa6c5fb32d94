#!/bin/sh
# relative.sh FROM TO: prints the way from one absolute folder to another. Neither need exist.
# GNU's realpath can do this, but macOS's cannot.
from=$(echo "$1/" | tr -s /)
to=$(echo "$2/" | tr -s /)
up=
while [ "${to#"$from"}" = "$to" ] && [ "$from" != / ]; do
    from=${from%/*/}/
    up=../$up
done
way=$up${to#"$from"}
way=${way%/}
echo "${way:-.}"
