bin_PROGRAMS += commparams_bench
commparams_bench_SOURCES = %D%/bench.h %D%/job.c %D%/main.c %D%/measure.c %D%/messages.c \
	%D%/tags.c %D%/threads.c %D%/windows.c \
	%D%/curves/curves.h %D%/curves/collectives.c %D%/curves/device.c %D%/curves/messages.c %D%/curves/table.c \
	%D%/curves/window.c \
	%D%/sweep/sweep.h %D%/sweep/common.h %D%/sweep/check.c %D%/sweep/command.c %D%/sweep/data.c %D%/sweep/json.c \
	%D%/sweep/options.c %D%/sweep/patterns.c %D%/sweep/progress.c %D%/sweep/sizes.c %D%/sweep/text.c \
	%D%/sweep/timing.c %D%/tune/tune.h %D%/tune/file.c %D%/tune/search.c
commparams_bench_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
commparams_bench_LDADD = libcommparams.la $(JANSSON_LIBS) -lm

EXTRA_DIST += %D%/compare.py %D%/mpi/twin.c
