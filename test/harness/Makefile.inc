## How to add a test, in the Makefile.inc of its folder:
##
##     C_TESTS += %D%/ring             built from ring.c, which includes "../harness/tap.h"
##     SHELL_TESTS += %D%/options.sh   bash; begins with  . "$TEST_SOURCE_DIR/test/harness/tap.sh"
##     check_PROGRAMS += %D%/victim    built the same way from victim.c, but run only by other tests
##
## Each program is linked with the harness and libcommparams. Only where that is not enough:
##
##     %C%_ring_SOURCES = %D%/ring.c %D%/pattern.c %D%/pattern.h
##     %C%_ring_LDADD = $(LDADD) $(JANSSON_LIBS)
##     %C%_ring_CPPFLAGS = $(libcommparams_la_CPPFLAGS)     to compile sources of the core into the test
##
## A comment in a test's source sets how it runs:
##
##     /* test-ranks: 3 */        under commparams_run -n 3; otherwise as one process with no launcher
##     /* test-timeout: 300 */    in seconds; otherwise 120
##
## Tests run against an installation staged in stage/. Its tools come first in PATH, its components are in
## COMMPARAMS_COMPONENT_PATH, no other setting of the user's is left, and TMPDIR is removed afterwards. Also set:
## TEST_SOURCE_DIR, TEST_BUILD_DIR, TEST_PREFIX, TEST_LIBDIR, TEST_LIBEXECDIR and TEST_CC (compiler and flags).
##
## To run one test, in the build folder:
##
##     make -j2 stage test/shm/ring && ./run-test [-n RANKS] test/shm/ring
##     make -j2 stage && ./run-test ../test/info/options.sh

check_PROGRAMS += $(C_TESTS)
if BRIEF_CHECK
TESTS += test/conformance/self.sh test/examples/hello.sh test/info/tool.sh test/install/library.sh \
	test/install/structures test/kit/example.sh test/param/layers test/run/starting.sh test/select/installed.sh
else
TESTS += $(C_TESTS) $(SHELL_TESTS)
endif
EXTRA_DIST += $(SHELL_TESTS) %D%/tap.sh

check_LTLIBRARIES += %D%/libtap.la
%C%_libtap_la_SOURCES = %D%/tap.c %D%/tap.h

## The default for programs that set no _LDADD, which installed ones therefore must.
LDADD = %D%/libtap.la libcommparams.la $(WITHOUT_WRAPPER_SCRIPT)

TEST_EXTENSIONS = .sh
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
LOG_COMPILER = ./run-test
SH_LOG_DRIVER = $(LOG_DRIVER)
SH_LOG_COMPILER = $(LOG_COMPILER)

.PHONY: stage test-programs
test-programs: $(check_PROGRAMS) $(check_LTLIBRARIES)

check_DATA = stage
stage: all-am run-test
	$(AM_V_GEN)rm -rf stage && $(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(abs_builddir)/stage' >stage.log 2>&1 \
		|| { cat stage.log; exit 1; }

CLEANFILES += stage.log
.PHONY: clean-stage
clean-stage:
	rm -rf stage

check_PROGRAMS += %D%/specimen
SHELL_TESTS += %D%/harness.sh
