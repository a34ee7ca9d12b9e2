libcommparams_la_SOURCES += %D%/cpus.c %D%/cpus.h %D%/room.c %D%/room.h %D%/topology.c %D%/topology.h
