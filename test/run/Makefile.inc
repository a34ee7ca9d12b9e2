SHELL_TESTS += %D%/binding.sh %D%/ending.sh %D%/pmi.sh %D%/starting.sh %D%/terminal.sh
EXTRA_DIST += %D%/processes.sh %D%/pmi_client.sh

C_TESTS += %D%/store
%C%_store_SOURCES = %D%/store.c utils/run/report.c utils/run/store.c
