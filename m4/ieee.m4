dnl Fast math would change the library's results, and at a link it adds code that sets the float
dnl modes of every program that loads the library. Makefile.am applies what is found here.

dnl ISODROP_IEEE_FLAGS(VARIABLE, USER_FLAGS): sets VARIABLE to those of three flags that the current
dnl language's compiler knows. Two undo fast math, whether an earlier flag asked for it or it is the
dnl default, as with Intel's compiler. The third keeps out Intel's run-time libraries, which a
dnl machine that only runs isodrop may lack. -fno-unsafe-math-optimizations is not among them, since
dnl it makes clang 14 preserve traps and so vectorise nothing.
AC_DEFUN([ISODROP_IEEE_FLAGS], [
AC_MSG_CHECKING([what to add to $2 for IEEE arithmetic])
$1=
saved_flags=$$2
for flag in -fno-fast-math -ffp-contract=off -no-intel-lib; do
  $2=$flag
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([extern int x;])], [$1="${$1:+$$1 }$flag"])
done
$2=$saved_flags
AC_MSG_RESULT([${$1:-none}])
AC_SUBST([$1])
])

dnl It must come before LT_INIT, which writes CC into the libtool script.
AC_DEFUN([ISODROP_IEEE], [
dnl These are taken out of the user's flags, because at a link no later flag reliably undoes them.
MODE_FLAGS="-Ofast -ffast-math -funsafe-math-optimizations -ffp-model=fast -ffp-model=aggressive"
MODE_FLAGS="$MODE_FLAGS -mdaz-ftz -ftz -mpc32 -mpc64 -mpc80"
AC_SUBST([MODE_FLAGS])
for flag in $MODE_FLAGS; do
  CC=$(echo "$CC " | sed "s/ $flag / /g; s/ \$//")
done

ISODROP_IEEE_FLAGS([IEEE_CFLAGS], [CFLAGS])
AC_LANG_PUSH([C++])
ISODROP_IEEE_FLAGS([IEEE_CXXFLAGS], [CXXFLAGS])
AC_LANG_POP([C++])
])
