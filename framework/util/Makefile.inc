libcommparams_la_SOURCES += %D%/base.h %D%/clock.h %D%/error.c %D%/error.h %D%/list.h %D%/log.c %D%/log.h
