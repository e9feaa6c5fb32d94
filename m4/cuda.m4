dnl ISODROP_FIND_NVCC(DIR): sets NVCC, CUDA_HOME, CUDA_LIBDIR, CUDA_GENCODE and CUDA_LIBS, or
dnl leaves the reason in nvcc_missing. It compiles and links a kernel, and never runs one.
AC_DEFUN([ISODROP_FIND_NVCC], [
nvcc_missing=
AS_CASE([$1],
  [yes|no|auto], [nvcc_path="${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin"],
  [nvcc_path="$1/bin"])
AC_PATH_PROG([NVCC], [nvcc], [], [$nvcc_path])
AS_IF([test -z "$NVCC"], [nvcc_missing="nvcc was not found"],
  [test "x$enable_shared" = xno], [nvcc_missing="a module needs --enable-shared"], [
  CUDA_HOME=$(dirname "$(dirname "$(readlink -f "$(command -v "$NVCC")")")")
  CUDA_LIBDIR=$CUDA_HOME/lib64
  test -d "$CUDA_LIBDIR" || CUDA_LIBDIR=$CUDA_HOME/lib
  CUDA_LIBS="-L$CUDA_LIBDIR -lcudart_static -lstdc++ -ldl -lrt -lpthread"

  AS_IF([test -n "$with_cuda_arch"], [cuda_archs=$(echo "$with_cuda_arch" | sed 's/,/ /g; s/sm_//g')], [
    cuda_archs=
    for arch in 70 75 80 90 100 120; do
      "$NVCC" --list-gpu-code | grep -qx "sm_$arch" && cuda_archs="${cuda_archs:+$cuda_archs }$arch"
    done])
  dnl nvcc compiles the architectures side by side.
  CUDA_GENCODE="--threads=0 -Wno-deprecated-gpu-targets"
  for arch in $cuda_archs; do
    CUDA_GENCODE="$CUDA_GENCODE -gencode=arch=compute_$arch,code=sm_$arch"
  done
  dnl A GPU with no machine code here takes the newest PTX that it can run. The first architecture's
  dnl serves those between the defaults, such as sm_87, and the last one's serves later GPUs.
  first_arch=${cuda_archs%% *}
  AS_IF([test -z "$with_cuda_arch"],
    [CUDA_GENCODE="$CUDA_GENCODE -gencode=arch=compute_$first_arch,code=compute_$first_arch"])
  CUDA_GENCODE="$CUDA_GENCODE -gencode=arch=compute_$arch,code=compute_$arch"

  ISODROP_LINK_KERNEL([$NVCC $CUDA_GENCODE $NVCCFLAGS], [cuda_runtime.h], [$CUDA_LIBS],
    [nvcc_missing="$NVCC cannot build a kernel for \"$cuda_archs\", or is older than 12.0; see config.log"])
])
])

dnl ISODROP_LINK_KERNEL(COMPILER, HEADER, LIBS, IF-NOT, [IF-SO]): IF-SO may read ./conftest.
AC_DEFUN([ISODROP_LINK_KERNEL], [
AC_MSG_CHECKING([whether a kernel with $2 compiles and links])
cat >conftest.cu <<EOF
@%:@include <$2>
@%:@if defined(CUDART_VERSION) && CUDART_VERSION < 12000
@%:@error "isodrop needs CUDA 12.0 or later"
@%:@endif
__global__ void kernel(int *out) { *out = 1; }
int main() { kernel<<<1, 1>>>(nullptr); }
EOF
AS_IF([AC_RUN_LOG([$1 -std=c++17 -c conftest.cu -o conftest.o]) &&
       AC_RUN_LOG([$CC $CFLAGS $LDFLAGS conftest.o $3 -o conftest])],
  [AC_MSG_RESULT([yes]); $5], [AC_MSG_RESULT([no]); $4])
rm -f conftest conftest.cu conftest.o
])

AC_DEFUN([ISODROP_CUDA], [
AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [build the CUDA module (default: if nvcc is found)])],
  [], [with_cuda=auto])
AC_ARG_WITH([cuda-arch],
  [AS_HELP_STRING([--with-cuda-arch=LIST],
    [NVIDIA architectures, the last also as PTX (default: those of 70,75,80,90,100,120 that nvcc knows, the first and last also as PTX)])])
AC_ARG_VAR([NVCC], [NVIDIA's CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [more flags for nvcc])

have_cuda=no
CUDA_ARCHS=
cuda_summary="no (--without-cuda)"
AS_IF([test "x$with_cuda" != xno], [
  ISODROP_FIND_NVCC([$with_cuda])
  AS_IF([test -z "$nvcc_missing"], [
      have_cuda=yes
      CUDA_ARCHS=$cuda_archs
      cuda_summary="yes ($NVCC; $cuda_archs)"
      AC_DEFINE([HAVE_CUDA], [1], [Whether the CUDA module is built.])],
    [test "x$with_cuda" = xauto], [cuda_summary="no ($nvcc_missing)"],
    [AC_MSG_ERROR([CUDA was asked for, but $nvcc_missing])])
])
AM_CONDITIONAL([HAVE_CUDA], [test $have_cuda = yes])
AC_SUBST([CUDA_ARCHS])
AC_SUBST([CUDA_HOME])
AC_SUBST([CUDA_LIBDIR])
AC_SUBST([CUDA_GENCODE])
AC_SUBST([CUDA_LIBS])
])
