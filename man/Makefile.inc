## The man pages are made from the tools' --help, the docs and the headers, with nothing but awk.
EXTRA_DIST += %D%/api.awk %D%/configuration.awk %D%/roff.awk %D%/tool.awk

MAN_TOOLS = commparams_bench commparams_info commparams_run
MAN_INPUTS = $(srcdir)/%D%/roff.awk configure.ac
MAN_AWK = $(MKDIR_P) %D% && LC_ALL=C $(AWK) -v version='$(VERSION)' -v tools='$(MAN_TOOLS)' \
	-v date="$$(date -u -r $(srcdir)/configure.ac +%F)" -f $(srcdir)/%D%/roff.awk

HELP_TEXTS = %D%/commparams_bench.help %D%/commparams_info.help %D%/commparams_run.help
man1_MANS = $(HELP_TEXTS:.help=.1)
man5_MANS = %D%/commparams.conf.5
noinst_DATA = %D%/api.stamp
CLEANFILES += $(HELP_TEXTS) $(man1_MANS) $(man5_MANS) %D%/api.stamp

%D%/commparams_bench.help: commparams_bench$(EXEEXT)
%D%/commparams_info.help: commparams_info$(EXEEXT)
%D%/commparams_run.help: utils/run/commparams_run$(EXEEXT)
if CROSS_COMPILING
## The tools cannot run here, but the tarball has what they print.
$(HELP_TEXTS):
	$(AM_V_GEN)$(MKDIR_P) %D% && tool=$$(basename $@ .help) && { cat $(srcdir)/%D%/shipped/$$tool.help 2>/dev/null \
		|| printf 'Usage: %s --help\nLists its options.\n' $$tool; } >$@
else
$(HELP_TEXTS):
	$(AM_V_GEN)$(MKDIR_P) %D% && env PATH=".:utils/run:$$PATH" $$(basename $@ .help) --help >$@.new && mv $@.new $@
endif

dist-hook: $(HELP_TEXTS)
	$(MKDIR_P) $(distdir)/%D%/shipped && cp $(HELP_TEXTS) $(distdir)/%D%/shipped

$(man1_MANS): $(HELP_TEXTS) $(MAN_INPUTS) %D%/tool.awk
	$(AM_V_GEN)tool=$$(basename $@ .1) && $(MAN_AWK) -v tool=$$tool -f $(srcdir)/%D%/tool.awk %D%/$$tool.help >$@.new \
		&& mv $@.new $@

%D%/commparams.conf.5: docs/configuration.md docs/parameters.md $(MAN_INPUTS) %D%/configuration.awk
	$(AM_V_GEN)$(MAN_AWK) -f $(srcdir)/%D%/configuration.awk $(srcdir)/docs/configuration.md \
		$(srcdir)/docs/parameters.md >$@.new && mv $@.new $@

## A page for each header and a link for each call, whose names only the headers know.
%D%/api.stamp: $(include_HEADERS) $(pkginclude_HEADERS) $(MAN_INPUTS) %D%/api.awk
	$(AM_V_GEN)rm -rf %D%/man3 && $(MKDIR_P) %D%/man3 && $(MAN_AWK) -v folder=%D%/man3 -f $(srcdir)/%D%/api.awk \
		$$(printf '$(srcdir)/%s\n' $(include_HEADERS) $(pkginclude_HEADERS)) && touch $@

.PHONY: install-man-pages uninstall-man-pages clean-man-pages
install-man-pages: %D%/api.stamp
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man3'
	$(INSTALL_DATA) %D%/man3/* '$(DESTDIR)$(mandir)/man3'
uninstall-man-pages: %D%/api.stamp
	for page in %D%/man3/*; do rm -f '$(DESTDIR)$(mandir)/man3/'"$${page##*/}"; done
clean-man-pages:
	rm -rf %D%/man3
