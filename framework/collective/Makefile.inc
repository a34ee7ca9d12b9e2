libcommparams_la_SOURCES += %D%/barrier.c %D%/collective.h %D%/data.c %D%/internal.h %D%/step.c
