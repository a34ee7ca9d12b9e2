if HAVE_OPENMPI
openmpidir = $(componentdir)/openmpi
openmpi_LTLIBRARIES = %D%/mca_btl_commparams.la
%C%_mca_btl_commparams_la_SOURCES = %D%/bootstrap.c %D%/btl.h %D%/component.c %D%/progress.c %D%/rma.c %D%/send.c
%C%_mca_btl_commparams_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENMPI_CFLAGS)
## Given libcommparams.la, libtool would put the prefix first in the run path, and a copied installation would use the
## original's library.
%C%_mca_btl_commparams_la_LDFLAGS = $(MODULE_FLAGS) -Wl,-rpath,'$$ORIGIN/../..' -Wl,.libs/libcommparams.so
%C%_mca_btl_commparams_la_LIBADD = $(OPENMPI_LIBS) -lopen-pal
EXTRA_%C%_mca_btl_commparams_la_DEPENDENCIES = libcommparams.la
endif
