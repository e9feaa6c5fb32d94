# `make check-amd` runs the HIP module's machine code with no GPU; docs/amd.md describes it.
# Nothing here is part of `make check`, which needs no LLVM tools and would test a real GPU.
EXTRA_DIST += tests/amd/check.sh tests/amd/faults.cu tests/amd/offload.c \
	tests/amd/runtime/runtime.cu tests/amd/runtime/symbols.map

# ---- The stand-in for libamdhip64, under the soname that the module asks for ----

EXTRA_LTLIBRARIES = tests/amd/libamdhip64.la
tests_amd_libamdhip64_la_SOURCES = \
	tests/amd/architectures.cpp \
	tests/amd/interpreter/code_object.cpp tests/amd/interpreter/code_object.h \
	tests/amd/interpreter/instruction.cpp tests/amd/interpreter/instruction.h \
	tests/amd/interpreter/launch.cpp tests/amd/interpreter/launch.h \
	tests/amd/interpreter/memory.h tests/amd/interpreter/numbers.h tests/amd/interpreter/text.h \
	tests/amd/interpreter/wave.cpp tests/amd/interpreter/wave.h \
	tests/amd/opcodes/access.cpp tests/amd/opcodes/comparisons.cpp tests/amd/opcodes/control.cpp \
	tests/amd/opcodes/integers.cpp tests/amd/opcodes/reals.cpp tests/amd/opcodes/scalars.cpp \
	tests/amd/opcodes/table.cpp tests/amd/opcodes/table.h \
	tests/amd/runtime/modules.cpp tests/amd/runtime/modules.h
# Its speed comes from vectorised loops over the lanes. It runs only where it is built.
tests_amd_libamdhip64_la_CXXFLAGS = $(AM_CXXFLAGS) -march=native -ftree-vectorize \
	-ffp-contract=off -fno-math-errno -fno-trapping-math -fvisibility=hidden
tests_amd_libamdhip64_la_LIBADD = tests/amd/runtime.lo
tests_amd_libamdhip64_la_LDFLAGS = -shared -rpath /nowhere \
	-version-number $(HIP_RUNTIME:libamdhip64.so.%=%) \
	-Wl,--version-script=$(srcdir)/tests/amd/runtime/symbols.map
tests_amd_libamdhip64_la_LIBTOOLFLAGS = --tag=disable-static
tests/amd/runtime.lo: tests/amd/runtime/runtime.cu
	$(HIP_COMPILE) $(IEEE_HIPFLAGS) -DHIP_LLVM_BIN='"$(HIP_LLVM_BIN)"'

# Two more copies, as a PyTorch wheel would bring. The second differs in its soname alone.
wheel_runtimes = tests/amd/wheel-alike/libamdhip64.so tests/amd/wheel-other/libamdhip64.so
tests/amd/wheel-alike/libamdhip64.so: tests/amd/libamdhip64.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp tests/amd/.libs/$(HIP_RUNTIME) $@
tests/amd/wheel-other/libamdhip64.so: tests/amd/libamdhip64.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		LC_ALL=C sed 's/libamdhip64\.so\.[0-9]/libamdhip64.so.0/' tests/amd/.libs/$(HIP_RUNTIME) >$@

# ---- The tests ----

amd_tests = tests/amd/kernels tests/amd/process
EXTRA_PROGRAMS += tests/amd/kernels tests/amd/process
tests_amd_kernels_SOURCES = tests/amd/kernels.c tests/amd/faults.h
tests_amd_kernels_LDFLAGS = -no-install
tests_amd_kernels_LDADD = tests/amd/faults.lo tests/gpu/probe_hip.lo tests/gpu/probe_hip_fast.lo \
	$(GPU_TEST_LIBS) $(HIP_LIBS)
tests/amd/faults.lo: tests/amd/faults.cu
	$(HIP_COMPILE)
tests_amd_process_SOURCES = tests/amd/process.c
tests_amd_process_LDFLAGS = -no-install
tests_amd_process_LDADD = $(GPU_TEST_LIBS)
CLEANFILES += $(EXTRA_LTLIBRARIES) $(wheel_runtimes) $(amd_tests) tests/amd/*.log \
	tests/amd/verify.report

# By default, the first of the module's architectures that the interpreter has.
AMD_GPU = $(firstword $(filter gfx90a gfx942 gfx950,$(subst :, ,$(HIP_ARCHS:gfx9-4-generic=gfx942))))
amd_obstacle = $(strip $(if $(HIP_RUNTIME),,a HIP module for AMD's GPUs; ) \
	$(if $(AMD_GPU),,one of gfx90a gfx942 gfx950 in --with-hip-arch; ) $(tests_missing))
.PHONY: check-amd
check-amd:
	$(if $(amd_obstacle),$(error check-amd needs: $(amd_obstacle)))
	@$(MAKE) $(AM_MAKEFLAGS) isodrop-hip.la tools/isodrop tests/suite-hip $(amd_tests) $(wheel_runtimes)
	@$(srcdir)/tests/amd/check.sh $(AMD_GPU)
