ACLOCAL_AMFLAGS = -I m4

# Components, utilities and examples see only the installed headers.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/framework/include
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings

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

include_HEADERS = framework/include/commparams.h
pkginclude_HEADERS = framework/include/commparams/component.h framework/include/commparams/inspect.h \
	framework/include/commparams/param.h framework/include/commparams/rma.h framework/include/commparams/status.h \
	framework/include/commparams/prepared.h framework/include/commparams/tag.h framework/include/commparams/window.h

lib_LTLIBRARIES = libcommparams.la
libcommparams_la_SOURCES =
libcommparams_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/framework $(HWLOC_CFLAGS) $(ISAL_CFLAGS) \
	-DCP_SYSCONFDIR='"$(sysconfdir)"'
libcommparams_la_LIBADD = $(LTDL_LIBS) $(HWLOC_LIBS) $(ISAL_LIBS)
libcommparams_la_LDFLAGS = -version-info 0:0:0 -export-symbols-regex '^cp_'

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
include test/harness/Makefile.inc
include test/install/Makefile.inc
include test/run/Makefile.inc
include test/plugin/Makefile.inc
include test/bootstrap/Makefile.inc
include test/select/Makefile.inc
include test/param/Makefile.inc
include test/info/Makefile.inc
include test/conformance/Makefile.inc
include test/ucx/Makefile.inc
include test/hosts/Makefile.inc
include test/ofi/Makefile.inc
include test/vmi_compat/Makefile.inc
include test/kit/Makefile.inc
include test/examples/Makefile.inc
include test/docs/Makefile.inc
include test/bench/Makefile.inc
