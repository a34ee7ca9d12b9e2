libcommparams_la_SOURCES += %D%/core_params.c %D%/core_params.h
