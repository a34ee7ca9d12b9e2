bin_PROGRAMS += commparams_info
commparams_info_SOURCES = %D%/info.h %D%/json.c %D%/main.c %D%/memory.c %D%/peers.c %D%/survey.c %D%/text.c \
	%D%/words.c
commparams_info_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
commparams_info_LDADD = libcommparams.la $(JANSSON_LIBS)

bashcompletiondir = $(datadir)/bash-completion/completions
dist_bashcompletion_DATA = %D%/completion/commparams_info %D%/completion/commparams_run

## Not under sysconfdir, where an upgrade would replace the administrator's file.
sampledir = $(docdir)
dist_sample_DATA = docs/commparams.conf

EXTRA_DIST += %D%/generate.jq %D%/generate.sh docs/parameters.md

## Run it after changing a parameter table.
.PHONY: parameter-docs
parameter-docs: stage
	$(AM_V_GEN)./run-test $(srcdir)/%D%/generate.sh $(srcdir) $(srcdir)
