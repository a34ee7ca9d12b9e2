pkglibexec_PROGRAMS = %D%/hello %D%/stencil %D%/wordcount

%C%_hello_SOURCES = %D%/hello.c
%C%_hello_LDADD = libcommparams.la
%C%_hello_LDFLAGS = $(LIBEXEC_RPATH)

%C%_stencil_SOURCES = %D%/stencil.c
%C%_stencil_LDADD = libcommparams.la
%C%_stencil_LDFLAGS = $(LIBEXEC_RPATH)

%C%_wordcount_SOURCES = %D%/wordcount.c %D%/wordcount_input.c %D%/wordcount_input.h %D%/wordcount_table.c \
	%D%/wordcount_table.h
%C%_wordcount_LDADD = libcommparams.la
%C%_wordcount_LDFLAGS = $(LIBEXEC_RPATH)

## Installed as source. They are built against the installed headers alone.
exampledir = $(docdir)/examples
dist_example_DATA = %D%/component.c %D%/hello.c %D%/python/ring.py
