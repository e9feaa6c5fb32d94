tests_support_sources = \
	tests/support/call.c tests/support/call.h \
	tests/support/case.c tests/support/case.h \
	tests/support/check.c tests/support/check.h \
	tests/support/random.c tests/support/random.h \
	tests/support/reference.c tests/support/reference.h \
	tests/support/target.c tests/support/target.h

if HAVE_TESTS
# The reference and the harness. Link libisodrop.la after it.
check_LTLIBRARIES += tests/support/libsupport.la
tests_support_libsupport_la_SOURCES = $(tests_support_sources)
tests_support_libsupport_la_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
tests_support_libsupport_la_LIBADD = -lm
endif
