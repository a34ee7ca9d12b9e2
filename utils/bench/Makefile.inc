bin_PROGRAMS += commparams_bench
commparams_bench_SOURCES = %D%/bench.h %D%/job.c %D%/main.c %D%/measure.c %D%/messages.c \
	%D%/tags.c %D%/threads.c %D%/windows.c
commparams_bench_LDADD = libcommparams.la
