dnl The module is installed as source. A Fortran compiler is needed only to test it.
AC_DEFUN([ISODROP_FORTRAN], [
AC_ARG_VAR([FC], [a Fortran compiler, for the tests only])
AC_ARG_VAR([FCFLAGS], [its flags (default: -O2)])
AC_ARG_VAR([MPIFC], [MPI's Fortran compiler, for one example only])
: "${FCFLAGS=-O2}"
AC_CHECK_PROGS([FC], [gfortran flang ifx nvfortran])
AC_CHECK_PROGS([MPIFC], [mpifort])
ISODROP_LINK_FORTRAN([fortran], [$FC], [iso_c_binding])
have_mpi_fortran=no
AS_IF([test $have_mpi,$have_fortran = yes,yes],
  [ISODROP_LINK_FORTRAN([mpi_fortran], [$MPIFC], [mpi_f08])])
AM_CONDITIONAL([HAVE_FORTRAN], [test $have_fortran = yes])
AM_CONDITIONAL([HAVE_MPI_FORTRAN], [test $have_mpi_fortran = yes])
])

dnl ISODROP_LINK_FORTRAN(NAME, COMPILER, MODULE): sets have_NAME. The C object shows whether the two
dnl compilers suit each other, which they may not in a cross build or under a sanitizer.
AC_DEFUN([ISODROP_LINK_FORTRAN], [
AC_MSG_CHECKING([whether Fortran with $3 links with C])
printf 'use $3\nend\n' >conftest.f90
echo 'int first(const int *list) { return *list; }' >conftest.c
AS_IF([test -n "$2" && AC_RUN_LOG([$CC $CFLAGS -c conftest.c -o conftest.o]) &&
       AC_RUN_LOG([$2 $FCFLAGS $LDFLAGS conftest.f90 conftest.o -o conftest])],
  [have_$1=yes], [have_$1=no])
rm -f conftest conftest.c conftest.f90 conftest.o
AC_MSG_RESULT([$have_$1])
])
