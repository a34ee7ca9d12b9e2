## The conformance suite as a kit for components that are built elsewhere. Its programs are many and large, so
## `make install` leaves it out.
SHELL_TESTS += %D%/example.sh
EXTRA_DIST += %D%/conform.sh %D%/install.sh

.PHONY: install-conformance uninstall-conformance
install-conformance: test-programs
	bash $(srcdir)/%D%/install.sh '$(srcdir)' . '$(DESTDIR)$(pkglibexecdir)/conformance' '$(bindir)' '$(libdir)' \
		'$(libexecdir)'
uninstall-conformance:
	rm -rf '$(DESTDIR)$(pkglibexecdir)/conformance'
