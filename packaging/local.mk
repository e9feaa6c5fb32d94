# $(call relative,FROM,TO): the way from one installation folder to another.
relative = $(shell realpath -ms --relative-to='$(1)' '$(2)')

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = packaging/isodrop.pc
cmakedir = $(libdir)/cmake/isodrop
cmake_DATA = packaging/isodrop-config.cmake packaging/isodrop-config-version.cmake

# The library refers to OpenMP only weakly, so -u is what brings a runtime into a program that is
# linked with -static. A dynamic program's linker drops it again under --as-needed.
STATIC_LIBS = $(if $(OPENMP_CFLAGS),$(OPENMP_CFLAGS) $(PULL_OPENMP)) \
	$(filter -l%,$(libisodrop_la_LIBADD))
PULL_OPENMP = -Wl,-u,GOMP_parallel_end

package_files = $(pkgconfig_DATA) $(cmake_DATA)
$(package_files): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|[@]VERSION@|$(PACKAGE_VERSION)|' \
		-e 's|[@]LIB_TO_INCLUDE@|$(call relative,$(libdir),$(includedir))|' \
		-e 's|[@]STATIC_LIBS@|$(STATIC_LIBS)|' $< >$@
CLEANFILES += $(package_files)

EXTRA_DIST += $(package_files:=.in) LICENSE README.md docs quickstart tests/abi tests/install

# For maintainers, and not in `make check`: they need CMake, pkg-config and libabigail.
.PHONY: check-install check-abi renew-abi
check-install: all
	MAKE='$(MAKE)' CC='$(CC)' CXX='$(CXX)' $(srcdir)/tests/install/check.sh \
		'$(PACKAGE_VERSION)' '$(prefix)' '$(libdir)' $(basename $(filter isodrop-%,$(lib_LTLIBRARIES)))
check-abi renew-abi: %-abi: libisodrop.la
	$(srcdir)/tests/abi/baseline.sh $* .libs/libisodrop.so
