libcommparams_la_SOURCES += %D%/addresses.c %D%/addresses.h %D%/bytes.c %D%/bytes.h %D%/column.c %D%/column.h \
	%D%/exchange.c %D%/exchange.h %D%/launcher.c %D%/pmi1.c %D%/pmi1_wire.c %D%/pmi1_wire.h %D%/store.h

# The launcher's connection cannot be made twice, so it must outlive a dlclose of the library.
libcommparams_la_LDFLAGS += -Wl,-z,nodelete
