# Programs that host the library. They count threads and libraries through Linux's /proc.
EXTRA_DIST += tests/threads/scenes.sh
if TEST_THREADS
TESTS += tests/threads/scenes.sh
check_PROGRAMS += tests/threads/plain tests/threads/openmp
tests_threads_plain_SOURCES = tests/threads/host.c
tests_threads_plain_LDFLAGS = -no-install
tests_threads_plain_LDADD = libisodrop.la -lm -ldl -lpthread
tests_threads_openmp_SOURCES = tests/threads/host.c
tests_threads_openmp_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
tests_threads_openmp_LDFLAGS = -no-install
tests_threads_openmp_LDADD = $(tests_threads_plain_LDADD)

if BUILDS_MODULES
check_PROGRAMS += tests/threads/late
tests_threads_late_SOURCES = tests/threads/host.c
tests_threads_late_CPPFLAGS = $(AM_CPPFLAGS) -DLIBRARY='".libs/libisodrop.so"'
tests_threads_late_LDADD = -lm -ldl -lpthread
endif
endif
