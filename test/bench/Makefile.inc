SHELL_TESTS += %D%/bench.sh %D%/peers.sh %D%/sweep.sh

check_LTLIBRARIES += %D%/lossy.la
%C%_lossy_la_LDFLAGS = $(MODULE_FLAGS) -rpath /nowhere
