## No setting can redirect the administrator's files, so these builds look for them in etc/ under the working folder.
TEST_SYSCONFDIR_FLAGS = $(libcommparams_la_CPPFLAGS) -UCP_SYSCONFDIR -DCP_SYSCONFDIR='"etc"'

check_LTLIBRARIES += %D%/libregistry.la
%C%_libregistry_la_SOURCES = $(param_sources) framework/util/error.c %D%/fixture.c %D%/fixture.h
%C%_libregistry_la_CPPFLAGS = $(TEST_SYSCONFDIR_FLAGS)
REGISTRY_TEST_LIBS = %D%/libregistry.la test/harness/libtap.la

C_TESTS += %D%/embedding %D%/files %D%/fuzz %D%/layers %D%/values
%C%_embedding_LDADD = $(REGISTRY_TEST_LIBS)
%C%_files_LDADD = $(REGISTRY_TEST_LIBS)
%C%_fuzz_LDADD = $(REGISTRY_TEST_LIBS)
%C%_layers_CPPFLAGS = $(libcommparams_la_CPPFLAGS)
%C%_layers_LDADD = $(REGISTRY_TEST_LIBS)
%C%_values_LDADD = $(REGISTRY_TEST_LIBS)

C_TESTS += %D%/runtime
SHELL_TESTS += %D%/locales.sh
