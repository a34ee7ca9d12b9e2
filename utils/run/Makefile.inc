bin_PROGRAMS += %D%/commparams_run
%C%_commparams_run_SOURCES = %D%/binding.c %D%/binding.h %D%/descendants.c %D%/descendants.h %D%/main.c \
	%D%/options.c %D%/options.h %D%/pmi_server.c %D%/pmi_server.h %D%/report.c %D%/report.h %D%/spawn.c %D%/spawn.h \
	%D%/store.c %D%/store.h %D%/supervisor.c %D%/supervisor.h
%C%_commparams_run_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS)
%C%_commparams_run_LDADD = libcommparams.la $(HWLOC_LIBS)
