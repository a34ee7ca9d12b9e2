check_PROGRAMS += %D%/allgather %D%/connection
SHELL_TESTS += %D%/bootstrap.sh

%C%_allgather_SOURCES = %D%/allgather.c %D%/member.h
%C%_allgather_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_allgather_LDADD = $(CORE_OBJECTS_LDADD)

%C%_connection_SOURCES = %D%/connection.c %D%/member.h
%C%_connection_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_connection_LDADD = $(CORE_OBJECTS_LDADD)
%C%_connection_LDFLAGS = -Wl,--wrap=send
