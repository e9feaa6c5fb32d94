dnl ISODROP_BENCH_PEER(NAME, COMPILER, HEADER, CALL, LIBRARY, PLATFORM): if a program that makes
dnl CALL links, defines HAVE_BENCH_NAME and adds LIBRARY to BENCH_PLATFORM_LIBS.
AC_DEFUN([ISODROP_BENCH_PEER], [
AC_MSG_CHECKING([for $3 and $5, a peer in the benchmark])
cat >conftest.cu <<EOF
@%:@include <$3>
int main() { return $4; }
EOF
AS_IF([AC_RUN_LOG([$2 -std=c++17 -c conftest.cu -o conftest.o >&2]) &&
       AC_RUN_LOG([$CC $CFLAGS $LDFLAGS conftest.o $$6_LIBS $5 -o conftest])],
  [AC_MSG_RESULT([yes])
   AC_DEFINE([HAVE_BENCH_$1], [1], [Whether the benchmark times $3.])
   BENCH_$6_LIBS="$BENCH_$6_LIBS $5"],
  [AC_MSG_RESULT([no])])
rm -f conftest conftest.cu conftest.o
])

AC_DEFUN([ISODROP_BENCH], [
AC_ARG_VAR([MKL_LIBS], [how to link oneMKL, an optional peer in the benchmark (default: -lmkl_rt)])
: "${MKL_LIBS:=-lmkl_rt}"
AC_MSG_CHECKING([for mkl_vsl.h and $MKL_LIBS, a peer in the benchmark])
saved_libs=$LIBS
LIBS="$MKL_LIBS -lm $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([@%:@include <mkl_vsl.h>], [return vslNewStream(0, 0, 0);])],
  [AC_MSG_RESULT([yes])
   AC_DEFINE([HAVE_BENCH_MKL], [1], [Whether the benchmark times oneMKL.])
   AC_SUBST([BENCH_MKL_LIBS], [$MKL_LIBS])],
  [AC_MSG_RESULT([no])])
LIBS=$saved_libs
AS_IF([test $have_cuda = yes], [
  ISODROP_BENCH_PEER([CURAND], [$NVCC $NVCCFLAGS -x c++], [curand.h], [curandGetVersion(nullptr)],
    [-lcurand], [CUDA])
  ISODROP_BENCH_PEER([CUDNN], [$NVCC $NVCCFLAGS -x c++], [cudnn.h], [cudnnCreate(nullptr)],
    [-lcudnn], [CUDA])])
bench_amd=no
AS_IF([test $have_hip = yes && test "x$with_hip_platform" = xamd], [
  bench_amd=yes
  ISODROP_BENCH_PEER([HIPRAND], [$HIP_COMPILER $HIPFLAGS -fPIC], [hiprand/hiprand.h],
    [hiprandGetVersion(nullptr)], [-lhiprand], [HIP])])
AM_CONDITIONAL([HAVE_BENCH_AMD], [test $bench_amd = yes])
AC_SUBST([BENCH_CUDA_LIBS])
AC_SUBST([BENCH_HIP_LIBS])
])
