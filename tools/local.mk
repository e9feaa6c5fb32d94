bin_PROGRAMS += tools/isodrop
case_sources = tools/cases.c tools/cases.h tools/known.c tools/lists.c
tools_isodrop_SOURCES = $(call_sources) $(case_sources) tools/bits.c tools/devices.c tools/info.c \
	tools/main.c tools/tool.h tools/verify.c
if LINUX
# So that the tool finds its library after the installed tree has moved.
tools_isodrop_LDFLAGS = -Wl,-rpath,'$$ORIGIN/$(call relative,$(bindir),$(libdir))'
endif
dist_man_MANS = tools/isodrop.1

# These need GNU ld's --wrap, and /dev/full.
if LINUX
check_PROGRAMS += tools/tests/isodrop-faulty
tools_tests_isodrop_faulty_SOURCES = $(tools_isodrop_SOURCES) tools/tests/fault.c
tools_tests_isodrop_faulty_LDFLAGS = -no-install -Wl,--wrap=isodrop_fill
TESTS += tools/tests/commands.sh
endif
EXTRA_DIST += tools/tests/commands.sh

if HAVE_TESTS
check_PROGRAMS += tools/tests/digests
tools_tests_digests_SOURCES = $(case_sources) tools/tests/digests.c
tools_tests_digests_LDFLAGS = -no-install
tools_tests_digests_LDADD = tests/support/libsupport.la libisodrop.la
TESTS += tools/tests/digests
endif
