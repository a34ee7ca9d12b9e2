SHELL_TESTS += %D%/hosts.sh %D%/programs.sh %D%/semantics.sh
EXTRA_DIST += %D%/common.sh

if HAVE_OPENMPI
check_PROGRAMS += %D%/scenes
%C%_scenes_SOURCES = %D%/scenes.c %D%/scenes.h %D%/messages.c %D%/windows.c
%C%_scenes_CPPFLAGS = $(AM_CPPFLAGS) $(OPENMPI_CFLAGS)
%C%_scenes_LDADD = $(OPENMPI_LIBS) $(WITHOUT_WRAPPER_SCRIPT)
endif
