SHELL_TESTS += %D%/deaths.sh %D%/groups.sh %D%/moments.sh %D%/silences.sh
EXTRA_DIST += %D%/common.sh

check_LTLIBRARIES += %D%/libdeath.la
%C%_libdeath_la_SOURCES = %D%/death.c %D%/death.h
FAULT_LIBS = %D%/libdeath.la $(CONFORMANCE_LIBS)

check_PROGRAMS += %D%/bystander
%C%_bystander_LDADD = $(FAULT_LIBS)
check_PROGRAMS += %D%/cut
%C%_cut_SOURCES = %D%/cut.c test/conformance/window/common.c
%C%_cut_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/groups
%C%_groups_LDADD = $(FAULT_LIBS)
check_PROGRAMS += %D%/latecomer
%C%_latecomer_LDADD = $(FAULT_LIBS)
%C%_latecomer_LDFLAGS = -export-dynamic
check_PROGRAMS += %D%/moments
%C%_moments_LDADD = $(FAULT_LIBS)
%C%_moments_LDFLAGS = -export-dynamic
check_PROGRAMS += %D%/remains
%C%_remains_SOURCES = %D%/remains.c test/conformance/window/common.c
%C%_remains_LDADD = $(FAULT_LIBS)
%C%_remains_LDFLAGS = -export-dynamic
check_PROGRAMS += %D%/silence
%C%_silence_LDADD = $(FAULT_LIBS)
check_PROGRAMS += %D%/streams
%C%_streams_LDADD = $(FAULT_LIBS)
