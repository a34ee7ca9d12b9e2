libcommparams_la_SOURCES += %D%/bins.c %D%/bins.h %D%/internal.h %D%/match.c %D%/payload.c \
	%D%/receive.c %D%/send.c %D%/tag.h
