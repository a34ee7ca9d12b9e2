libcommparams_la_SOURCES += %D%/completion.c %D%/completion.h %D%/device.c %D%/device.h %D%/stats.c %D%/stats.h \
	%D%/wait.c
