# `make bench` builds and runs the benchmark, with options from BENCH_FLAGS (try --help).
# `make bench-programs` only builds it.

bench_sources = $(reference_sources) \
	bench/job.c bench/job.h bench/cases.c bench/cases.h bench/check.c bench/check.h \
	bench/cpu.c bench/failure.c bench/failure.h bench/footprint.c bench/footprint.h \
	bench/machine.h bench/main.c bench/mkl.c bench/noise.h bench/race.c bench/race.h \
	bench/report.c bench/report.h bench/row.c bench/row.h bench/scalar.c \
	bench/suites.c bench/suites.h bench/targets.c bench/targets.h
bench_gpu_sources = bench/gpu.cu bench/generators.cu bench/cudnn.cu
bench_cflags = $(AM_CFLAGS) $(OPENMP_CFLAGS) -Wno-unknown-pragmas -pthread
EXTRA_DIST += bench/gpu.h $(bench_gpu_sources) \
	bench/python/attention.py bench/python/layer.py bench/python/models.py bench/python/timing.py \
	bench/python/loading.py bench/python/sampling.py \
	$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/bench/python/survey/*.py)) \
	bench/peers.py bench/peer_clocks.py bench/peer_forms.py bench/peer_triton.py \
	bench/peer_views.py bench/plot.py bench/results.py bench/tables.py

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
bench_isodrop_bench_SOURCES += bench/no_gpu.c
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
bench_stream_SOURCES = bench/stream.c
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
