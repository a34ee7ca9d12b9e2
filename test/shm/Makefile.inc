C_TESTS += %D%/pace
%C%_pace_SOURCES = %D%/pace.c components/shm/pace.c
%C%_pace_CPPFLAGS = $(AM_CPPFLAGS)
