dnl Sets hip_home and HIP_LIBS. The runtime lies in ../lib from hipcc, or where the linker looks
dnl anyway. But with ROCm from pip, hipcc is a script in the environment's bin: hipconfig, beside it,
dnl knows the real folder. There the runtime may have its soname only. With new dtags,
dnl LD_LIBRARY_PATH can name another.
AC_DEFUN([ISODROP_HIP_LIBS], [
hipcc_file=$(command -v "$HIPCC")
hip_home=$(dirname "$(dirname "$(readlink -f "$hipcc_file")")")
hip_link=-lamdhip64
for home in "$hip_home" "$(HIP_PLATFORM=amd "$(dirname "$hipcc_file")/hipconfig" --path 2>&AS_MESSAGE_LOG_FD)"; do
  for runtime in "$home"/lib/libamdhip64.so "$home"/lib/libamdhip64.so.*; do
    AS_IF([test -n "$home" && test -e "$runtime"], [
      hip_home=$home
      hip_link="-L$home/lib -Wl,--enable-new-dtags,-rpath,$home/lib -l:$(basename "$runtime")"
      break 2])
  done
done
HIP_LIBS="$hip_link -lstdc++ -lm -lpthread"
])

dnl A/B stands for A where the toolkit has it, and else for B.
m4_define([ISODROP_HIP_DEFAULTS],
  [gfx908 gfx90a gfx942 gfx950/gfx9-4-generic gfx10-3-generic/gfx1030 gfx11-generic/gfx1100 gfx12-generic/gfx1201])

dnl Sets hip_archs. A generic architecture serves a whole family of GPUs, but a compiler may know it
dnl while the runtime, before ROCm 6.4, cannot load it.
AC_DEFUN([ISODROP_HIP_DEFAULT_ARCHS], [
AC_MSG_CHECKING([which AMD architectures hipcc knows])
hip_archs=
cat >conftest.cu <<EOF
@%:@include <hip/hip_version.h>
@%:@if defined(GENERIC) && HIP_VERSION_MAJOR * 100 + HIP_VERSION_MINOR < 604
@%:@error "the runtime cannot load generic code"
@%:@endif
EOF
for choices in ISODROP_HIP_DEFAULTS; do
  for arch in $(echo $choices | tr / ' '); do
    AS_CASE([$arch], [*-generic], [generic=-DGENERIC], [generic=])
    AS_IF([AC_RUN_LOG([$HIP_COMPILER $HIPFLAGS $generic --offload-arch=$arch -c conftest.cu -o conftest.o >&2])],
      [hip_archs="${hip_archs:+$hip_archs }$arch"; break])
  done
done
rm -f conftest.cu conftest.o
AC_MSG_RESULT([${hip_archs:-none}])
])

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
  ISODROP_HIP_LIBS
  AS_IF([test -n "$with_hip_arch"], [hip_archs=$(echo "$with_hip_arch" | tr , ' ')],
    [ISODROP_HIP_DEFAULT_ARCHS])
  built_archs=$hip_archs
  for flag in $HIPFLAGS; do
    AS_CASE([$flag], [--offload-arch=*], [built_archs="$built_archs $(echo "${flag@%:@*=}" | tr , ' ')"])
  done
  AC_DEFINE_UNQUOTED([HIP_ARCHITECTURES], ["$built_archs"], [What the HIP module has code for.])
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

  dnl For the interpreter in tests/amd.
  AC_SUBST([HIP_ARCHS], [$built_archs])
  AC_SUBST([HIP_RUNTIME], [$hip_runtime])
  AC_SUBST([HIP_LLVM_BIN],
    [$(dirname "$(command -v "$($HIP_COMPILER $HIPFLAGS -print-prog-name=llvm-objdump 2>&AS_MESSAGE_LOG_FD)")")])
])
])

dnl The same for HIP's NVIDIA platform, which is nvcc with HIP's headers.
AC_DEFUN([ISODROP_HIP_NVIDIA], [
AS_IF([test $have_cuda = no], [ISODROP_FIND_NVCC([$with_cuda])])
hip_missing=$nvcc_missing
AS_IF([test -z "$hip_missing"], [
  HIP_COMPILER="$NVCC -x cu -fmad=false -forward-unknown-to-host-compiler -D__HIP_PLATFORM_NVIDIA__ $CUDA_GENCODE"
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
    [AMD architectures (default: those from gfx908 to gfx12-generic that the toolkit has; see docs/building.md)])])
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
test $have_hip = yes || HIP_ARCHS=
AM_CONDITIONAL([HAVE_HIP], [test $have_hip = yes])
AM_CONDITIONAL([HIP_ON_NVIDIA], [test $have_hip = yes && test "x$with_hip_platform" = xnvidia])
AC_SUBST([HIP_COMPILER])
AC_SUBST([HIP_LIBS])
])
