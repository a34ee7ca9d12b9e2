libcommparams_la_SOURCES += %D%/endpoint.c %D%/handler.c %D%/internal.h %D%/message.h %D%/request.c %D%/send.c \
	%D%/stream.c %D%/unhandled.c
libcommparams_la_SOURCES += %D%/census.c
