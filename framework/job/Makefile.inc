libcommparams_la_SOURCES += %D%/close.c %D%/job.h %D%/open.c %D%/session.c %D%/session.h
