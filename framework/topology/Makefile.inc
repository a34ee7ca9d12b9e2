libcommparams_la_SOURCES += %D%/cpus.c %D%/cpus.h %D%/topology.c %D%/topology.h
