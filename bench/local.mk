# `make bench` builds and runs the benchmark, with options from BENCH_FLAGS (try --help).
# `make bench-programs` only builds it.

bench_sources = $(reference_sources) \
	bench/driver/cases.c bench/driver/cases.h bench/driver/check.c bench/driver/check.h \
	bench/driver/cpu.c bench/driver/failure.c bench/driver/failure.h \
	bench/driver/footprint.c bench/driver/footprint.h bench/driver/job.c bench/driver/job.h \
	bench/driver/machine.h bench/driver/main.c bench/driver/noise.h \
	bench/driver/race.c bench/driver/race.h bench/driver/report.c bench/driver/report.h \
	bench/driver/row.c bench/driver/row.h bench/driver/suites.c bench/driver/suites.h \
	bench/driver/targets.c bench/driver/targets.h bench/peers/mkl.c bench/peers/scalar.c
bench_gpu_sources = bench/driver/gpu.cu bench/peers/generators.cu bench/peers/cudnn.cu
bench_cflags = $(AM_CFLAGS) $(OPENMP_CFLAGS) -Wno-unknown-pragmas -pthread
EXTRA_DIST += bench/driver/gpu.h $(bench_gpu_sources) \
	$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/bench/*/*.py $(srcdir)/bench/*/*/*.py))

bench_programs = bench/isodrop-bench
EXTRA_PROGRAMS += bench/isodrop-bench
bench_isodrop_bench_SOURCES = $(bench_sources)
bench_isodrop_bench_CFLAGS = $(bench_cflags)
bench_isodrop_bench_LDFLAGS = -no-install
bench_isodrop_bench_LDADD = libisodrop.la $(BENCH_MKL_LIBS) -lm
if HAVE_CUDA
bench_cuda_objects = $(bench_gpu_sources:.cu=-cuda.lo)
bench_isodrop_bench_LDFLAGS += -R$(CUDA_LIBDIR)
bench_isodrop_bench_LDADD += $(bench_cuda_objects) $(CUDA_LIBS) $(BENCH_CUDA_LIBS)
bench_isodrop_bench_DEPENDENCIES = libisodrop.la $(bench_cuda_objects)
else
bench_isodrop_bench_SOURCES += bench/driver/no_gpu.c
bench_isodrop_bench_DEPENDENCIES = libisodrop.la
endif

# AMD's runtime goes in a program of its own, so that the first starts on nodes that lack it.
# `make bench` takes this one if CUDA is not built, or if ISODROP_BACKEND is hip.
if HAVE_BENCH_AMD
bench_programs += bench/isodrop-bench-hip
bench_hip_objects = $(bench_gpu_sources:.cu=-hip.lo)
EXTRA_PROGRAMS += bench/isodrop-bench-hip
bench_isodrop_bench_hip_SOURCES = $(bench_sources)
bench_isodrop_bench_hip_CFLAGS = $(bench_cflags)
bench_isodrop_bench_hip_LDFLAGS = -no-install
bench_isodrop_bench_hip_LDADD = libisodrop.la $(bench_hip_objects) $(HIP_LIBS) $(BENCH_HIP_LIBS) \
	$(BENCH_MKL_LIBS) -lm
bench_isodrop_bench_hip_DEPENDENCIES = libisodrop.la $(bench_hip_objects)
bench_suffix = $(if $(bench_cuda_objects),$(addprefix -,$(filter hip,$(ISODROP_BACKEND))),-hip)
endif

# The inline streams, as a user's loop calls them.
bench_programs += bench/stream
EXTRA_PROGRAMS += bench/stream
bench_stream_SOURCES = bench/driver/stream.c
bench_stream_LDADD = -lm
CLEANFILES += $(bench_programs)

bench/%-cuda.lo: bench/%.cu
	$(CUDA_COMPILE)
bench/%-hip.lo: bench/%.cu
	$(HIP_COMPILE)

.PHONY: bench bench-programs
if HAVE_RANDOM123
bench-programs: $(lib_LTLIBRARIES) $(bench_programs)
else
bench-programs:
	@echo "The benchmark needs Random123's headers: install them and configure again." >&2; exit 1
endif
bench: bench-programs
	bench/isodrop-bench$(bench_suffix) $(BENCH_FLAGS)
