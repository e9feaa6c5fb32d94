# These try other compilers and flags than the build's own, so they are not part of `make check`.
EXTRA_DIST += tests/compilers/headers.sh tests/compilers/keeps_modes.py tests/compilers/subject.c

EXTRA_PROGRAMS += tests/compilers/compare
CLEANFILES += tests/compilers/compare$(EXEEXT)
tests_compilers_compare_SOURCES = tests/compilers/compare.c tests/compilers/subject.h
tests_compilers_compare_LDFLAGS = -no-install
tests_compilers_compare_LDADD = $(GPU_TEST_LIBS)
