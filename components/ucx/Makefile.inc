if HAVE_UCX
component_LTLIBRARIES += %D%/commparams_ucx.la
%C%_commparams_ucx_la_SOURCES = %D%/descriptor.c %D%/score.h
%C%_commparams_ucx_la_LDFLAGS = $(MODULE_FLAGS)

ucxbackenddir = $(componentdir)/backends
ucxbackend_LTLIBRARIES = %D%/backends/commparams_ucx.la
%C%_backends_commparams_ucx_la_SOURCES = %D%/frame.c %D%/library.c %D%/link.c %D%/score.h %D%/sockets.c \
	%D%/transfer.c %D%/transport.c %D%/ucx.h %D%/window.c
%C%_backends_commparams_ucx_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS)
%C%_backends_commparams_ucx_la_LIBADD = $(UCX_LIBS)
%C%_backends_commparams_ucx_la_LDFLAGS = $(MODULE_FLAGS)
endif
