libcommparams_la_SOURCES += %D%/arrival.c %D%/endpoint.c %D%/explain.c %D%/handler.c %D%/internal.h %D%/keep.c %D%/message.h \
	%D%/census.c %D%/departure.c %D%/packer.c %D%/packer.h \
	%D%/request.c %D%/send.c %D%/sizes.c %D%/sizes.h %D%/stream.c %D%/stream.h %D%/unhandled.c
