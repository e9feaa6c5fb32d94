dnl Sets MPI_CC, MPI's wrapper around our own C compiler, if it can link a program.
AC_DEFUN([ISODROP_EXAMPLES], [
AC_ARG_WITH([mpi],
  [AS_HELP_STRING([--with-mpi], [build the MPI examples (default: if mpicc is found)])],
  [], [with_mpi=auto])
AC_ARG_VAR([MPICC], [MPI's C compiler, for the examples only])
AC_ARG_VAR([MPIRUN], [the command that starts the MPI examples in make check (default: mpirun)])
: "${MPIRUN:=mpirun}"

have_mpi=no
AS_IF([test "x$with_mpi" != xno], [
  AC_CHECK_PROGS([MPICC], [mpicc])
  AS_IF([test -n "$MPICC"], [
    AC_MSG_CHECKING([whether an MPI program links])
    AC_LANG_CONFTEST([AC_LANG_PROGRAM([@%:@include <mpi.h>], [return MPI_Init(0, 0);])])
    AS_IF([AC_RUN_LOG([OMPI_CC=$CC MPICH_CC=$CC $MPICC $CFLAGS $LDFLAGS conftest.c -o conftest])],
      [have_mpi=yes])
    rm -f conftest conftest.c
    AC_MSG_RESULT([$have_mpi])])
  AS_IF([test "$with_mpi,$have_mpi" = yes,no],
    [AC_MSG_ERROR([MPI was asked for, but mpicc is missing or cannot link; see config.log])])
])
AC_SUBST([MPI_CC], ["env OMPI_CC='$CC' MPICH_CC='$CC' $MPICC"])
AM_CONDITIONAL([HAVE_MPI], [test $have_mpi = yes])
AM_CONDITIONAL([RUNS_EXAMPLES], [test "x$cross_compiling" != xyes])
])
