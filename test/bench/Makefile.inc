SHELL_TESTS += %D%/bench.sh
