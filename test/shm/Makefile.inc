C_TESTS += %D%/pace
%C%_pace_SOURCES = %D%/pace.c components/shm/pace.c
%C%_pace_CPPFLAGS = $(AM_CPPFLAGS)
C_TESTS += %D%/copy
%C%_copy_SOURCES = %D%/copy.c components/shm/copy.c framework/util/copy.c
%C%_copy_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/framework
