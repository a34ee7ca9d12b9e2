libcommparams_la_SOURCES += %D%/allreduce.c %D%/barrier.c %D%/board.c %D%/board.h \
	 %D%/collective.h %D%/data.c %D%/group.c %D%/group.h %D%/internal.h %D%/loss.c %D%/loss.h %D%/step.c
