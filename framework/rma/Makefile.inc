libcommparams_la_SOURCES += %D%/atomic.c %D%/brief.c %D%/flush.c %D%/internal.h %D%/large.c %D%/native.c \
	%D%/operation.c %D%/post.c %D%/remote.c %D%/rma.h %D%/serve.c %D%/wire.h
