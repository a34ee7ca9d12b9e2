SHELL_TESTS += %D%/confined.sh %D%/litter.sh %D%/memory.sh %D%/resources.sh %D%/scale.sh %D%/separation.sh
EXTRA_DIST += %D%/common.sh

check_LTLIBRARIES += %D%/libworkload.la
%C%_libworkload_la_SOURCES = %D%/holdings.c %D%/holdings.h %D%/workload.c %D%/workload.h
CONTAINERS_LIBS = %D%/libworkload.la $(LDADD)

check_PROGRAMS += %D%/crowd %D%/lifetime %D%/outsider %D%/room %D%/starved %D%/tenant
%C%_lifetime_LDADD = $(CONTAINERS_LIBS)
%C%_tenant_LDADD = $(CONTAINERS_LIBS)

%C%_crowd_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_crowd_LDADD = %D%/libworkload.la $(CORE_OBJECTS_LDADD)
%C%_crowd_LDFLAGS = -Wl,--wrap=send

%C%_room_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_room_LDADD = $(CORE_OBJECTS_LDADD)

%C%_starved_SOURCES = %D%/starved.c %D%/shim.c %D%/shim.h
%C%_starved_LDADD = $(CONTAINERS_LIBS)
%C%_starved_LDFLAGS = -export-dynamic
