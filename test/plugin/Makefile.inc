check_PROGRAMS += %D%/inspector
SHELL_TESTS += %D%/loading.sh
EXTRA_DIST += %D%/mock.c %D%/mocks.sh
