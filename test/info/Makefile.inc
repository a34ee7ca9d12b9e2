## libcommparams with the SYSCONFDIR of ../param. Its own layers.c comes first, and so replaces the library's.
check_LTLIBRARIES += %D%/site/libcommparams.la
%C%_site_libcommparams_la_SOURCES = framework/param/layers.c
%C%_site_libcommparams_la_CPPFLAGS = $(TEST_SYSCONFDIR_FLAGS)
%C%_site_libcommparams_la_LIBADD = $(libcommparams_la_OBJECTS) $(libcommparams_la_LIBADD)
%C%_site_libcommparams_la_LDFLAGS = $(libcommparams_la_LDFLAGS) -rpath $(libdir) -Wl,--allow-multiple-definition
EXTRA_%C%_site_libcommparams_la_DEPENDENCIES = libcommparams.la

check_LTLIBRARIES += %D%/commparams_gadget.la %D%/commparams_heavy.la
%C%_commparams_gadget_la_SOURCES = %D%/gadget.c
%C%_commparams_gadget_la_LDFLAGS = $(MODULE_FLAGS) -rpath $(componentdir)
%C%_commparams_heavy_la_SOURCES = %D%/heavy.c
%C%_commparams_heavy_la_LDFLAGS = $(MODULE_FLAGS) -rpath $(componentdir)

check_PROGRAMS += %D%/job_values %D%/chart
%C%_chart_SOURCES = %D%/chart.c utils/info/peers.c utils/info/words.c
%C%_chart_CPPFLAGS = $(commparams_info_CPPFLAGS)
%C%_chart_LDADD = $(LDADD) $(JANSSON_LIBS)

SHELL_TESTS += %D%/job.sh %D%/tool.sh
EXTRA_DIST += %D%/site.sh
