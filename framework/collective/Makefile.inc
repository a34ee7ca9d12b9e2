libcommparams_la_SOURCES += %D%/barrier.c %D%/collective.h %D%/data.c %D%/group.c %D%/group.h %D%/internal.h %D%/step.c
