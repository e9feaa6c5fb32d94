# isodrop.F90 suits every compiler, through the preprocessor. isodrop.f90 is what those outside PGI's
# family see of it, and needs none. Some file systems would confuse the two in one folder.
fortran_source = fortran/generated/isodrop.F90
fortransourcedir = $(pkgincludedir)/fortran
nodist_fortransource_HEADERS = $(fortran_source)
nodist_pkginclude_HEADERS = fortran/isodrop.f90
$(fortran_source): fortran/isodrop.f90.in fortran/calls.awk fortran/views.sh src/core/calls.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(AWK) -f $(srcdir)/fortran/calls.awk $(srcdir)/src/core/calls.h $< >$@.in && \
	$(srcdir)/fortran/views.sh $@.in >$@.tmp && rm $@.in && mv $@.tmp $@
fortran/isodrop.f90: $(fortran_source)
	$(AM_V_GEN)sed -e '/^#ifdef ISODROP_PGI_FAMILY/,/^#endif/d' -e '/^#/d' $< >$@.tmp && mv $@.tmp $@

EXTRA_DIST += fortran/isodrop.f90.in fortran/calls.awk fortran/views.sh examples/mpi_particles.f90 \
	docs/fortran.md tests/fortran/check.sh tests/fortran/compare.f90 tests/fortran/components.f90 \
	tests/fortran/streams.f90
CLEANFILES += $(fortran_source) fortran/isodrop.f90 $(fortran_programs) \
	$(fortran_programs:=.parts/*) tests/fortran/manual.f90
fortran_tests = tests/fortran/compare tests/fortran/components tests/fortran/manual \
	tests/fortran/streams
fortran_programs = $(fortran_tests) examples/mpi_particles

# $(call link_fortran,COMPILER): each program compiles the module for itself, as a user's would. It
# does so in a folder of its own, because compilers write module files to the current one.
link_fortran = $(AM_V_GEN)$(MKDIR_P) $@.parts && \
	(cd $@.parts && $(1) $(FCFLAGS) -c $(abspath $(filter %.F90 %.f90,$^))) && \
	$(LIBTOOL) $(AM_V_lt) --tag=CC --mode=link $(1) $(FCFLAGS) $(LDFLAGS) -no-install \
	$@.parts/*.o $(filter %.la,$^) -o $@

# Built only for `make check`, so that no Fortran compiler can fail the library's build.
check_DATA =
if HAVE_FORTRAN
check_LTLIBRARIES += tests/fortran/libin_c.la
tests_fortran_libin_c_la_SOURCES = tests/fortran/in_c.c
check_DATA += $(fortran_tests)
TESTS += tests/fortran/check.sh
endif
tests/fortran/compare: $(fortran_source) tests/fortran/compare.f90 tests/fortran/libin_c.la \
		libisodrop.la
	$(call link_fortran,$(FC))
tests/fortran/components: fortran/isodrop.f90 tests/fortran/components.f90 libisodrop.la
	$(call link_fortran,$(FC))
tests/fortran/manual tests/fortran/streams: %: $(fortran_source) %.f90 libisodrop.la
	$(call link_fortran,$(FC))
# The manual's programs as subroutines of one, which calls each in turn.
tests/fortran/manual.f90: docs/fortran.md
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { \
	sed -n '/^program /,/^end program/{s/^program /subroutine /;s/^end program/end subroutine/;p;}' $< && \
	sed -n 's/^program /call /p' $< && echo end; } >$@.tmp && mv $@.tmp $@

if HAVE_MPI_FORTRAN
check_DATA += examples/mpi_particles
endif
examples/mpi_particles: $(fortran_source) examples/mpi_particles.f90 libisodrop.la
	$(call link_fortran,$(MPIFC))
