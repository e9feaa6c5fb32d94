# -no-install gives real programs, not libtool's wrapper scripts, for checkers and emulators to run.
if HAVE_TESTS
gpu_tests =
GPU_TEST_LIBS = tests/gpu/libcommon.la tests/support/libsupport.la libisodrop.la \
	-lcmocka -ldl -lpthread -lm
check_LTLIBRARIES += tests/gpu/libcommon.la
tests_gpu_libcommon_la_SOURCES = tests/gpu/test.h tests/gpu/child.c tests/gpu/child.h \
	tests/gpu/philox/compare.c tests/gpu/philox/compare.h tests/gpu/philox/flush.h \
	tests/gpu/philox/probe.h tests/gpu/philox/stream_compare.c tests/gpu/philox/stream_compare.h \
	tests/gpu/philox/stream_inputs.c tests/gpu/philox/stream_probe.h

# ---- The inline headers on the host ----

if HAVE_CXX
check_LTLIBRARIES += tests/gpu/libc99.la tests/gpu/libcxx.la tests/gpu/libfast.la
STRICT_WARNINGS = $(WARNINGS) -pedantic-errors -Wconversion -Wshadow -Wdouble-promotion -Wundef
tests_gpu_libc99_la_SOURCES = tests/gpu/philox/loop.c
tests_gpu_libc99_la_CFLAGS = -DPROBE=probe_c99 -std=c99 $(STRICT_WARNINGS)
tests_gpu_libcxx_la_SOURCES = tests/gpu/philox/loop_cxx.cpp
tests_gpu_libcxx_la_CXXFLAGS = -DPROBE=probe_cxx -std=c++11 $(STRICT_WARNINGS)
tests_gpu_libfast_la_SOURCES = tests/gpu/philox/loop.c
tests_gpu_libfast_la_CPPFLAGS = -DPROBE=probe_fast_math $(AM_CPPFLAGS)
$(tests_gpu_libfast_la_OBJECTS): override CFLAGS := \
	$(filter-out -ffp-contract=off,$(CFLAGS)) -ffast-math

gpu_tests += tests/gpu/philox_host
tests_gpu_philox_host_SOURCES = tests/gpu/philox/host.c
tests_gpu_philox_host_LDFLAGS = -no-install
tests_gpu_philox_host_LDADD = tests/gpu/libc99.la tests/gpu/libcxx.la tests/gpu/libfast.la \
	$(GPU_TEST_LIBS)
endif

# ---- The loader, with fake modules ----

if BUILDS_MODULES
check_LTLIBRARIES += tests/gpu/loader/working.la tests/gpu/loader/empty.la \
	tests/gpu/loader/stale.la tests/gpu/loader/other.la tests/gpu/loader/libcuda.la
# Without -rpath, libtool makes no shared object of a library that is never installed.
FAKE_MODULE = -module -avoid-version -shared -rpath /nowhere
tests_gpu_loader_working_la_SOURCES = tests/gpu/loader/fake.c
tests_gpu_loader_working_la_CPPFLAGS = $(AM_CPPFLAGS) -DDEVICES=3 -DAGE=0
tests_gpu_loader_working_la_LDFLAGS = $(FAKE_MODULE)
tests_gpu_loader_empty_la_SOURCES = tests/gpu/loader/fake.c
tests_gpu_loader_empty_la_CPPFLAGS = $(AM_CPPFLAGS) -DDEVICES=0 -DAGE=0
tests_gpu_loader_empty_la_LDFLAGS = $(FAKE_MODULE)
tests_gpu_loader_stale_la_SOURCES = tests/gpu/loader/fake.c
tests_gpu_loader_stale_la_CPPFLAGS = $(AM_CPPFLAGS) -DDEVICES=3 -DAGE=1
tests_gpu_loader_stale_la_LDFLAGS = $(FAKE_MODULE)
tests_gpu_loader_other_la_SOURCES = tests/gpu/loader/fake.c
tests_gpu_loader_other_la_LDFLAGS = $(FAKE_MODULE)
tests_gpu_loader_libcuda_la_SOURCES = tests/gpu/loader/old_driver.c
tests_gpu_loader_libcuda_la_LDFLAGS = -module -version-info 1:0:0 -shared -rpath /nowhere

gpu_tests += tests/gpu/modules
tests_gpu_modules_SOURCES = tests/gpu/loader/loader.c
tests_gpu_modules_LDFLAGS = -no-install
tests_gpu_modules_LDADD = $(GPU_TEST_LIBS)
endif

# ---- The vendors' generators as oracles ----

if HAVE_ORACLE
gpu_tests += tests/gpu/oracles
tests_gpu_oracles_SOURCES = tests/gpu/oracle/oracle.c tests/gpu/oracle/oracle.h
tests_gpu_oracles_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) $(HIPRAND_CPPFLAGS)
tests_gpu_oracles_LDFLAGS = -no-install
tests_gpu_oracles_LDADD = $(GPU_TEST_LIBS)
if HAVE_CURAND
tests_gpu_oracles_SOURCES += tests/gpu/oracle/curand.cpp
tests_gpu_oracles_LDADD += tests/gpu/curand_kernel.lo $(CUDA_LIBS)
endif
if HAVE_HIPRAND
tests_gpu_oracles_SOURCES += tests/gpu/oracle/hiprand.cpp
endif
endif

# ---- Beside an application's own runtime: the same C, linked with each build of app.cu ----

fixture_sources = tests/gpu/runtime/fixture.c tests/gpu/runtime/fixture.h tests/gpu/runtime/app.h
runtime_sources = $(fixture_sources) tests/gpu/runtime/runtime.c tests/gpu/runtime/caller.c \
	tests/gpu/runtime/chain.c tests/gpu/runtime/chain.h tests/gpu/runtime/graphs.c \
	tests/gpu/runtime/memory.c tests/gpu/runtime/streams.c tests/gpu/philox/device.c
fault_sources = $(fixture_sources) tests/gpu/runtime/fault.c
transport_sources = $(fixture_sources) tests/gpu/transport/histories.c \
	tests/gpu/transport/kernel.h examples/transport.h
cuda_app = tests/gpu/app_cuda.lo $(GPU_TEST_LIBS) $(CUDA_LIBS)
hip_app = tests/gpu/app_hip.lo $(GPU_TEST_LIBS) $(HIP_LIBS)

if HAVE_CUDA
gpu_tests += tests/gpu/runtime_cuda tests/gpu/context_cuda tests/gpu/fault_cuda \
	tests/gpu/transport_cuda
tests_gpu_runtime_cuda_SOURCES = $(runtime_sources)
tests_gpu_runtime_cuda_LDFLAGS = -no-install
tests_gpu_runtime_cuda_LDADD = tests/gpu/probe_cuda.lo tests/gpu/probe_cuda_fast.lo $(cuda_app)
tests_gpu_context_cuda_SOURCES = $(fixture_sources) tests/gpu/runtime/context.c tests/gpu/driver.h
tests_gpu_context_cuda_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_gpu_context_cuda_LDFLAGS = -no-install
tests_gpu_context_cuda_LDADD = $(cuda_app)
tests_gpu_fault_cuda_SOURCES = $(fault_sources)
tests_gpu_fault_cuda_LDFLAGS = -no-install
tests_gpu_fault_cuda_LDADD = $(cuda_app)
tests_gpu_transport_cuda_SOURCES = $(transport_sources)
tests_gpu_transport_cuda_LDFLAGS = -no-install
tests_gpu_transport_cuda_LDADD = tests/gpu/histories_cuda.lo $(cuda_app)
endif

if HAVE_HIP
gpu_tests += tests/gpu/runtime_hip tests/gpu/transport_hip
tests_gpu_runtime_hip_SOURCES = $(runtime_sources)
tests_gpu_runtime_hip_LDFLAGS = -no-install
tests_gpu_runtime_hip_LDADD = tests/gpu/probe_hip.lo tests/gpu/probe_hip_fast.lo $(hip_app)
tests_gpu_transport_hip_SOURCES = $(transport_sources)
tests_gpu_transport_hip_LDFLAGS = -no-install
tests_gpu_transport_hip_LDADD = tests/gpu/histories_hip.lo $(hip_app)
endif

if HIP_ON_NVIDIA
HIP_FAST_MATH = --use_fast_math
gpu_tests += tests/gpu/fault_hip
tests_gpu_fault_hip_SOURCES = $(fault_sources)
tests_gpu_fault_hip_LDFLAGS = -no-install
tests_gpu_fault_hip_LDADD = $(hip_app)
else
HIP_FAST_MATH = -ffast-math
endif

# ---- The inline headers under NVRTC ----

if HAVE_NVRTC
gpu_tests += tests/gpu/philox_nvrtc
tests_gpu_philox_nvrtc_SOURCES = tests/gpu/philox/nvrtc.c tests/gpu/driver.h
tests_gpu_philox_nvrtc_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_gpu_philox_nvrtc_LDFLAGS = -no-install -L$(CUDA_LIBDIR) -R$(CUDA_LIBDIR)
tests_gpu_philox_nvrtc_LDADD = $(GPU_TEST_LIBS) -lnvrtc
$(tests_gpu_philox_nvrtc_OBJECTS): tests/gpu/nvrtc_headers.inc
endif

check_PROGRAMS += $(gpu_tests)
TESTS += $(gpu_tests)
endif

# An initialiser {name, text} for each header.
tests/gpu/nvrtc_headers.inc: $(filter-out %/isodrop.h %/dlpack.h,$(pkginclude_HEADERS)) \
		tests/gpu/philox/probe.h tests/gpu/philox/stream_probe.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && for header in $^; do \
		echo "{\"$${header##*/}\"," && \
		sed 's/["\\]/\\&/g; s/.*/"&\\n"/; $$s/$$/},/' "$$header" || exit; done >$@
CLEANFILES += tests/gpu/nvrtc_headers.inc

# As nvcc does by default, it fuses products with sums.
FUSING_CUDA_COMPILE = $(subst -fmad=false,-fmad=true,$(CUDA_COMPILE))

tests/gpu/curand_kernel.lo: tests/gpu/oracle/curand_kernel.cu
	$(CUDA_COMPILE)
tests/gpu/app_cuda.lo: tests/gpu/runtime/app.cu
	$(CUDA_COMPILE)
tests/gpu/app_hip.lo: tests/gpu/runtime/app.cu
	$(HIP_COMPILE)
tests/gpu/probe_cuda.lo: tests/gpu/philox/kernel.cu
	$(CUDA_COMPILE) -DPROBE=probe_kernel $(IEEE_NVCCFLAGS)
tests/gpu/probe_hip.lo: tests/gpu/philox/kernel.cu
	$(HIP_COMPILE) -DPROBE=probe_kernel $(IEEE_HIPFLAGS)
tests/gpu/probe_cuda_fast.lo: tests/gpu/philox/kernel.cu
	$(FUSING_CUDA_COMPILE) -DPROBE=probe_kernel_fast_math --use_fast_math
tests/gpu/probe_hip_fast.lo: tests/gpu/philox/kernel.cu
	$(HIP_COMPILE) -DPROBE=probe_kernel_fast_math $(HIP_FAST_MATH)
tests/gpu/histories_cuda.lo: tests/gpu/transport/kernel.cu
	$(FUSING_CUDA_COMPILE)
tests/gpu/histories_hip.lo: tests/gpu/transport/kernel.cu
	$(HIP_COMPILE)
EXTRA_DIST += tests/gpu/vendor.h tests/gpu/oracle/curand_kernel.cu tests/gpu/runtime/app.cu \
	tests/gpu/philox/kernel.cu tests/gpu/transport/kernel.cu
