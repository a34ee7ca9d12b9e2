libcommparams_la_SOURCES += %D%/close.c %D%/job.h %D%/open.c %D%/poller.c %D%/poller.h %D%/session.c %D%/session.h
