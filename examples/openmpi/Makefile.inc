if HAVE_OPENMPI
openmpidir = $(componentdir)/openmpi
openmpi_LTLIBRARIES = %D%/mca_btl_commparams.la
%C%_mca_btl_commparams_la_SOURCES = %D%/bootstrap.c %D%/btl.h %D%/component.c %D%/progress.c %D%/rma.c %D%/send.c
%C%_mca_btl_commparams_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENMPI_CFLAGS)
%C%_mca_btl_commparams_la_LDFLAGS = $(MODULE_FLAGS) -Wl,-rpath,'$$ORIGIN/../..'
%C%_mca_btl_commparams_la_LIBADD = libcommparams.la $(OPENMPI_LIBS) -lopen-pal

## Libtool links the module again when it installs it, against the installed library.
install_openmpi = install-openmpiLTLIBRARIES
$(install_openmpi): install-libLTLIBRARIES
endif
