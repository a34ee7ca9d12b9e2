SHELL_TESTS += %D%/conformance.sh
