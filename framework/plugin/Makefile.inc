libcommparams_la_SOURCES += %D%/components.c %D%/components.h %D%/discover.c %D%/discover.h %D%/guard.c %D%/guard.h \
	%D%/inheritable.c %D%/inheritable.h %D%/module.c %D%/module.h %D%/plugin.c %D%/plugin.h %D%/shortage.h
libcommparams_la_SOURCES += %D%/children.c %D%/children.h
