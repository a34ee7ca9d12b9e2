libcommparams_la_SOURCES += %D%/agree.c %D%/agree.h %D%/inspect.c %D%/offers.c %D%/offers.h %D%/presence.c \
	%D%/presence.h %D%/rounds.c %D%/select.h %D%/selection.c %D%/selection.h %D%/services.c %D%/services.h \
	%D%/table.c %D%/table.h %D%/verdict.c %D%/verdict.h
