libcommparams_la_SOURCES += %D%/addresses.c %D%/addresses.h %D%/bytes.c %D%/bytes.h %D%/column.c %D%/column.h \
	%D%/exchange.c %D%/exchange.h %D%/launcher.c %D%/launcher.h %D%/pmi1.c %D%/pmi1_wire.c %D%/pmi1_wire.h \
	%D%/pmix.c %D%/pmix_module.h %D%/store.c %D%/store.h

# The launcher's connection cannot be made twice, so it must outlive a dlclose of the library.
libcommparams_la_LDFLAGS += -Wl,-z,nodelete

if HAVE_PMIX
bootstrapdir = $(componentdir)/bootstrap
bootstrap_LTLIBRARIES = %D%/commparams_pmix.la
%C%_commparams_pmix_la_SOURCES = %D%/pmix_module.c %D%/pmix_module.h
%C%_commparams_pmix_la_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS)
%C%_commparams_pmix_la_LIBADD = $(PMIX_LIBS)
%C%_commparams_pmix_la_LDFLAGS = $(MODULE_FLAGS)
endif
