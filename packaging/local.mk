# $(call relative,FROM,TO): the way from one installation folder to another.
relative = $(shell $(srcdir)/packaging/relative.sh '$(1)' '$(2)')

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = packaging/isodrop.pc
cmakedir = $(libdir)/cmake/isodrop
cmake_DATA = packaging/isodrop-config.cmake packaging/isodrop-config-version.cmake

# The library refers to OpenMP only weakly, so -u is what brings a runtime into a program that is
# linked with -static. A dynamic program's linker drops it again under --as-needed.
STATIC_LIBS = $(if $(OPENMP_CFLAGS),$(OPENMP_CFLAGS) $(PULL_OPENMP)) \
	$(filter -l%,$(libisodrop_la_LIBADD))
if LINUX
PULL_OPENMP = -Wl,-u,GOMP_parallel_end
endif

package_files = $(pkgconfig_DATA) $(cmake_DATA)
$(package_files): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|[@]VERSION@|$(PACKAGE_VERSION)|' \
		-e 's|[@]LIB_TO_INCLUDE@|$(call relative,$(libdir),$(includedir))|' \
		-e 's|[@]MODULE_FOLDER@|$(notdir $(moduleexecdir))|' \
		-e 's|[@]STATIC_LIBS@|$(STATIC_LIBS)|' $< >$@
CLEANFILES += $(package_files)

# Nothing is installed, by `make install` or by pip, before the library has given its known bits.
# The user who installs may not be allowed to write the stamp, as root is not on many NFS servers.
checked_installs = install-am install-exec-am install-libLTLIBRARIES install-moduleexecLTLIBRARIES
$(checked_installs): packaging/verified
packaging/verified: tools/isodrop$(EXEEXT) libisodrop.la
	$(AM_V_GEN)$(srcdir)/packaging/verify.sh $(cross_compiling) $<
	$(AM_V_at)test ! -w . || { $(MKDIR_P) $(@D) && touch $@; }
CLEANFILES += packaging/verified

# Libtool's .la files hold the paths of the build, and nothing needs them. Without them libtool
# cannot uninstall, so that is done by name.
install-exec-hook:
	rm -f '$(DESTDIR)$(libdir)/libisodrop.la' '$(DESTDIR)$(moduleexecdir)'/*.la
uninstall-local: libisodrop.la
	. ./libisodrop.la && for file in $$library_names $$old_library; do \
		rm -f '$(DESTDIR)$(libdir)'/$$file; done
	rm -f '$(DESTDIR)$(moduleexecdir)'/isodrop-*.so

EXTRA_DIST += $(package_files:=.in) packaging/architectures.sh packaging/relative.sh \
	packaging/tests/architectures.sh packaging/verify.sh packaging/wheel \
	CHANGELOG.md LICENSE README.md docs quickstart tests/install
TESTS += packaging/tests/architectures.sh

# For maintainers, and not in `make check`: they need CMake, pkg-config, clang, gfortran and
# libabigail.
.PHONY: check-install check-abi renew-abi
check-install: all
	MAKE='$(MAKE)' CC='$(CC)' CXX='$(CXX)' $(srcdir)/tests/install/check.sh \
		'$(PACKAGE_VERSION)' '$(prefix)' '$(libdir)' $(basename $(moduleexec_LTLIBRARIES))
check-abi renew-abi: %-abi: libisodrop.la
	$(srcdir)/tests/abi/baseline.sh $* .libs/libisodrop.so
