SHELL_TESTS += %D%/hello.sh %D%/wordcount.sh
