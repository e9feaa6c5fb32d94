dnl What the test suite needs. The library builds without it.
AC_DEFUN([ISODROP_TESTS], [
tests_missing=
AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [:], [tests_missing="$tests_missing cmocka"])
AC_CHECK_HEADER([Random123/philox.h], [have_random123=yes],
  [have_random123=no tests_missing="$tests_missing Random123"])
AC_CHECK_HEADERS([dlpack/dlpack.h])
AC_SUBST([tests_missing])
AS_IF([test -z "$tests_missing"], [tests_summary=yes], [tests_summary="no (missing:$tests_missing)"])
AM_CONDITIONAL([HAVE_TESTS], [test -z "$tests_missing"])
AM_CONDITIONAL([HAVE_RANDOM123], [test $have_random123 = yes])
])
