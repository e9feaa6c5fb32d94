EXTRA_DIST += docs/migration.md

# The benchmark checks its results with these too.
reference_sources = $(call_sources) \
	tests/support/distributions.c tests/support/distributions.h \
	tests/support/evaluate.c tests/support/evaluate.h \
	tests/support/pieces.h tests/support/polynomials.h \
	tests/support/reference.c tests/support/reference.h \
	tests/support/samplers.c tests/support/streams.c tests/support/streams.h

abi_programs = tests/abi/program-1.0 tests/abi/program-1.1
check_PROGRAMS += $(abi_programs)
TESTS += $(abi_programs)
tests_abi_program_1_0_SOURCES = tests/abi/1.0/program.c tests/abi/1.0/isodrop/isodrop.h
tests_abi_program_1_0_LDFLAGS = -no-install
tests_abi_program_1_1_SOURCES = tests/abi/1.1/program.c tests/abi/1.1/isodrop/isodrop.h
tests_abi_program_1_1_LDFLAGS = -no-install
EXTRA_DIST += tests/abi/1.0/libisodrop.abi tests/abi/1.1/libisodrop.abi tests/abi/libisodrop.abi \
	tests/abi/baseline.sh tests/abi/compatible.suppr

# Not part of `make check`: it needs dieharder, and takes long.
EXTRA_PROGRAMS += tests/dieharder/words
CLEANFILES += tests/dieharder/words$(EXEEXT)
EXTRA_DIST += tests/dieharder/run.sh
tests_dieharder_words_SOURCES = tests/dieharder/words.c
tests_dieharder_words_LDADD = -lm
.PHONY: dieharder
dieharder: tests/dieharder/words$(EXEEXT)
	$(srcdir)/tests/dieharder/run.sh tests/dieharder/words$(EXEEXT)

if HAVE_TESTS
# The reference and the harness. Link libisodrop.la after it.
check_LTLIBRARIES += tests/support/libsupport.la
tests_support_libsupport_la_SOURCES = \
	$(reference_sources) \
	tests/support/case.c tests/support/case.h \
	tests/support/check.c tests/support/check.h \
	tests/support/exact.c tests/support/exact.h \
	tests/support/random.c tests/support/random.h \
	tests/support/recorder.c tests/support/recorder.h \
	tests/support/target.c tests/support/target.h
tests_support_libsupport_la_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
tests_support_libsupport_la_LIBADD = -lm

check_PROGRAMS += tests/suite
tests_suite_SOURCES = \
	tests/api/caller.c tests/api/contexts.c tests/api/device_key.c tests/api/dlpack.c \
	tests/api/recipes.c tests/api/refusals.c tests/api/reports.c tests/api/stack.c \
	tests/layouts/dense.c tests/layouts/ids.c tests/layouts/kernels.c tests/layouts/large.c \
	tests/layouts/layouts.c tests/layouts/overlap.c tests/layouts/property.c \
	tests/layouts/segments.c \
	tests/numbers/accuracy.c tests/numbers/compatibility.c tests/numbers/distributions.c \
	tests/numbers/known_answers.c tests/numbers/known_answers.h \
	tests/numbers/known_distributions.h tests/numbers/philox_header.c tests/numbers/rounding.c \
	tests/numbers/values.c \
	tests/runner/suite.c tests/runner/suite.h \
	tests/sampling/categorical.c tests/sampling/exported.c tests/sampling/permutations.c \
	tests/sampling/samplers.c tests/sampling/stream_functions.h tests/sampling/streams.c \
	tests/statistics/fit.c tests/statistics/fit.h tests/statistics/hat.c \
	tests/statistics/laws.c tests/statistics/statistics.c
tests_suite_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS) -pthread
# A real program and not libtool's wrapper script, so that LOG_COMPILER can be an emulator.
tests_suite_LDFLAGS = -no-install
tests_suite_LDADD = tests/support/libsupport.la libisodrop.la -lcmocka

# One name for each target, so that `make check` shows which of them were skipped.
suite_links = tests/suite-host tests/suite-portable tests/suite-avx2 tests/suite-avx512 \
	tests/suite-avx512-intel tests/suite-neon tests/suite-cuda tests/suite-hip
TESTS += $(suite_links)
CLEANFILES += $(suite_links)
$(suite_links): tests/suite$(EXEEXT)
	$(AM_V_at)rm -f $@ && $(LN_S) suite$(EXEEXT) $@

# Needs clang. To steer by the library's code and to catch its faults, configure with
#   CC=clang CFLAGS='-O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'
EXTRA_PROGRAMS += tests/fuzz/calls
CLEANFILES += tests/fuzz/calls$(EXEEXT)
tests_fuzz_calls_SOURCES = tests/fuzz/calls.c tests/fuzz/rules.c tests/fuzz/rules.h
tests_fuzz_calls_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS) -fsanitize=fuzzer
tests_fuzz_calls_LDFLAGS = -no-install
tests_fuzz_calls_LDADD = tests/support/libsupport.la libisodrop.la
FUZZ_OPTIONS = -max_total_time=30
fuzz: tests/fuzz/calls$(EXEEXT)
	tests/fuzz/calls$(EXEEXT) $(FUZZ_OPTIONS) -max_len=256 -len_control=0 \
		-verbosity=0 -print_final_stats=1
else
fuzz: tests/unavailable
TESTS += tests/unavailable
tests/unavailable:
	@echo 'The tests need cmocka and Random123, and configure did not find: $(tests_missing).' >&2
	@echo 'Install libcmocka-dev and librandom123-dev, or the like, and configure again.' >&2
	@exit 1
endif
