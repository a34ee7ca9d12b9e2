libcommparams_la_SOURCES += %D%/session.c %D%/session.h
