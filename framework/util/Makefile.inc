libcommparams_la_SOURCES += %D%/base.h %D%/clock.h %D%/copy.c %D%/error.c %D%/error.h %D%/list.h %D%/lock.c \
	%D%/lock.h %D%/log.c %D%/log.h %D%/options.c %D%/options.h %D%/pages.c %D%/pages.h %D%/reduce.c %D%/reduce.h
