dnl Sets HIP_COMPILER and HIP_LIBS for AMD's GPUs, or leaves the reason in hip_missing.
AC_DEFUN([ISODROP_HIP_AMD], [
AS_CASE([$with_hip],
  [yes|auto], [hipcc_path="${ROCM_PATH:+$ROCM_PATH/bin:}$PATH:/opt/rocm/bin"],
  [hipcc_path="$with_hip/bin"])
AC_PATH_PROG([HIPCC], [hipcc], [], [$hipcc_path])
AS_IF([test -z "$HIPCC"], [hip_missing="hipcc was not found"],
  [test "x$enable_shared" = xno], [hip_missing="a module needs --enable-shared"], [
  dnl hipcc would choose NVIDIA's platform where it finds nvcc.
  HIP_COMPILER="env HIP_PLATFORM=amd $HIPCC -x hip"
  hip_home=$(dirname "$(dirname "$(readlink -f "$(command -v "$HIPCC")")")")
  HIP_LIBS="-lamdhip64 -lstdc++ -lm -lpthread"
  test -e "$hip_home/lib/libamdhip64.so" && HIP_LIBS="-L$hip_home/lib -Wl,-rpath,$hip_home/lib $HIP_LIBS"

  AS_IF([test -n "$with_hip_arch"], [hip_archs=$(echo "$with_hip_arch" | tr , ' ')], [
    AC_MSG_CHECKING([which AMD architectures hipcc knows])
    hip_archs=
    echo >conftest.cu
    for arch in gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1201; do
      AS_IF([AC_RUN_LOG([$HIP_COMPILER $HIPFLAGS --offload-arch=$arch -c conftest.cu -o conftest.o >&2])],
        [hip_archs="${hip_archs:+$hip_archs }$arch"])
    done
    rm -f conftest.cu conftest.o
    AC_MSG_RESULT([${hip_archs:-none}])])
  for arch in $hip_archs; do
    HIP_COMPILER="$HIP_COMPILER --offload-arch=$arch"
  done
  dnl hipcc fuses a product into a sum even across __fmul_rn.
  HIP_COMPILER="$HIP_COMPILER -ffp-contract=off -fno-gpu-flush-denormals-to-zero"

  AS_IF([test -z "$hip_archs"], [hip_missing="$HIPCC compiles for none of the default architectures"],
    [ISODROP_LINK_KERNEL([$HIP_COMPILER $HIPFLAGS -fPIC], [hip/hip_runtime.h], [$HIP_LIBS],
      [hip_missing="$HIPCC cannot build a kernel for \"$hip_archs\"; see config.log"],
      [hip_runtime=$($OBJDUMP -p conftest | sed -n 's/.*NEEDED *\(libamdhip64.*\)/\1/p')
       AC_DEFINE_UNQUOTED([HIP_RUNTIME], ["$hip_runtime"], [The runtime that the HIP module links.])])])
  hip_details="$HIPCC; $hip_archs"
])
])

dnl The same for HIP's NVIDIA platform, which is nvcc with HIP's headers.
AC_DEFUN([ISODROP_HIP_NVIDIA], [
AS_IF([test $have_cuda = no], [ISODROP_FIND_NVCC([$with_cuda])])
hip_missing=$nvcc_missing
AS_IF([test -z "$hip_missing"], [
  HIP_COMPILER="$NVCC -x cu -forward-unknown-to-host-compiler -D__HIP_PLATFORM_NVIDIA__ $CUDA_GENCODE"
  HIP_COMPILER="$HIP_COMPILER -Wno-deprecated-declarations -include $(cd "$srcdir" && pwd)/src/hip/nvidia.h"
  AS_CASE([$with_hip], [yes|auto], [], [HIP_COMPILER="$HIP_COMPILER -isystem $with_hip/include"])
  HIP_LIBS=$CUDA_LIBS
  ISODROP_LINK_KERNEL([$HIP_COMPILER $HIPFLAGS], [hip/hip_runtime.h], [$HIP_LIBS],
    [hip_missing="$NVCC cannot build a kernel with HIP's headers; see config.log"])
  hip_details="NVIDIA platform; $NVCC; $cuda_archs"
])
])

AC_DEFUN([ISODROP_HIP], [
AC_ARG_WITH([hip],
  [AS_HELP_STRING([--with-hip@<:@=DIR@:>@], [build the HIP module (default: if hipcc is found)])],
  [], [with_hip=auto])
AC_ARG_WITH([hip-arch],
  [AS_HELP_STRING([--with-hip-arch=LIST],
    [AMD architectures (default: those of gfx908,gfx90a,gfx942,gfx950,gfx1030,gfx1100,gfx1201 that hipcc knows)])])
AC_ARG_WITH([hip-platform],
  [AS_HELP_STRING([--with-hip-platform=amd|nvidia],
    [nvidia builds the HIP module with nvcc, to test it on an NVIDIA GPU (default: amd)])],
  [test "x$with_hip" = xauto && with_hip=yes], [with_hip_platform=amd])
AC_ARG_VAR([HIPCC], [AMD's HIP compiler])
AC_ARG_VAR([HIPFLAGS], [more flags for the HIP module's compiler])

have_hip=no
hip_missing=
hip_summary="no (--without-hip)"
AS_IF([test "x$with_hip" != xno], [
  AS_CASE([$with_hip_platform],
    [amd], [ISODROP_HIP_AMD],
    [nvidia], [ISODROP_HIP_NVIDIA],
    [AC_MSG_ERROR([--with-hip-platform takes amd or nvidia])])
  AS_IF([test -z "$hip_missing"], [
      have_hip=yes
      hip_summary="yes ($hip_details)"
      AC_DEFINE([HAVE_HIP], [1], [Whether the HIP module is built.])],
    [test "x$with_hip" = xauto], [hip_summary="no ($hip_missing)"],
    [AC_MSG_ERROR([HIP was asked for, but $hip_missing])])
])
AM_CONDITIONAL([HAVE_HIP], [test $have_hip = yes])
AM_CONDITIONAL([HIP_ON_NVIDIA], [test $have_hip = yes && test "x$with_hip_platform" = xnvidia])
AC_SUBST([HIP_COMPILER])
AC_SUBST([HIP_LIBS])
])
