C_TESTS += %D%/structures
SHELL_TESTS += %D%/headers.sh %D%/library.sh %D%/manual.sh %D%/python.sh
EXTRA_DIST += %D%/common.sh
