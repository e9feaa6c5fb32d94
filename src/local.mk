pkginclude_HEADERS = include/isodrop/isodrop.h include/isodrop/philox.h include/isodrop/dlpack.h \
	include/isodrop/distributions.h include/isodrop/pieces.h include/isodrop/polynomials.h \
	include/isodrop/streams.h include/isodrop/arithmetic.h include/isodrop/counts.h \
	include/isodrop/own_words.h include/isodrop/samplers.h include/isodrop/shuffle.h \
	include/isodrop/width.h

lib_LTLIBRARIES += libisodrop.la
libisodrop_la_SOURCES = \
	src/core/collision.c src/core/collision.h \
	src/core/backend.h src/core/context.c src/core/core.h src/core/draw.c src/core/element.h \
	src/core/formulas.h src/core/table.h src/core/calls.h src/core/exports.c src/core/rows.c \
	src/core/sampled.h src/core/scores.h src/cpu/choices.h src/cpu/lots.h src/cpu/tries.h \
	src/core/error.c src/core/failure.h src/core/float_mode.h src/core/layout.c \
	src/core/memory.c src/core/modules.c src/core/operations.c src/core/overlap.c \
	src/core/plan.h src/core/tensors.c src/core/values.c src/core/views.c \
	src/cpu/apart.h src/cpu/backend.c src/cpu/body.h src/cpu/compute.h src/cpu/copy.h src/cpu/cpu.h \
	src/cpu/draw.h src/cpu/errands.h src/cpu/loops.h src/cpu/masks.h src/cpu/normals.h \
	src/cpu/rounds.h src/cpu/segment.h src/cpu/stretches.h src/cpu/transfer.h src/cpu/walks.h \
	src/cpu/words.h src/hip/runtimes.h
libisodrop_la_SOURCES += src/cpu/openmp.c src/cpu/openmp.h src/cpu/team.c src/cpu/team.h
libisodrop_la_CPPFLAGS = $(AM_CPPFLAGS) -DMODULE_DIR='"$(moduleexecdir)"'
# So that the static library links into a shared one.
libisodrop_la_CFLAGS = $(AM_CFLAGS) -fPIC
libisodrop_la_LIBADD = src/cpu/libportable.la -lm -ldl -lpthread
libisodrop_la_LDFLAGS = -version-info 3:0:2 -no-undefined $(IEEE_LIBTOOL_FLAGS)
if LINUX
# nodelete: modules, the OpenMP runtime and the record of a fork last as long as the process.
libisodrop_la_LDFLAGS += -Wl,-z,nodelete -Wl,--version-script=$(srcdir)/src/isodrop.map
else
# macOS has no symbol versions, and takes a plain list.
libisodrop_la_LDFLAGS += -export-symbols src/isodrop.symbols
endif
src/isodrop.symbols: src/isodrop.map
	$(AM_V_GEN)sed -n 's/^ *\(isodrop_.*\);$$/\1/p' $< >$@
CLEANFILES += src/isodrop.symbols
EXTRA_libisodrop_la_DEPENDENCIES = src/isodrop.symbols
EXTRA_DIST += src/isodrop.map

# The kernels, once for each instruction set.
KERNEL_CFLAGS = $(AM_CFLAGS) -fPIC -fopenmp-simd
# With traps masked, selects may vectorise. These come last, since IEEE_CFLAGS would undo them.
src/cpu/%.lo: override CFLAGS += -fno-trapping-math -fno-math-errno

noinst_LTLIBRARIES += src/cpu/libportable.la
src_cpu_libportable_la_SOURCES = src/cpu/portable.c
src_cpu_libportable_la_CFLAGS = $(KERNEL_CFLAGS)

if X86_64
noinst_LTLIBRARIES += src/cpu/libavx2.la src/cpu/libavx512.la
libisodrop_la_LIBADD += src/cpu/libavx2.la src/cpu/libavx512.la
src_cpu_libavx2_la_SOURCES = src/cpu/avx2.c src/cpu/x86.h
src_cpu_libavx2_la_CFLAGS = $(KERNEL_CFLAGS) -mavx2 -mfma -mf16c
src_cpu_libavx512_la_SOURCES = src/cpu/avx512.c src/cpu/avx512.h src/cpu/avx512_intel.c src/cpu/x86.h
# Unaligned, the short loops of copy.h gain or lose 7% with any change to the code before them.
src_cpu_libavx512_la_CFLAGS = $(KERNEL_CFLAGS) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma \
	-mprefer-vector-width=512 -falign-loops=64
endif

if AARCH64
noinst_LTLIBRARIES += src/cpu/libneon.la
libisodrop_la_LIBADD += src/cpu/libneon.la
src_cpu_libneon_la_SOURCES = src/cpu/neon.c
src_cpu_libneon_la_CFLAGS = $(KERNEL_CFLAGS)
endif

# A module serves one release, so each release has a folder. "exec" tells Automake that it holds code.
moduleexecdir = $(libdir)/$(PACKAGE)-$(PACKAGE_VERSION)
moduleexec_LTLIBRARIES =

# Both GPU modules compile the same sources, each with its own vendor.h.
GPU_UNITS = apply generate map sample choose backend vendor
MODULE_LDFLAGS = -module -shared -avoid-version -export-symbols-regex '^isodrop_module$$' \
	$(IEEE_LIBTOOL_FLAGS)
EXTRA_DIST += \
	src/gpu/apply.cu src/gpu/batch.h src/gpu/choice.h src/gpu/columns.h \
	src/gpu/job.h src/gpu/tuning.h src/gpu/backend.cu src/gpu/dense.h src/gpu/device.h \
	src/gpu/draw.h src/gpu/generate.cu src/gpu/gpu.h src/gpu/grid.h \
	src/gpu/launch.h src/gpu/map.cu src/gpu/operation.h src/gpu/pack.h src/gpu/rows.h \
	src/gpu/staged.h src/gpu/staged_plan.h src/gpu/staged_draw.h src/gpu/tiles.h \
	src/gpu/tile_draws.h src/gpu/choose.cu src/gpu/sample.cu src/gpu/sampling.h \
	src/cuda/intrinsics.h src/cuda/vendor.cu src/cuda/vendor.h \
	src/hip/architectures.h src/hip/intrinsics.h src/hip/nvidia.h src/hip/vendor.cu \
	src/hip/vendor.h

if HAVE_CUDA
moduleexec_LTLIBRARIES += isodrop-cuda.la
isodrop_cuda_la_SOURCES =
isodrop_cuda_la_DEPENDENCIES = $(GPU_UNITS:%=src/cuda/%.lo)
isodrop_cuda_la_LIBADD = $(isodrop_cuda_la_DEPENDENCIES) $(CUDA_LIBS)
isodrop_cuda_la_LDFLAGS = $(MODULE_LDFLAGS)
endif

if HAVE_HIP
moduleexec_LTLIBRARIES += isodrop-hip.la
isodrop_hip_la_SOURCES =
isodrop_hip_la_DEPENDENCIES = $(GPU_UNITS:%=src/hip/%.lo)
isodrop_hip_la_LIBADD = $(isodrop_hip_la_DEPENDENCIES) $(HIP_LIBS)
isodrop_hip_la_LDFLAGS = $(MODULE_LDFLAGS)
endif

# As for the CPU, these undo any fast math among the user's flags.
IEEE_NVCCFLAGS = -ftz=false -prec-div=true -prec-sqrt=true -fmad=false -Xcompiler=-fno-fast-math
if HIP_ON_NVIDIA
IEEE_HIPFLAGS = $(IEEE_NVCCFLAGS)
else
IEEE_HIPFLAGS = -fno-fast-math -ffp-contract=off -fno-gpu-flush-denormals-to-zero
endif

src/cuda/%.lo: src/gpu/%.cu
	$(CUDA_COMPILE) $(IEEE_NVCCFLAGS) -I$(srcdir)/src/cuda
src/cuda/%.lo: src/cuda/%.cu
	$(CUDA_COMPILE) $(IEEE_NVCCFLAGS)
src/hip/%.lo: src/gpu/%.cu
	$(HIP_COMPILE) $(IEEE_HIPFLAGS) -I$(srcdir)/src/hip
src/hip/%.lo: src/hip/%.cu
	$(HIP_COMPILE) $(IEEE_HIPFLAGS)
