component_LTLIBRARIES += %D%/commparams_shm.la
%C%_commparams_shm_la_SOURCES = %D%/copy.c %D%/descriptor.c %D%/domain.c %D%/geometry.c %D%/health.c %D%/lane.c %D%/layout.h \
	%D%/memory.c %D%/pace.c %D%/reach.c %D%/trial.c %D%/ring.c %D%/shm.h %D%/sleep.c %D%/socket.c %D%/transfer.c %D%/transport.c
%C%_commparams_shm_la_LDFLAGS = $(MODULE_FLAGS)
