check_PROGRAMS += %D%/allgather %D%/pmi1
SHELL_TESTS += %D%/bootstrap.sh

%C%_allgather_SOURCES = %D%/allgather.c %D%/member.h
%C%_allgather_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_allgather_LDADD = $(CORE_OBJECTS_LDADD)

%C%_pmi1_SOURCES = %D%/pmi1.c %D%/member.h
%C%_pmi1_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_pmi1_LDADD = $(CORE_OBJECTS_LDADD)
%C%_pmi1_LDFLAGS = -Wl,--wrap=send
