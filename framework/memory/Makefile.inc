libcommparams_la_SOURCES += %D%/binding.c %D%/key.c %D%/memory.h %D%/region.c
