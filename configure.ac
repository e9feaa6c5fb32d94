AC_PREREQ([2.69])
AC_INIT([isodrop], [1.2.0])
AC_CONFIG_SRCDIR([include/isodrop/isodrop.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AC_CANONICAL_HOST
dnl The GPU rules are GNU make's pattern rules.
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
dnl Only tests and benchmarks are C++.
AC_PROG_CXX
ISODROP_IEEE
AM_PROG_AR
LT_INIT([dlopen])

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat warnings as errors, for developers])])
WARNINGS="-Wall -Wextra"
AS_IF([test "x$enable_werror" = xyes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

dnl The library finds its runtime when it runs. These flags are for tests and static programs.
AC_OPENMP
AS_IF([test "x$enable_openmp" = xno], [openmp="no (one thread)"], [
  openmp="yes (the program's runtime, or else the system's)"
  AC_DEFINE([USE_OPENMP], [1], [Whether the CPU backend uses threads.])])
AS_CASE([$host_os], [darwin*], [linux=no], [linux=yes])
AM_CONDITIONAL([LINUX], [test $linux = yes])
AM_CONDITIONAL([TEST_THREADS], [test $linux = yes && test -n "$OPENMP_CFLAGS"])
AM_CONDITIONAL([X86_64], [test "x$host_cpu" = xx86_64])
AM_CONDITIONAL([AARCH64], [test "x$host_cpu" = xaarch64])
AS_CASE([$host_cpu],
  [x86_64], [isas="portable avx2 avx512 avx512-intel"],
  [aarch64], [isas="portable neon"],
  [isas=portable])

ISODROP_CUDA
ISODROP_HIP
ISODROP_TESTS
ISODROP_GPU_TESTS
ISODROP_BENCH
ISODROP_EXAMPLES
ISODROP_FORTRAN

AC_SUBST([cross_compiling])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([

isodrop $PACKAGE_VERSION
  prefix:  $prefix
  CPU:     $isas
  OpenMP:  $openmp
  CUDA:    $cuda_summary
  HIP:     $hip_summary
  tests:   $tests_summary
])
