libcommparams_la_SOURCES += %D%/binding.c %D%/key.c %D%/memory.h %D%/pool.c %D%/pool.h %D%/region.c
