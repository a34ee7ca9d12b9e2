libcommparams_la_SOURCES += %D%/compose.h %D%/internal.h %D%/outgoing.c %D%/post.c %D%/prepared.c
