SHELL_TESTS += %D%/flood.sh %D%/idle.sh %D%/burst.sh %D%/scale.sh
EXTRA_DIST += %D%/common.sh

check_LTLIBRARIES += %D%/libbounds.la
%C%_libbounds_la_SOURCES = %D%/bounds.c %D%/bounds.h
BOUNDS_LIBS = %D%/libbounds.la $(CONFORMANCE_LIBS)

check_PROGRAMS += %D%/flood %D%/idle %D%/burst %D%/scale
%C%_flood_LDADD = $(BOUNDS_LIBS)
%C%_idle_LDADD = $(BOUNDS_LIBS)
%C%_burst_LDADD = $(BOUNDS_LIBS)
%C%_scale_LDADD = $(BOUNDS_LIBS)
