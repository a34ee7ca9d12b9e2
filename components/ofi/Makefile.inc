if HAVE_OFI
component_LTLIBRARIES += %D%/commparams_ofi.la
%C%_commparams_ofi_la_SOURCES = %D%/descriptor.c %D%/settings.h
%C%_commparams_ofi_la_LDFLAGS = $(MODULE_FLAGS)

ofibackenddir = $(componentdir)/backends
ofibackend_LTLIBRARIES = %D%/backend/commparams_ofi.la
%C%_backend_commparams_ofi_la_SOURCES = %D%/backend/cloexec.c %D%/backend/health.c %D%/backend/lifeline.c \
	%D%/backend/link.c %D%/backend/lock.c %D%/backend/neighbours.c %D%/backend/ofi.h %D%/backend/progress.c \
	%D%/backend/provider.c %D%/backend/request.c %D%/backend/transfer.c %D%/backend/transport.c %D%/backend/window.c
%C%_backend_commparams_ofi_la_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS)
%C%_backend_commparams_ofi_la_LIBADD = $(OFI_LIBS)
%C%_backend_commparams_ofi_la_LDFLAGS = $(MODULE_FLAGS)
endif
