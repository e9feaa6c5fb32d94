dnl ISODROP_HAVE_HEADER(NAME, HEADER, CPPFLAGS): sets have_NAME and defines HAVE_NAME if the C++
dnl compiler accepts the header.
AC_DEFUN([ISODROP_HAVE_HEADER], [
saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $3"
AC_LANG_PUSH([C++])
AC_MSG_CHECKING([for $2])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([@%:@include <$2>])],
  [have_$1=yes; AC_DEFINE([HAVE_$1], [1], [Whether the tests can use <$2>.])], [have_$1=no])
AC_MSG_RESULT([$have_$1])
AC_LANG_POP([C++])
CPPFLAGS=$saved_cppflags
])

dnl The optional parts of the toolkits that tests use from host code.
AC_DEFUN([ISODROP_GPU_TESTS], [
dnl The library needs no C++, and a cross build may have been given the build machine's compiler.
AC_MSG_CHECKING([whether C++ objects link with C, for the tests])
echo 'int main() {}' >conftest.cpp
AS_IF([AC_RUN_LOG([$CXX $CXXFLAGS -c conftest.cpp -o conftest.o]) &&
       AC_RUN_LOG([$CC $CFLAGS $LDFLAGS conftest.o -o conftest])], [have_cxx=yes], [have_cxx=no])
rm -f conftest conftest.cpp conftest.o
AC_MSG_RESULT([$have_cxx])

dnl -idirafter, since a toolkit may lie in /usr, whose place among the system's folders must stay.
CUDA_CPPFLAGS=${CUDA_HOME:+-idirafter $CUDA_HOME/include}
HIPRAND_CPPFLAGS="-D__HIP_PLATFORM_AMD__${hip_home:+ -idirafter $hip_home/include}"
AS_IF([test $have_cuda,$have_cxx = yes,yes], [
  ISODROP_HAVE_HEADER([CURAND], [curand_kernel.h], [$CUDA_CPPFLAGS -include cuda_runtime.h])
  ISODROP_HAVE_HEADER([NVRTC], [nvrtc.h], [$CUDA_CPPFLAGS])])
AS_IF([test $have_cxx = yes],
  [ISODROP_HAVE_HEADER([HIPRAND], [hiprand/hiprand_kernel.h], [$HIPRAND_CPPFLAGS])])

AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([HIPRAND_CPPFLAGS])
AM_CONDITIONAL([HAVE_CXX], [test $have_cxx = yes])
AM_CONDITIONAL([HAVE_CURAND], [test "x$have_CURAND" = xyes])
AM_CONDITIONAL([HAVE_NVRTC], [test "x$have_NVRTC" = xyes])
AM_CONDITIONAL([HAVE_HIPRAND], [test "x$have_HIPRAND" = xyes])
AM_CONDITIONAL([HAVE_ORACLE], [test "x$have_CURAND" = xyes || test "x$have_HIPRAND" = xyes])
AM_CONDITIONAL([BUILDS_MODULES], [test "$enable_shared,$linux" = yes,yes])
])
