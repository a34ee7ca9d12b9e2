## For programs that call the core below its public API.
CORE_OBJECTS_LDADD = test/harness/libtap.la $(libcommparams_la_OBJECTS) $(libcommparams_la_LIBADD)

check_PROGRAMS += %D%/reporter
%C%_reporter_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_reporter_LDADD = $(CORE_OBJECTS_LDADD)

C_TESTS += %D%/verdict
%C%_verdict_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_verdict_LDADD = $(CORE_OBJECTS_LDADD)

SHELL_TESTS += %D%/choice.sh %D%/installed.sh
