libcommparams_la_SOURCES += %D%/completion.c %D%/completion.h %D%/device.c %D%/device.h %D%/host_loop.c %D%/stats.h \
	%D%/wait.c
