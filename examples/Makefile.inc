pkglibexec_PROGRAMS = %D%/hello %D%/stencil %D%/wordcount

%C%_hello_SOURCES = %D%/hello.c
%C%_hello_LDADD = libcommparams.la

%C%_stencil_SOURCES = %D%/stencil.c
%C%_stencil_LDADD = libcommparams.la

%C%_wordcount_SOURCES = %D%/wordcount.c %D%/wordcount_input.c %D%/wordcount_input.h %D%/wordcount_table.c \
	%D%/wordcount_table.h
%C%_wordcount_LDADD = libcommparams.la

## Installed as source. It is built against the installed headers alone.
exampledir = $(docdir)/examples
dist_example_DATA = %D%/component.c
