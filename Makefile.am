ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(srcdir)/include
AM_CFLAGS = -std=c11 $(WARNINGS)
AM_CXXFLAGS = -std=c++17 $(WARNINGS)
LDADD = libisodrop.la

# Each folder's local.mk adds to these.
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
TESTS =
BUILT_SOURCES =
EXTRA_DIST = tests/samples
CLEANFILES =

# No flag brings fast math into the build, even on make's command line. m4/ieee.m4 says why.
without_modes = $(filter-out $(MODE_FLAGS),$(patsubst -Ofast,-O3,$(1)))
override CFLAGS := $(call without_modes,$(CFLAGS)) $(IEEE_CFLAGS)
override CXXFLAGS := $(call without_modes,$(CXXFLAGS)) $(IEEE_CXXFLAGS)
override LDFLAGS := $(call without_modes,$(LDFLAGS))
# Without -Wc, libtool would drop them from the link of a shared library.
IEEE_LIBTOOL_FLAGS = $(IEEE_CFLAGS:%=-Wc,%)

# Recipes that compile $< to the libtool object $@. Link it with $(CUDA_LIBS) or $(HIP_LIBS).
GPU_LIBTOOL = $(MKDIR_P) $(@D) && $(LIBTOOL) $(AM_V_lt) --tag=CC --mode=compile
GPU_FLAGS = -std=c++17 $(DEFS) -I. $(AM_CPPFLAGS) -MD -MP -MT $@ -MF $@.d -c -o $@ $<
# The -O of nvcc is for the host alone, which only sets launches up. More would only slow the build.
CUDA_COMPILE = $(AM_V_GEN)$(GPU_LIBTOOL) $(NVCC) -shared -forward-unknown-to-host-compiler \
	-O1 -fmad=false $(CUDA_GENCODE) $(GPU_FLAGS) $(NVCC_WARNINGS) $(NVCCFLAGS)
HIP_COMPILE = $(AM_V_GEN)$(GPU_LIBTOOL) $(HIP_COMPILER) -shared -O3 $(GPU_FLAGS) \
	$(HIP_WARNINGS) $(HIPFLAGS)
NVCC_WARNINGS = $(subst -Werror,-Werror=all-warnings,$(WARNINGS))
if HIP_ON_NVIDIA
HIP_WARNINGS = $(NVCC_WARNINGS)
else
HIP_WARNINGS = $(WARNINGS)
endif
GPU_DEPFILES = $(wildcard */*.lo.d */*/*.lo.d)
-include $(GPU_DEPFILES)
CLEANFILES += $(GPU_DEPFILES) $(GPU_DEPFILES:.d=) \
	$(foreach d,$(GPU_DEPFILES),$(dir $(d)).libs/$(notdir $(d:.lo.d=.o)))

include src/local.mk
include packaging/local.mk
include fortran/local.mk
include calls/local.mk
include tools/local.mk
include examples/local.mk
include tests/local.mk
include tests/gpu/local.mk
include tests/amd/local.mk
include tests/compilers/local.mk
include tests/threads/local.mk
include bench/local.mk
include python/local.mk
