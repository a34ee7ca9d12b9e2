SHELL_TESTS += %D%/conformance.sh %D%/hosts.sh

C_TESTS += %D%/connections
%C%_connections_SOURCES = %D%/connections.c %D%/bench.c %D%/bench.h framework/message/census.c \
	framework/plugin/children.c $(VMI_COMPAT_FILES)
%C%_connections_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_connections_LDFLAGS = -Wl,--wrap=send,--wrap=sendmsg,--wrap=recv,--wrap=recvmsg

C_TESTS += %D%/eager
%C%_eager_LDADD = $(CONFORMANCE_LIBS)
