## The conformance suite as a kit for components that are built elsewhere. Its programs are many and large, so
## `make install` leaves it out.
SHELL_TESTS += %D%/example.sh
EXTRA_DIST += %D%/conform.sh %D%/install.sh

kitdir = $(pkglibexecdir)/conformance

## The programs that `make check` runs know the build folder. These are linked again, for the installation, under names
## that end in -kit.
.PHONY: install-conformance uninstall-conformance clean-conformance
install-conformance: all
	bash $(srcdir)/%D%/install.sh '$(srcdir)' '$(DESTDIR)$(kitdir)' '$(DESTDIR)$(bindir)' '$(DESTDIR)$(libdir)' \
		'$(DESTDIR)$(libexecdir)'
	@programs=$$(printf '%s-kit\n' $(check_PROGRAMS) | grep -x 'test/conformance/[^/]*') \
		&& $(MAKE) $(AM_MAKEFLAGS) EXEEXT=-kit WITHOUT_WRAPPER_SCRIPT= $$programs \
		&& for program in $$programs; do \
			$(LIBTOOL) --quiet --mode=install $(INSTALL_PROGRAM) $$program \
				'$(DESTDIR)$(kitdir)'/$${program%-kit} || exit; \
		done

uninstall-conformance:
	rm -rf '$(DESTDIR)$(kitdir)'

clean-conformance:
	rm -f test/conformance/*-kit
