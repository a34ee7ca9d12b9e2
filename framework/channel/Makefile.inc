libcommparams_la_SOURCES += %D%/backlog.c %D%/channel.c %D%/channel.h %D%/credit.c %D%/drain.c %D%/frame.c \
	%D%/facts.c %D%/internal.h %D%/receive.c %D%/record.h %D%/self.c %D%/stats.c
