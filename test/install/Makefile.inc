SHELL_TESTS += %D%/library.sh
