## Tests build these again, with another SYSCONFDIR.
param_sources = %D%/blocks.c %D%/check.c %D%/core_params.c %D%/core_params.h %D%/file.c %D%/layers.c %D%/line.c \
	%D%/line.h %D%/names.c %D%/number.c %D%/number.h %D%/query.c %D%/registry.c %D%/registry.h \
	%D%/shipped_names.inc %D%/store.h %D%/text.c %D%/text.h %D%/value.c %D%/value.h %D%/wire.c
libcommparams_la_SOURCES += $(param_sources)
