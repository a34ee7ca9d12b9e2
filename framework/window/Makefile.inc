libcommparams_la_SOURCES += %D%/access.c %D%/active.c %D%/claims.c %D%/claims.h %D%/dynamic.c %D%/internal.h \
	%D%/open.c %D%/passive.c %D%/properties.c %D%/proxy.c %D%/visit.c %D%/window.h
