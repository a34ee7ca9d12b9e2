VMI_COMPAT_FILES = %D%/clusters.c %D%/descriptor.c %D%/dial.c %D%/facts.c %D%/handshake.c %D%/interfaces.c \
	%D%/listener.c %D%/peer.c %D%/promotion.c %D%/reader.c %D%/siphash.c %D%/socket.c %D%/transport.c %D%/vmi.h \
	%D%/wire.h %D%/writer.c

component_LTLIBRARIES += %D%/commparams_vmi_compat.la
%C%_commparams_vmi_compat_la_SOURCES = $(VMI_COMPAT_FILES)
%C%_commparams_vmi_compat_la_LDFLAGS = $(MODULE_FLAGS)
