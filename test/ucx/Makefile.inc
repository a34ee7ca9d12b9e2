SHELL_TESTS += %D%/conformance.sh %D%/particular.sh
EXTRA_DIST += %D%/common.sh

check_PROGRAMS += %D%/guest %D%/limits %D%/peers
%C%_guest_LDADD = $(CONFORMANCE_LIBS)
%C%_limits_LDADD = $(CONFORMANCE_LIBS)
%C%_peers_LDADD = $(FAULT_LIBS)
