SHELL_TESTS += %D%/particular.sh %D%/shm.sh %D%/strict.sh %D%/tcp.sh
EXTRA_DIST += %D%/common.sh

if HAVE_OFI
check_PROGRAMS += %D%/guest
%C%_guest_LDADD = $(CONFORMANCE_LIBS)

check_PROGRAMS += %D%/settings
%C%_settings_SOURCES = %D%/settings.c %D%/spy.c %D%/spy.h
%C%_settings_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS)
%C%_settings_LDADD = $(CONFORMANCE_LIBS)
%C%_settings_LDFLAGS = -export-dynamic

check_PROGRAMS += %D%/demanding
%C%_demanding_SOURCES = %D%/demanding.c %D%/spy.c %D%/spy.h $(test_conformance_window_table_SOURCES)
%C%_demanding_CPPFLAGS = $(test_conformance_window_table_CPPFLAGS) $(OFI_CFLAGS)
%C%_demanding_LDFLAGS = -export-dynamic
endif
