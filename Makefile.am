ACLOCAL_AMFLAGS = -I m4

# Components, utilities and examples see only the installed headers.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/framework/include
AM_CFLAGS = -std=gnu23 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings $(TUNING_CFLAGS)

componentdir = $(libdir)/commparams
MODULE_FLAGS = -module -avoid-version -shared -Wl,-z,now -Wl,-z,defs

# Each folder's Makefile.inc adds to these.
bin_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
component_LTLIBRARIES =
C_TESTS =
SHELL_TESTS =
TESTS =
EXTRA_DIST = CHANGELOG.md README.md LICENSE autogen.sh dev docs .ci .clang-format .clang-tidy .shellcheckrc
CLEANFILES =

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = commparams.pc
cmakedir = $(libdir)/cmake/commparams
cmake_DATA = commparams-config.cmake commparams-config-version.cmake

AM_DISTCHECK_CONFIGURE_FLAGS = --enable-brief-check

include_HEADERS = framework/include/commparams.h
pkginclude_HEADERS = framework/include/commparams/component.h framework/include/commparams/inspect.h \
	framework/include/commparams/param.h framework/include/commparams/rma.h framework/include/commparams/status.h \
	framework/include/commparams/prepared.h framework/include/commparams/tag.h framework/include/commparams/window.h

lib_LTLIBRARIES = libcommparams.la
libcommparams_la_SOURCES =
libcommparams_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/framework $(HWLOC_CFLAGS) $(ISAL_CFLAGS) \
	-DCP_SYSCONFDIR='"$(sysconfdir)"'
# A jump through the PLT, or where a function falls in its cache line, is a measurable part of a small message.
libcommparams_la_CFLAGS = $(AM_CFLAGS) -fno-plt -fno-semantic-interposition -falign-functions=64
libcommparams_la_LIBADD = $(LTDL_LIBS) $(HWLOC_LIBS) $(ISAL_LIBS)
libcommparams_la_LDFLAGS = -version-info 1:1:1 -Wl,--version-script=$(srcdir)/commparams.map
EXTRA_libcommparams_la_DEPENDENCIES = commparams.map
EXTRA_DIST += commparams.map

# The tools find the library from wherever the installation has been moved to.
commparams_bench_LDFLAGS = $(BIN_RPATH)
commparams_info_LDFLAGS = $(BIN_RPATH)
utils_run_commparams_run_LDFLAGS = $(BIN_RPATH)

# These objects hold the version or a folder's name, so they follow a new run of configure. Automake would take a rule
# that named them for a replacement of its own.
CONFIGURED_OBJECTS = framework/job/libcommparams_la-open.lo framework/param/libcommparams_la-layers.lo \
	utils/run/commparams_run-options.$(OBJEXT)
$(CONFIGURED_OBJECTS): configured.stamp
configured.stamp: Makefile
	@echo '$(VERSION) $(sysconfdir) $(libdir)' >$@.new && if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
CLEANFILES += configured.stamp

# Automake takes one rule of each of these names.
clean-local: clean-conformance clean-man-pages clean-stage
install-data-local: install-man-pages
uninstall-local: uninstall-conformance uninstall-man-pages

include framework/util/Makefile.inc
include framework/param/Makefile.inc
include framework/topology/Makefile.inc
include framework/plugin/Makefile.inc
include framework/bootstrap/Makefile.inc
include framework/select/Makefile.inc
include framework/device/Makefile.inc
include framework/memory/Makefile.inc
include framework/channel/Makefile.inc
include framework/message/Makefile.inc
include framework/rma/Makefile.inc
include framework/compose/Makefile.inc
include framework/tag/Makefile.inc
include framework/collective/Makefile.inc
include framework/window/Makefile.inc
include framework/job/Makefile.inc

include components/ofi/Makefile.inc
include components/shm/Makefile.inc
include components/ucx/Makefile.inc
include components/vmi_compat/Makefile.inc

include utils/run/Makefile.inc
include utils/info/Makefile.inc
include utils/bench/Makefile.inc
include examples/Makefile.inc
include examples/openmpi/Makefile.inc
include man/Makefile.inc
include test/harness/Makefile.inc
include test/install/Makefile.inc
include test/package/Makefile.inc
include test/run/Makefile.inc
include test/plugin/Makefile.inc
include test/bootstrap/Makefile.inc
include test/select/Makefile.inc
include test/param/Makefile.inc
include test/info/Makefile.inc
include test/conformance/Makefile.inc
include test/faults/Makefile.inc
include test/shm/Makefile.inc
include test/ucx/Makefile.inc
include test/hosts/Makefile.inc
include test/ofi/Makefile.inc
include test/vmi_compat/Makefile.inc
include test/kit/Makefile.inc
include test/examples/Makefile.inc
include test/containers/Makefile.inc
include test/docs/Makefile.inc
include test/bench/Makefile.inc
include test/openmpi/Makefile.inc
include test/bounds/Makefile.inc
include test/models/Makefile.inc
